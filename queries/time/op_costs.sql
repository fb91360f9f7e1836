-- Question: Which line of the model costs most, and how near the hardware's peak does it run?
-- Row: One op of one program, over all devices, costliest first.
-- Note: Source lines, FLOPs and bytes are known for XLA's ops in profiles and for PyTorch's, and are otherwise NULL.
-- Columns:
--   run: The run.
--   op_name: The op.
--   total_ns: Its time in the whole run, summed over devices.
--   share: Its part of all these ops' time.
--   layer: The path of its module, which is the same in every phase.
--   source_line: FILE:LINE of the model that it came from.
--   flops_per_second: flops over the time of a mean execution.
--   peak_share: How near it comes to the peak that bounds it. That of compute is for the type that it
--     multiplies in. NULL where the device has no known peaks, and where the op beats them, as from a cache.
--   bound: compute or memory: which of the device's peaks allows the op less speed.
--   executions: How often it ran, summed over devices. An op of several kernels counts once.
--   flops: For one execution on one device. On a CPU or GPU only matrix products and convolutions are
--     counted, and other ops have NULL.
--   bytes_accessed: Read and written by one execution on one device.
--   framework_name: The JAX or TensorFlow op that it stands for, with its scopes.
--   op_type: Its type.
--   role: compute, collective, input, wait, or copy for a TPU's wait for one.
--   multiplies: Whether it is or holds a matrix product or a convolution; NULL if that is unknown.
--   shape: Its output.
--   on_accelerator: Whether it ran on GPUs or TPUs, rather than on the host.
--   module: The XLA module that it belongs to, if any.
--   program_id: Which compilation of that module.
--   hbm_bytes: The part of bytes_accessed that the memory peak applies to. A TPU tells what is in HBM
--     rather than on the chip; elsewhere it is all of them.
--   phase: As in `ops`.
-- Uses: _op_totals, _peaks, _places, op_runs
CREATE OR REPLACE VIEW op_costs AS
WITH totals AS MATERIALIZED (
    SELECT
        *,
        hash(place, device, module, program_id, op_name, op_type, role, framework_name, source_line, shape, flops)
            AS op_key
    FROM _op_totals
),

-- An execution launches each of its kernels at least once, so the rarest in a step tells how many there were.
of_kernels AS (
    SELECT op_key, sum(CASE WHEN execution_id IS NOT NULL AND in_entry THEN 1 ELSE calls END) AS kernel_calls
    FROM (
        SELECT op_key, in_entry, execution_id, min(calls) AS calls
        FROM (
            SELECT
                op_key, in_entry, trace_id, step, kernel_key, CASE WHEN has_executions THEN execution_id END AS execution_id,
                sum(each_calls) AS calls
            FROM op_runs
            JOIN _places USING (trace_id)
            JOIN (
                SELECT place, op_id, op_key, in_entry, each_calls, hash(kernel_name) AS kernel_key,
                    opcode IS NOT NULL AS has_executions
                FROM totals
                WHERE is_ranked AND kernel_name IS NOT NULL
            ) USING (place, op_id)
            GROUP BY ALL
        )
        GROUP BY op_key, in_entry, trace_id, step, execution_id
    )
    GROUP BY ALL
),

-- TensorFlow's own ops have one launch each.
launches AS (
    SELECT run, device, op_name, sum(calls) AS launches
    FROM totals
    WHERE role = 'launch' AND module IS NULL AND op_type IS NOT NULL AND opcode IS NULL
    GROUP BY ALL
),

per_device AS (
    SELECT
        run, device, module, program_id, op_name, op_type, role, opcode, source_line, shape, flops, bytes_accessed,
        coalesce(hbm_bytes, bytes_accessed) AS hbm_bytes, multiplies, framework_name, layer, phase, op_key,
        min(precision) AS precision,
        coalesce(sum(calls) FILTER (kernel_name IS NULL), 0) + coalesce(max(kernel_calls), 0) AS calls,
        sum(total_ns) AS total_ns
    FROM totals
    LEFT JOIN of_kernels USING (op_key)
    WHERE is_ranked
    GROUP BY ALL
),

summed AS (
    SELECT
        run, module, program_id, op_name, op_type, role, framework_name, source_line, shape, flops, bytes_accessed,
        hbm_bytes, layer, phase,
        _is_accelerator(device) AS on_accelerator,
        multiplies,
        opcode IN ('fusion', 'copy', 'transpose') AND NOT multiplies AS only_moves,
        sum(CASE WHEN module IS NULL THEN coalesce(launches, calls) ELSE calls END) AS executions,
        sum(total_ns) AS total_ns,
        -- What the devices could have done in that time.
        CASE WHEN count(peak_flops) = count(*) THEN sum(total_ns / 1e9 * peak_flops) END AS most_flops,
        CASE WHEN count(peak_bytes) = count(*) THEN sum(total_ns / 1e9 * peak_bytes) END AS most_bytes
    FROM (
        SELECT
            *,
            CASE coalesce(precision, '16-bit')
                WHEN '8-bit' THEN peak_8_bit WHEN '16-bit' THEN peak_16_bit WHEN 'tf32' THEN peak_tf32
                WHEN 'fp32' THEN peak_fp32
            END AS peak_flops
        FROM per_device
        LEFT JOIN _peaks USING (run, device)
    )
    LEFT JOIN launches USING (run, device, op_name)
    GROUP BY ALL
),

rated AS (
    SELECT
        *,
        flops::DOUBLE * executions / nullif(most_flops, 0) AS compute_share,
        hbm_bytes::DOUBLE * executions / nullif(most_bytes, 0) AS memory_share,
        CASE
            WHEN role <> 'compute' THEN NULL
            WHEN compute_share > coalesce(memory_share, 0) THEN 'compute'
            WHEN memory_share > 0 AND (compute_share IS NOT NULL OR only_moves) THEN 'memory'
        END AS bound,
        CASE bound WHEN 'compute' THEN compute_share WHEN 'memory' THEN memory_share END AS peak_share
    FROM summed
)

SELECT
    run,
    op_name,
    _bigint(total_ns) AS total_ns,
    r.total_ns / nullif(sum(r.total_ns) OVER (PARTITION BY run), 0) AS share,
    layer,
    source_line,
    flops::DOUBLE * executions / nullif(r.total_ns / 1e9, 0) AS flops_per_second,
    CASE WHEN peak_share <= 1 THEN peak_share END AS peak_share,
    bound,
    _bigint(executions) AS executions,
    flops,
    bytes_accessed,
    framework_name,
    op_type,
    role,
    multiplies,
    shape,
    on_accelerator,
    module,
    program_id,
    hbm_bytes,
    phase
FROM rated AS r
ORDER BY run, r.total_ns DESC, op_name, module, program_id, op_type, role, on_accelerator;
