-- The traces of each of these names, which is a run's or else RUN@CAPTURE.
-- Uses: _origins
CREATE OR REPLACE MACRO _members(names) AS TABLE
WITH origins AS MATERIALIZED (
    SELECT * FROM _origins
)

SELECT DISTINCT member, run, trace_id, host, capture, records_memory
FROM (SELECT *, unnest([run, run || '@' || capture]) AS member FROM origins)
WHERE member IN (SELECT unnest(names)) AND (member = run OR member NOT IN (SELECT run FROM origins));
