-- When each trace was recorded: by its own clock, or else when its event was written. NULL if neither is known.
-- Uses: _hosts, _trace_times, traces
CREATE OR REPLACE VIEW _recorded AS
WITH written AS (
    SELECT run, trace_id, CASE WHEN _is_a_date(wall_time * 1e9) THEN _bigint(wall_time * 1e6) * 1000 END AS written_ns
    FROM traces
)

SELECT
    run,
    capture,
    trace_id,
    t.trace_id IS NOT NULL AS has_timings,
    coalesce(t.start_ns, written_ns) AS start_ns,
    coalesce(CASE WHEN _is_a_date(t.end_ns) THEN t.end_ns END, t.start_ns, written_ns) AS end_ns
FROM written
LEFT JOIN _trace_times AS t USING (trace_id)
LEFT JOIN _hosts USING (trace_id);
