-- Early profilers state no start, but count their lines from 1970.
-- Feeds: _trace_times
-- Uses: _profiles, xplane_lines
CREATE OR REPLACE VIEW _xspace_trace_times AS
SELECT trace_id, CASE WHEN _is_a_date(epoch_ns) THEN epoch_ns ELSE line_ns END AS start_ns, stop_ns AS end_ns
FROM _profiles
LEFT JOIN (
    SELECT trace_id, min(timestamp_ns) AS line_ns FROM xplane_lines WHERE _is_a_date(timestamp_ns) GROUP BY ALL
) USING (trace_id);
