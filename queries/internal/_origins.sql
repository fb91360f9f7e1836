-- Each trace with the process and the capture that it came from, which only a profile has, and when it was recorded:
-- by its own clock, or else when its event was written. The times are NULL if neither is known.
-- Uses: _hosts, traces
CREATE OR REPLACE VIEW _origins AS
SELECT
    run,
    trace_id,
    h.host,
    capture,
    records_memory,
    records_memory IS NOT NULL AS has_timings,
    coalesce(
        CASE WHEN _is_a_date(t.start_ns) THEN t.start_ns END,
        CASE WHEN _is_a_date(wall_time * 1e9) THEN _bigint(wall_time * 1e6) * 1000 END
    ) AS began_ns,
    coalesce(CASE WHEN _is_a_date(end_ns) THEN end_ns END, began_ns) AS ended_ns
FROM traces AS t
LEFT JOIN _hosts AS h USING (trace_id);
