-- xplane_allocations, with each allocator's levels.
-- Uses: _all_xplane_allocations, _new_names
CREATE OR REPLACE VIEW _allocator_events AS
SELECT
    a.* EXCLUDE (allocated_bytes, available_bytes)
        REPLACE (_renamed(device, new_host, old_length) AS device, coalesce(reserved_bytes, 0) AS reserved_bytes),
    _task(_renamed(device, new_host, old_length)) AS task,
    _bigint(allocated_bytes::HUGEINT + coalesce(reserved_bytes, 0)) AS in_use_bytes,
    _bigint(list_sum([allocated_bytes, reserved_bytes, available_bytes])) AS capacity_bytes
FROM _all_xplane_allocations AS a
LEFT JOIN _new_names USING (trace_id);
