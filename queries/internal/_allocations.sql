-- Signed changes in memory that was allocated within a step. A free is listed under the op that
-- allocated: by exec_id in step statistics, by name in profiles.
CREATE OR REPLACE VIEW _allocations AS
WITH paired AS (
    SELECT
        *,
        lag(op_name) OVER same_address AS allocated_by,
        lag(size_bytes) OVER same_address AS allocated_bytes,  -- a TPU's frees give no size
        lag(is_allocation) OVER same_address AS follows_allocation
    FROM _allocator_events
    WINDOW same_address AS (PARTITION BY run, step, trace_id, allocator, address ORDER BY time_ns, event_id)
),

tasks AS (
    SELECT device, _task(device) AS task FROM device_stats GROUP BY device
)

SELECT
    run, step, trace_id, task, allocator_name AS allocator, _nanos(alloc_micros) AS time_ns,
    alloc_bytes AS change_bytes, exec_id, NULL::VARCHAR AS op_name
FROM allocation_records
JOIN tasks USING (device)

UNION ALL

SELECT
    run, step, trace_id, task, allocator, time_ns,
    CASE WHEN is_allocation THEN size_bytes ELSE -allocated_bytes END, NULL,
    CASE WHEN is_allocation THEN op_name ELSE allocated_by END
FROM paired
WHERE is_allocation OR follows_allocation;
