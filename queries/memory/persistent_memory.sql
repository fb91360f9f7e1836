-- Question: What stays in memory between steps?
-- Row: One op that keeps memory, largest first.
-- Profiles: Not answered: they do not record what a kernel keeps.
-- Columns:
--   run: The run.
--   device: The device.
--   op_name: The op.
--   op_type: Its type.
--   persistent_bytes: The most it reported. Each execution reports it again, so this is no sum.
--   alloc_ids: The ids of its persistent allocations.
--   tensors: The outputs (op:slot) that carry those ids, where the allocator's ids are unique.
CREATE OR REPLACE VIEW persistent_memory AS
WITH counting_allocators AS (
    -- Other allocators number each op's buffers from 1.
    SELECT DISTINCT trace_id, allocator_name FROM node_memory WHERE allocator_bytes_in_use > 0
),

carriers AS (
    SELECT trace_id, o.device, allocation_id AS alloc_id, list(op_name || ':' || slot) AS tensors
    FROM node_outputs AS o
    JOIN counting_allocators USING (trace_id, allocator_name)
    JOIN node_execs USING (trace_id, exec_id)
    WHERE allocation_id > 0 AND allocation_id IN (SELECT alloc_id FROM persistent_allocs)
    GROUP BY ALL
    HAVING count(DISTINCT allocator_name) = 1
),

ids AS (
    SELECT trace_id, exec_id, list(alloc_id) AS alloc_ids, flatten(list(tensors)) AS tensors
    FROM persistent_allocs
    LEFT JOIN carriers USING (trace_id, device, alloc_id)
    GROUP BY ALL
)

SELECT
    run,
    device,
    op_name,
    op_type,
    max(persistent_memory_size + device_persistent_memory_size) AS persistent_bytes,
    list_sort(list_distinct(flatten(list(ids.alloc_ids) FILTER (ids.alloc_ids IS NOT NULL)))) AS alloc_ids,
    nullif(list_sort(list_distinct(flatten(list(ids.tensors) FILTER (ids.tensors IS NOT NULL)))), []) AS tensors
FROM node_execs
LEFT JOIN ids USING (trace_id, exec_id)
WHERE persistent_memory_size > 0 OR device_persistent_memory_size > 0 OR ids.alloc_ids IS NOT NULL
GROUP BY ALL
ORDER BY run, persistent_bytes DESC, device, op_name;
