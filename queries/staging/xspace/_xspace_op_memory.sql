-- The host records the events, so the device is taken from the allocator's name.
-- Feeds: _op_memory
-- Uses: _allocator_events
CREATE OR REPLACE VIEW _xspace_op_memory AS
SELECT
    run,
    step,
    occurrence,
    trace_id,
    regexp_replace(e.device, '[^/]*$',
        coalesce(nullif(replace(regexp_extract(allocator, '^[GT]PU_\d+'), '_', ':'), ''), 'CPU:0')) AS device,
    op_name,
    sum(size_bytes) AS total_bytes
FROM _allocator_events AS e
WHERE is_allocation AND _is_chosen(step)
GROUP BY ALL;
