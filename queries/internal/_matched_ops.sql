-- Each op's figures in each member, with a key that is the same for the same op.
-- TensorFlow's ops are matched by name. XLA numbers its ops afresh whenever the model changes, so they are matched by
-- device, module, opcode, the framework op that they came from, output shape and FLOPs. For JAX the framework op is its
-- phase, layer and primitive, so it may move into a checkpoint or a loop. Those left over are then matched without
-- shape and FLOPs. Where the profile stores no program, the name without its number has to do. Alike ops are paired by
-- name if they have kept their time, or if every run has the same names, and otherwise in order of time. That can
-- spread one op's growth over its neighbours, when a program that is not stored has also been renumbered. An op that
-- most base runs lack, and the newest too, counts as new.
-- Uses: _member_side_steps, _members, _op_kinds, _op_memory, op_runs
CREATE OR REPLACE MACRO _matched_ops(names) AS TABLE
WITH RECURSIVE members AS MATERIALIZED (
    SELECT
        *,
        hash(member) AS member_id,
        hash(coalesce(capture, trace_id::VARCHAR)) AS repeat  -- a capture's hosts share their steps
    FROM _members(names)
),

side_steps AS MATERIALIZED (
    SELECT hash(member) AS member_id, trace_id, step, occurrence, true AS is_side FROM _member_side_steps(names)
),

-- A profile's devices go without their host, so that the hosts of a run count as one.
kinds AS MATERIALIZED (
    SELECT * EXCLUDE (op_id), op_id AS kind_id FROM _op_kinds WHERE is_ranked
),

allocated AS MATERIALIZED (
    SELECT
        *, CASE WHEN host IS NOT NULL THEN regexp_extract(device, '[^/]*$') ELSE device END AS unit,
        hash(member, unit, op_name, NULL::VARCHAR) AS op_id
    FROM _op_memory
    JOIN members USING (trace_id)
    WHERE op_name IS NOT NULL
),

totals AS MATERIALIZED (
    SELECT
        *, CASE WHEN has_host THEN regexp_extract(device, '[^/]*$') ELSE device END AS unit,
        hash(member, unit, op_name, module) AS op_id
    FROM (
        SELECT
            member_id, host IS NOT NULL AS has_host, op_id AS kind_id, sum(duration_ns) AS ns, count(*) AS runs,
            count(step) AS in_steps, count(execution_id) AS in_executions
        FROM op_runs
        JOIN members USING (trace_id)
        GROUP BY ALL
    )
    JOIN kinds USING (kind_id)
    JOIN (SELECT DISTINCT member_id, member FROM members) USING (member_id)
),

named AS (
    SELECT
        op_id, member, unit, op_name, module, op_type, layer, CASE WHEN role <> 'input' THEN phase END AS phase,
        role = 'compute' AND NOT by_executor AS only_computes
    FROM totals
    UNION ALL BY NAME
    SELECT DISTINCT op_id, member, unit, op_name, op_type FROM allocated
),

-- If a member has no steps, each execution of an op's program is one, on every side.
counting AS MATERIALIZED (
    SELECT member_id, has_executions AND bool_or(has_executions AND NOT has_steps) OVER () AS by_execution
    FROM (
        SELECT member_id, sum(in_steps) > 0 AS has_steps, sum(in_executions) > 0 AS has_executions
        FROM (
            SELECT member_id, in_steps, in_executions FROM totals
            UNION ALL
            SELECT member_id, count(step), 0 FROM allocated GROUP BY ALL
        )
        GROUP BY ALL
    )
),

