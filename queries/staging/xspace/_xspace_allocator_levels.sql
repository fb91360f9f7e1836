-- Feeds: _allocator_levels
-- Uses: _allocator_events
CREATE OR REPLACE VIEW _xspace_allocator_levels AS
SELECT run, step, occurrence, trace_id, task, allocator, time_ns, in_use_bytes, capacity_bytes
FROM _allocator_events
WHERE _is_chosen(step);
