-- Feeds: _host_spans
-- Uses: _all_xplane_host_spans
CREATE OR REPLACE VIEW _xspace_host_spans AS
SELECT run, step, trace_id, line AS lane, cause, name, start_ns, duration_ns FROM _all_xplane_host_spans;
