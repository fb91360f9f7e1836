-- The level is sampled as each op ends. 0 means that the allocator keeps no count.
-- Feeds: _allocator_levels
-- Uses: node_memory, op_runs
CREATE OR REPLACE VIEW _step_stats_allocator_levels AS
SELECT
    m.run, m.step, m.trace_id, _task(m.device) AS task, allocator_name AS allocator,
    start_ns + duration_ns AS time_ns, allocator_bytes_in_use AS in_use_bytes
FROM node_memory AS m
LEFT JOIN op_runs AS r ON r.trace_id = m.trace_id AND source_row = exec_id
WHERE allocator_bytes_in_use > 0;
