-- A free is paired with the allocation before it at the same address, since a TPU's frees give no size.
-- Feeds: _allocations
-- Uses: _all_xplane_allocations, _allocator_events
CREATE OR REPLACE VIEW _xspace_allocations AS
WITH paired AS (
    SELECT
        *,
        lag(op_name) OVER same_address AS allocated_by,
        lag(size_bytes) OVER same_address AS allocated_bytes,
        lag(is_allocation) OVER same_address AS follows_allocation,
        lag(step) OVER same_address AS allocated_in,
        lag(occurrence) OVER same_address AS allocated_occurrence
    FROM _allocator_events
    WINDOW same_address AS (PARTITION BY trace_id, allocator, address ORDER BY time_ns, event_id)
),

-- No event announces a reservation, but each gives the level.
reserved AS (
    SELECT *, greatest(0, reserved_bytes::HUGEINT - first_value(reserved_bytes) OVER same_step) AS within_step
    FROM _allocator_events
    WHERE trace_id IN (SELECT trace_id FROM _all_xplane_allocations WHERE reserved_bytes <> 0)
    WINDOW same_step AS (PARTITION BY trace_id, step, occurrence, allocator ORDER BY time_ns, event_id)
)

-- What was allocated outside the steps may be freed inside one. It would otherwise seem to be held for ever.
SELECT
    run, trace_id, task, allocator, time_ns,
    CASE WHEN is_allocation THEN step ELSE allocated_in END AS step,
    CASE WHEN is_allocation THEN occurrence ELSE allocated_occurrence END AS occurrence,
    CASE WHEN is_allocation THEN size_bytes ELSE _bigint(-allocated_bytes::HUGEINT) END AS change_bytes,
    CASE WHEN is_allocation THEN op_name ELSE allocated_by END AS op_name
FROM paired AS p
WHERE CASE
    WHEN is_allocation THEN _is_chosen(p.step)
    ELSE follows_allocation AND _is_chosen(allocated_in)
        AND (allocated_in IS NULL OR (allocated_in = p.step AND allocated_occurrence IS NOT DISTINCT FROM p.occurrence))
END

UNION ALL BY NAME

SELECT
    run, step, occurrence, trace_id, task, allocator, time_ns, '(reserved for programs)' AS op_name,
    _bigint(within_step - lag(within_step) OVER same_step) AS change_bytes
FROM reserved
WHERE _is_chosen(step)
WINDOW same_step AS (PARTITION BY trace_id, step, occurrence, allocator ORDER BY time_ns, event_id)
QUALIFY change_bytes <> 0;
