-- Feeds: _spans
-- Uses: _events
CREATE OR REPLACE VIEW _xspace_spans AS
SELECT
    run, step, occurrence, trace_id, device, line, name, event_id, start_ns, duration_ps,
    CASE WHEN duration_ps > 0 THEN depth END AS depth,
    CASE
        WHEN time_fault IS NULL OR time_fault = 'other_clock'
            THEN greatest(0, duration_ps - coalesce(nested_ps, 0))::BIGINT
    END AS self_ps
FROM _events;
