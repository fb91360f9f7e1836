-- Feeds: _spans
-- Uses: _new_names, xplane_events
CREATE OR REPLACE VIEW _xspace_spans AS
SELECT
    run, step, occurrence, trace_id, _renamed(device, new_host, old_length) AS device, line, name, event_id,
    origin_ns + offset_ps // 1000 AS start_ns, duration_ps, CASE WHEN duration_ps > 0 THEN depth::BIGINT END AS depth,
    CASE
        WHEN time_fault IS NULL OR time_fault = 'other_clock' THEN greatest(0, duration_ps - coalesce(nested_ps, 0))
    END AS self_ps
FROM xplane_events
LEFT JOIN _new_names USING (trace_id);
