-- An op that encloses others is a `call`, and the stretches between them are its own time.
-- Feeds: _work
-- Uses: _events, _op_events
CREATE OR REPLACE VIEW _xspace_work AS
WITH op_events AS NOT MATERIALIZED (
    SELECT
        run, step, occurrence, trace_id, device, op_name, op_type, role, start_ns, duration_ns, awaited_ns, module,
        program_id, num_occurrences AS calls, on_core AND role = 'copy' AS holds_core, line AS lane,
        event_id AS source_row, framework_name, CASE WHEN on_stream THEN raw_name END AS kernel_name, raw_name,
        execution_id, copy_details AS detail, on_stream, is_outdated, plane_index, line_index, may_enclose
    FROM _op_events
),

-- Only these go through the joins below. There may be many millions of the others.
holders AS MATERIALIZED (
    FROM op_events WHERE may_enclose
),

inner_ops AS (
    SELECT
        trace_id,
        enclosing_op_id AS source_row,
        -- An op that compiles has done nothing else so far, although only the last phase has an event.
        CASE WHEN regexp_matches(name, '^\w+Compiler::\w+$') THEN least(0, e.start_ns) ELSE e.start_ns END AS start_ns,
        e.start_ns + duration_ns + coalesce(awaited_ns, 0) AS end_ns
    FROM _events AS e -- also the waits for XLA's ops, which are no ops
    WHERE enclosing_op_id IS NOT NULL AND duration_ps > 0 AND duration_ns > 0
),

-- One stretch before each inner op, and one after the last, which stands for the call.
between_inner_ops AS (
    SELECT
        trace_id,
        source_row,
        max(end_ns) OVER (
            PARTITION BY trace_id, source_row ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS from_ns,
        start_ns AS until_ns,
        0 AS calls
    FROM inner_ops
    UNION ALL BY NAME
    SELECT trace_id, source_row, max(end_ns) AS from_ns, 1 AS calls FROM inner_ops GROUP BY ALL
),

own_time AS MATERIALIZED (
    SELECT o.* REPLACE (
        CASE WHEN role = 'control' THEN 'compute' ELSE role END AS role,
        CASE WHEN o.start_ns IS NOT NULL THEN greatest(o.start_ns, from_ns) END AS start_ns,
        greatest(0, least(o.start_ns + o.duration_ns, until_ns) - greatest(o.start_ns, from_ns)) AS duration_ns,
        b.calls AS calls
    )
    FROM holders AS o
    JOIN between_inner_ops AS b USING (trace_id, source_row)
),

calls AS (
    SELECT trace_id, source_row, _bigint(sum(duration_ns) FILTER (NOT on_stream)) AS own_ns, true AS encloses
    FROM own_time
    GROUP BY ALL
    UNION ALL BY NAME
    -- The first release did not store which op encloses which.
    SELECT trace_id, source_row, true AS encloses
    FROM holders
    WHERE is_outdated AND NOT on_stream AND duration_ns > 0
    QUALIFY lead(start_ns + duration_ns) OVER (
        PARTITION BY trace_id, plane_index, line_index ORDER BY start_ns, duration_ns DESC, source_row
    ) <= start_ns + duration_ns
),

all_rows AS (
    SELECT
        o.* EXCLUDE (encloses) REPLACE (
            -- A loop whose body ran on other threads only waited.
            CASE
                WHEN encloses OR (role = 'control' AND awaited_ns > 0) THEN 'call'
                WHEN role = 'control' THEN 'compute'
                ELSE role
            END AS role,
            duration_ns + coalesce(awaited_ns, 0) AS duration_ns
        )
    FROM (
        FROM holders LEFT JOIN calls USING (trace_id, source_row)
        UNION ALL BY NAME
        FROM op_events WHERE NOT may_enclose
    ) AS o
    UNION ALL BY NAME
    -- Between the kernels of a CUDA graph, the GPU is idle.
    SELECT *, true AS is_own_time FROM own_time WHERE NOT on_stream AND (duration_ns > 0 OR calls = 1)
)

SELECT * EXCLUDE (awaited_ns, on_stream, is_outdated, plane_index, line_index, may_enclose) FROM all_rows;
