-- Feeds: _host_spans
-- Uses: _all_kineto_host_spans
CREATE OR REPLACE VIEW _kineto_host_spans AS
SELECT * EXCLUDE (event_id) FROM _all_kineto_host_spans;
