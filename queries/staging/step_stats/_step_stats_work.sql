-- Each piece of work in a StepStats, once.
-- Feeds: _work
-- Uses: _executions
CREATE OR REPLACE VIEW _step_stats_work AS
WITH executor_rows AS (
    SELECT
        *,
        CASE
            WHEN node_name = 'RecvTensor' THEN 'transfer'
            WHEN op_type IN (
                'PartitionedCall', 'StatefulPartitionedCall', 'RemoteCall', 'SymbolicGradient',
                'If', 'StatelessIf', 'Case', 'StatelessCase', 'While', 'StatelessWhile'
            ) THEN 'call'
            WHEN starts_with(coalesce(op_type, node_name), '__inference_')
                OR starts_with(coalesce(op_type, node_name), '__forward_') THEN 'call'
            WHEN is_gpu THEN 'launch'
            ELSE 'compute'
        END AS role
    FROM _executions
    -- A lone MemoryStats is stored as a row with no name and no time.
    WHERE lane_kind = 'executor' AND (node_name <> '' OR all_start_micros <> 0)
),

tracer_rows AS (
    SELECT
        *,
        CASE
            WHEN lane_kind = 'memcpy'
                OR regexp_matches(node_name, '(^|:)(MEMCPY|Memcpy|MEMSET|Memset)[A-Za-z0-9]*$')
                OR regexp_matches(timeline_label, '^(MEMCPY|Memcpy)')
                OR regexp_matches(lane, '[:<]Mem(cpy|set)\w*>?$') THEN 'copy'
            ELSE 'compute'
        END AS role
    FROM _executions
    WHERE lane_kind IN ('all', 'memcpy', 'stream')
),

-- Tracers list the same work up to three times. For each role, take the most complete list there is.
gpu_rows AS (
    SELECT *
    FROM tracer_rows
    QUALIFY rank() OVER (
        PARTITION BY run, step, trace_id, device, role
        ORDER BY list_position(['memcpy', 'all', 'stream'], lane_kind)
    ) = 1
),

clocks AS (
    SELECT
        trace_id,
        coalesce(
            quantile_disc(CASE WHEN lane_kind = 'executor' THEN recorded_start_ns END, 0.5),
            quantile_disc(CASE WHEN lane_kind <> 'executor' THEN recorded_start_ns END, 0.5)
        ) AS typical_start_ns
    FROM _executions
    GROUP BY trace_id
)

SELECT
    run,
    step,
    trace_id,
    device,
    op_name,
    op_type,
    role,
    -- More than a day from the rest of its trace means another clock.
    CASE WHEN abs(recorded_start_ns - typical_start_ns) < _day_ns() THEN recorded_start_ns END AS start_ns,
    duration_ns,
    CASE
        WHEN lane_kind <> 'executor' OR scheduled_nanos IS NULL OR (scheduled_nanos = 0 AND scheduled_micros = 0) THEN NULL
        WHEN scheduled_nanos = 0 THEN
            CASE
                WHEN recorded_start_ns - _nanos(scheduled_micros) BETWEEN 0 AND _longest_queue_ns()
                    THEN recorded_start_ns - _nanos(scheduled_micros)
            END
        WHEN scheduled_nanos BETWEEN recorded_start_ns - _longest_queue_ns() AND recorded_start_ns
            THEN recorded_start_ns - scheduled_nanos
        -- Older executors multiplied nanoseconds by 1000 again, which wrapped at 64 bits.
        ELSE nullif(least(
            _unsigned(recorded_start_ns::HUGEINT * 1000 - scheduled_nanos) // 1000,
            _longest_queue_ns()
        ), _longest_queue_ns())::BIGINT
    END AS queue_ns,
    lane,
    exec_id AS source_row,
    CASE WHEN op_type IS NOT NULL THEN op_name END AS framework_name,
    -- name:Op#...#::kernel, or kernel@@name:Op, or a kernel that names no op.
    CASE
        WHEN lane_kind = 'executor' THEN NULL
        WHEN contains(node_name, '#::') THEN node_name[strpos(node_name, '#::') + 3:]
        WHEN contains(timeline_label, '@@') THEN split_part(timeline_label, '@@', 1)
        WHEN op_type IS NULL THEN node_name
    END AS kernel_name,
    lane_kind = 'executor' AS by_executor,
    CASE WHEN lane_kind = 'executor' THEN duration_ns - op_ns END AS overhead_ns,
    hash(timeline_label) AS inputs_key,
    node_name AS raw_name,
    timeline_label AS detail
FROM (SELECT * FROM executor_rows UNION ALL BY NAME SELECT * FROM gpu_rows)
JOIN clocks USING (trace_id);
