-- Feeds: _host_spans
-- Uses: _planes, xplane_host_spans
CREATE OR REPLACE VIEW _xspace_host_spans AS
SELECT run, step, trace_id, device, line AS lane, cause, name, start_ns, duration_ns
FROM xplane_host_spans
JOIN _planes USING (trace_id, plane_index);