-- Quantiles cannot spill, so the ops are taken in batches that fit the memory limit. Each reads op_runs again, so there
-- are at most 32.
batches AS MATERIALIZED (
    SELECT op_id, dense_rank() OVER (ORDER BY runs_before // greatest(650000, all_runs // 32 + 1)) AS batch
    FROM (
        SELECT
            op_id, sum(sum(runs)) OVER (ORDER BY min(kind_id), op_id) - sum(runs) AS runs_before,
            sum(sum(runs)) OVER () AS all_runs
        FROM (SELECT op_id, kind_id, runs FROM totals UNION ALL SELECT op_id, NULL, 1 FROM allocated)
        GROUP BY op_id
    )
),

quartiles(batch, op_id, steps, ns, bytes, calls) AS (
    SELECT 0::BIGINT, NULL::UBIGINT, NULL::BIGINT, NULL::DOUBLE[], NULL::DOUBLE[], NULL::DOUBLE
    UNION ALL (
        WITH chosen AS MATERIALIZED (
            FROM batches WHERE batch = (SELECT max(batch) + 1 FROM quartiles)
        ),

        per_turn AS (
            SELECT
                op_id,
                trace_id,
                CASE
                    WHEN by_execution AND execution_id IS NOT NULL THEN hash(execution_id, occurrence, trace_id)
                    WHEN NOT by_execution AND step IS NOT NULL AND is_side IS NULL THEN hash(step, occurrence, repeat)
                END AS turn,
                sum(duration_ns::DOUBLE) AS ns,
                sum(total_bytes::DOUBLE) AS bytes,
                sum(calls::DOUBLE) AS calls
            FROM (
                SELECT t.op_id, m.member_id, trace_id, step, occurrence, repeat, execution_id, duration_ns, calls
                FROM (FROM op_runs WHERE op_id IN (SELECT kind_id FROM totals SEMI JOIN chosen USING (op_id))) AS r
                JOIN members AS m USING (trace_id)
                JOIN totals AS t ON t.kind_id = r.op_id AND t.member_id = m.member_id AND t.has_host = (m.host IS NOT NULL)
                UNION ALL BY NAME
                SELECT op_id, member_id, trace_id, step, occurrence, repeat, total_bytes FROM allocated
            )
            JOIN counting USING (member_id)
            LEFT JOIN side_steps USING (member_id, trace_id, step, occurrence)
            SEMI JOIN chosen USING (op_id)
            GROUP BY ALL
        )

        -- What lies outside the steps counts only where they have no figure, as in _step_quantile.
        SELECT batch, op_id, max(steps), arg_min(ns, is_outside), arg_min(bytes, is_outside), arg_min(calls, is_outside)
        FROM (
            SELECT
                op_id,
                turn IS NULL AS is_outside,
                list_unique(list(turn))::BIGINT AS steps,
                quantile_cont(ns, [0.25, 0.5, 0.75]) AS ns,
                quantile_cont(bytes, [0.25, 0.5, 0.75]) AS bytes,
                quantile_cont(calls, 0.5) AS calls
            FROM per_turn
            GROUP BY ALL
        )
        JOIN chosen USING (op_id)
        GROUP BY ALL
    )
),

figures AS (
    SELECT
        member,
        unit,
        op_name,
        module,
        op_type,
        phase,
        layer,
        steps,
        -- Whether an accelerator's clock timed it, and it waits for nothing that a busy host could delay.
        coalesce(only_computes, false) AND _is_accelerator(unit) AS is_device_time,
        _bigint(round(ns[2])) AS median_ns,
        _bigint(round(ns[3]) - round(ns[1])) AS spread_ns,
        _bigint(round(bytes[2])) AS median_bytes,
        _bigint(round(bytes[3]) - round(bytes[1])) AS spread_bytes,
        _bigint(round(calls)) AS call_count
    FROM (
        SELECT
            op_id, member, unit, op_name, module, min(op_type) AS op_type, min(phase) AS phase, min(layer) AS layer,
            bool_and(only_computes) AS only_computes
        FROM named
        GROUP BY ALL
    )
    JOIN quartiles USING (op_id)
),

-- If a module was compiled more than once, the program in which the op took longest says what it is.
facts AS (
    SELECT DISTINCT ON (member, unit, op_name, module) * EXCLUDE (ns, program_id)
    FROM (
        SELECT
            member, unit, op_name, module, compiled_from AS framework_name, source_line, shape, flops, opcode,
            program_id, sum(ns) AS ns
        FROM totals
        WHERE module IS NOT NULL AND program_id IS NOT NULL AND opcode IS NOT NULL
        GROUP BY ALL
    )
    ORDER BY member, unit, op_name, module, ns DESC, program_id
),

known AS (
    SELECT
        figures.*,
        framework_name,
        source_line,
        (
            figures.unit,
            _module_key(figures.module),
            CASE
                WHEN figures.module IS NULL THEN figures.op_name
                -- So an op stays the same when it moves into a checkpoint or a loop.
                WHEN contains(framework_name, '(') THEN concat_ws(' ', phase, layer, regexp_extract(framework_name, '[^/]*$'))
                ELSE coalesce(framework_name, regexp_replace(figures.op_name, '(\.(\d+|clone|remat\d*))+$', ''))
            END,
            opcode
        ) AS kind,
        hash(kind, shape, flops) AS alike
    FROM figures
    LEFT JOIN facts
        ON facts.member = figures.member AND facts.module = figures.module AND facts.unit = figures.unit
            AND facts.op_name = figures.op_name
),

-- An op that has kept both its name and its time is settled, so that a change in one op does not shift all the others.
described AS (
    SELECT
        * EXCLUDE (alike),
        CASE
            WHEN count(*) OVER namesakes = (SELECT count(*) FROM counting)
                AND max(median_ns) OVER namesakes <= 1.25 * min(median_ns::DOUBLE) OVER namesakes
                THEN hash(alike, op_name, module)
            ELSE alike
        END AS exact_kind
    FROM known
    WINDOW namesakes AS (PARTITION BY alike, op_name, module)
),

exact_kinds AS (
    SELECT
        exact_kind,
        count(DISTINCT name_list) = 1 AS has_same_names,
        CASE WHEN count(*) = (SELECT count(*) FROM counting) THEN min(ops) ELSE 0 END AS shared
    FROM (
        SELECT exact_kind, member, count(*) AS ops, sum(hash(op_name, module)) AS name_list FROM described GROUP BY ALL
    )
    GROUP BY exact_kind
),

ranked AS (
    SELECT
        *,
        row_number() OVER (
            PARTITION BY member, exact_kind
            ORDER BY CASE WHEN NOT has_same_names THEN median_ns END DESC NULLS LAST, op_name, module
        ) AS place
    FROM described
    JOIN exact_kinds USING (exact_kind)
)

SELECT
    * EXCLUDE (kind, exact_kind, has_same_names, shared, place),
    -- If so, an op without bytes allocates nothing.
    member IN (SELECT member FROM members WHERE records_memory) AS records_memory,
    CASE
        WHEN place <= shared THEN (exact_kind::HUGEINT << 32) + place
        ELSE (hash(kind)::HUGEINT << 32) - row_number() OVER (
            PARTITION BY member, kind, place <= shared ORDER BY median_ns DESC NULLS LAST, op_name, module
        )
    END AS op_key
FROM ranked;
