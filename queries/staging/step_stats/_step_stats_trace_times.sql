-- A lane on a clock of its own, such as a GPU's, gives no dates.
-- Feeds: _trace_times
-- Uses: _executions
CREATE OR REPLACE VIEW _step_stats_trace_times AS
SELECT trace_id, min(recorded_start_ns) AS start_ns, max(recorded_start_ns) AS end_ns
FROM _executions
WHERE _is_a_date(recorded_start_ns)
GROUP BY ALL;
