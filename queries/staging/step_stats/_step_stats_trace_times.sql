-- A lane on a clock of its own, such as a GPU's, gives no dates.
-- Feeds: _trace_times
-- Uses: _executions
CREATE OR REPLACE VIEW _step_stats_trace_times AS
SELECT trace_id, min(date_ns) AS start_ns, max(date_ns) AS end_ns
FROM (SELECT trace_id, CASE WHEN _is_a_date(recorded_start_ns) THEN recorded_start_ns END AS date_ns FROM _executions)
GROUP BY ALL;
