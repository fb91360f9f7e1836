-- Feeds: _spans
-- Uses: _new_names, kineto_events
CREATE OR REPLACE VIEW _kineto_spans AS
SELECT
    run, step, occurrence, trace_id, _renamed(device, new_host, old_length) AS device, name, event_id, start_ns,
    CASE
        WHEN contains(device, '/GPU:') THEN 'stream ' || replace(tid, 'stream ', '')
        WHEN category = 'python_function' THEN 'python ' || tid
        ELSE 'thread ' || tid
    END AS line,
    depth::BIGINT AS depth, duration_ns * 1000 AS duration_ps, self_ns * 1000 AS self_ps
FROM kineto_events
LEFT JOIN _new_names USING (trace_id)
WHERE depth IS NOT NULL;
