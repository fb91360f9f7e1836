-- Question: Who allocates?
-- Row: One op that used memory in one step, largest first.
-- Profiles: Only total_bytes is known, from allocator events where the profile has them.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   device: The device.
--   op_name: The op.
--   op_type: Its type.
--   total_bytes: All that it allocated, scratch included. A sum of these is not a peak.
--   op_peak_bytes: The most that one execution of it held at once.
--   live_bytes: What its executions still held on finishing, usually their outputs.
--   temporary_bytes: Scratch; already part of total_bytes.
--   persistent_bytes: What its kernel keeps between executions.
CREATE OR REPLACE VIEW op_memory AS
WITH allocated AS (
    SELECT trace_id, exec_id, sum(total_bytes) AS total, sum(peak_bytes) AS peak, sum(live_bytes) AS live
    FROM node_memory
    GROUP BY ALL
)

SELECT
    run,
    step,
    trace_id,
    device,
    op_name,
    op_type,
    sum(total)::BIGINT AS total_bytes,
    max(peak)::BIGINT AS op_peak_bytes,
    sum(live)::BIGINT AS live_bytes,
    sum(temp_memory_size + device_temp_memory_size)::BIGINT AS temporary_bytes,
    max(persistent_memory_size + device_persistent_memory_size) AS persistent_bytes
FROM node_execs
LEFT JOIN allocated USING (trace_id, exec_id)
WHERE greatest(total, temp_memory_size, device_temp_memory_size, persistent_memory_size,
    device_persistent_memory_size) > 0
GROUP BY ALL

UNION ALL

SELECT
    run, step, trace_id,
    regexp_replace(device, '[^/]*$', coalesce(nullif(replace(regexp_extract(allocator, '^[GT]PU_\d+'), '_', ':'),
        ''), 'CPU:0')),
    op_name, NULL, sum(size_bytes)::BIGINT, NULL, NULL, NULL, NULL
FROM _allocator_events
WHERE is_allocation
GROUP BY ALL

ORDER BY run, step, total_bytes DESC NULLS LAST, op_name;
