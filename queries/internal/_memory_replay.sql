-- memory_timeline, before its sums are narrowed.
-- Uses: _allocations
CREATE OR REPLACE VIEW _memory_replay AS
SELECT
    run,
    step,
    occurrence,
    trace_id,
    task,
    allocator,
    time_ns,
    sum(change_bytes) AS net_bytes,
    sum(sum(change_bytes)) OVER (
        PARTITION BY trace_id, step, occurrence, task, allocator ORDER BY time_ns ROWS UNBOUNDED PRECEDING
    ) AS live_bytes
FROM _allocations
GROUP BY run, step, occurrence, trace_id, task, allocator, time_ns;
