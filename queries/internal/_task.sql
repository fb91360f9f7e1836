-- The process that a device belongs to.
CREATE OR REPLACE MACRO _task(device) AS
CASE WHEN contains(device, '/') THEN regexp_replace(device, '/[^/]*$', '') ELSE 'localhost' END;
