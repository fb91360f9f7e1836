-- Feeds: _allocator_levels
-- Uses: _kineto_memory
CREATE OR REPLACE VIEW _kineto_allocator_levels AS
SELECT run, step, occurrence, trace_id, task, allocator, time_ns, in_use_bytes, capacity_bytes FROM _kineto_memory;
