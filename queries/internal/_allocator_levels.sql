-- Samples of an allocator's own level, which includes what was allocated before the step.
CREATE OR REPLACE VIEW _allocator_levels AS
SELECT
    m.run, m.step, trace_id, _task(m.device) AS task, allocator_name AS allocator,
    recorded_start_ns + duration_ns AS time_ns, allocator_bytes_in_use AS in_use_bytes, NULL::BIGINT AS capacity_bytes
FROM node_memory AS m
JOIN _executions USING (trace_id, exec_id)
WHERE allocator_bytes_in_use > 0  -- 0 means that the allocator keeps no count

UNION ALL

SELECT run, step, trace_id, task, allocator, time_ns, in_use_bytes, capacity_bytes
FROM _allocator_events;
