-- Each TensorFlow op, XLA op, kernel and copy of a profile, once. Derived lines are left out.
-- The role `control` is that of an XLA op which only runs others.
-- Uses: _event_kinds, _events, _xla_role, xplane_problems
CREATE OR REPLACE VIEW _op_events AS
WITH kinds AS MATERIALIZED (
    FROM _event_kinds
),

candidates AS NOT MATERIALIZED (
    SELECT
        run, step, occurrence, trace_id, device, plane_index, line_index, line, event_id, on_device, on_stream, on_core,
        start_ns, duration_ns, awaited_ns, num_occurrences, correlation_id, enclosing_op_id, execution_id, is_outdated,
        nested_ps IS DISTINCT FROM 0 AS may_enclose,
        CASE WHEN memset_details IS NOT NULL THEN 'Memset' ELSE name END AS raw_name,
        coalesce(memcpy_details, memset_details) AS copy_details,
        coalesce(xla_op, CASE WHEN on_stream THEN coalesce(split_part(tf_op, ':', 1), name) ELSE tf_name END) AS op_name,
        CASE
            WHEN on_core THEN core_type
            WHEN xla_op IS NOT NULL THEN regexp_replace(xla_op, '(\.(\d+|clone))+$', '')
            WHEN on_stream THEN split_part(tf_op, ':', 2)
            ELSE tf_type
        END AS op_type,
        CASE WHEN xla_op IS NOT NULL THEN coalesce(hlo_module, core_module) END AS module,
        CASE WHEN xla_op IS NOT NULL THEN coalesce(program_id, core_program_id) END AS program_id,
        CASE
            WHEN in_graph THEN NULL
            WHEN xla_op IS NOT NULL THEN coalesce(core_scope, split_part(tf_op, ':', 1), jax_name)
            WHEN on_stream THEN split_part(tf_op, ':', 1)
            ELSE tf_name
        END AS framework_name,
        CASE WHEN on_core THEN core_role WHEN xla_op IS NOT NULL THEN _xla_role(opcode, xla_op, NULL) END AS xla_role,
        on_stream AND (copy_details IS NOT NULL OR kernel_role IS NOT DISTINCT FROM 'copy') AS copies,
        CASE
            WHEN xla_role = 'collective' OR (on_stream AND kernel_role = 'collective') THEN 'collective'
            WHEN copies THEN 'copy'
            WHEN for_input THEN 'input'
            WHEN on_stream THEN 'compute'
            ELSE coalesce(xla_role, tf_role, 'compute')
        END AS kind,
        xla_op IS NOT NULL AS is_xla
    FROM (
        SELECT
            *,
            on_device AND NOT on_gpu AND line IN ('XLA Ops', 'Sparse Core Ops') AS on_core,
            -- The kernels of a CUDA graph all name the graph as their op.
            on_stream AND starts_with(hlo_op, 'command_buffer') AS in_graph,
            CASE WHEN on_core THEN core_op WHEN in_graph THEN kernel_op ELSE hlo_op END AS xla_op
        FROM _events
        LEFT JOIN kinds USING (trace_id, plane_index, metadata_id)
        WHERE on_stream OR on_core OR (NOT on_device AND coalesce(hlo_op, tf_name) IS NOT NULL)
    )
),

host_calls AS NOT MATERIALIZED (
    FROM candidates WHERE NOT on_device AND correlation_id IS NOT NULL
),

-- A host event is a launch if a kernel carries its correlation id or, failing that, its name.
gpu_by_correlation AS (
    SELECT trace_id, correlation_id, min(device) AS correlated_gpu
    FROM candidates
    WHERE on_stream AND list_contains((SELECT list(DISTINCT trace_id) FROM host_calls), trace_id)
    GROUP BY ALL
),

gpu_by_name AS (
    SELECT trace_id, op_name, min(device) AS named_gpu
    FROM candidates
    WHERE on_stream AND CASE WHEN copies THEN kind <> 'copy' ELSE true END  -- `kind` is slow to find
    GROUP BY ALL
),

-- Without kernels, nothing tells which of TensorFlow's ops ran on the GPU, or on which.
without_kernels AS (
    SELECT DISTINCT trace_id, true AS lacks_kernels FROM xplane_problems WHERE problem = 'no_kernels'
),

-- There are as many correlation ids as kernels, so the other events are kept out of that join.
correlated AS (
    FROM host_calls LEFT JOIN gpu_by_correlation USING (trace_id, correlation_id)
    UNION ALL BY NAME
    FROM candidates WHERE on_device OR correlation_id IS NULL
),

placed AS (
    SELECT
        *,
        CASE WHEN NOT on_device AND kind <> 'input' THEN coalesce(
            correlated_gpu,
            named_gpu,
            CASE WHEN correlation_id IS NOT NULL OR (lacks_kernels AND NOT is_xla)
                THEN regexp_replace(device, '[^/]*$', 'GPU:0') END
        ) END AS launched_on
    FROM correlated
    LEFT JOIN gpu_by_name USING (trace_id, op_name)
    LEFT JOIN without_kernels USING (trace_id)
)

SELECT
    * EXCLUDE (device, kind, launched_on),
    coalesce(launched_on, device) AS device,
    CASE WHEN launched_on IS NOT NULL THEN 'launch' ELSE kind END AS role
FROM placed;
