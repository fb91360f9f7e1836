-- Feeds: _allocations
-- Uses: _kineto_memory
CREATE OR REPLACE VIEW _kineto_allocations AS
SELECT run, step, occurrence, trace_id, task, allocator, time_ns, change_bytes, op_name
FROM _kineto_memory
WHERE is_of_step;
