-- Feeds: _host_spans
-- Uses: kineto_host_spans
CREATE OR REPLACE VIEW _kineto_host_spans AS
SELECT * EXCLUDE (event_id) FROM kineto_host_spans;
