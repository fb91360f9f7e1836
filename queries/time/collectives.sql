-- Question: How much is communication, and is it hidden?
-- Row: One execution of a collective on one device, most exposed first. A -start op and its -done are one.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   device: The device.
--   op_name: The op, or its -start.
--   kind: all-reduce, all-gather, reduce-scatter, all-to-all, permute, broadcast or send-recv; NULL if its
--     names do not tell.
--   duration_ns: From its start to its end, which includes waiting for the other devices.
--   exposed_ns: The part of that in which its device did not compute. Collectives that overlap share such
--     time, and step_causes counts it once.
--   start_ns: When it began.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
--   module: The XLA module that it belongs to, if any.
--   program_id: Which compilation of that module.
-- Uses: _op_facts, _work
CREATE OR REPLACE VIEW collectives AS
WITH work AS MATERIALIZED (
    SELECT
        run, step, occurrence, trace_id, device, op_name, op_type, kernel_name, module, program_id, start_ns,
        duration_ns, source_row,
        CASE WHEN role = 'compute' THEN coalesce(_waits_for(op_type), role) ELSE role END AS cause
    FROM _work
    WHERE role IN ('compute', 'collective')
),

-- An op may launch several kernels, such as a copy before the exchange. Each execution begins with the same one.
numbered AS (
    SELECT *, count(*) FILTER (opens) OVER same_op AS execution
    FROM (
        SELECT *, kernel_name IS NOT DISTINCT FROM first_value(kernel_name) OVER in_step AS opens
        FROM work
        WHERE cause = 'collective'
        WINDOW in_step AS (PARTITION BY trace_id, step, device, program_id, op_name ORDER BY start_ns, source_row)
    )
    WINDOW same_op AS (PARTITION BY trace_id, step, device, program_id, op_name ORDER BY start_ns, source_row)
),

whole_ops AS (
    SELECT
        run, step, trace_id, device, op_name, module, program_id, execution, min(occurrence) AS occurrence,
        min(op_type) AS op_type, max(kernel_name) AS kernel_name, min(source_row) AS source_row,
        min(n.start_ns) AS start_ns,
        _bigint(coalesce(max(n.start_ns::HUGEINT + n.duration_ns) - min(n.start_ns), sum(n.duration_ns))) AS duration_ns
    FROM numbered AS n
    GROUP BY ALL
),

halves AS (
    SELECT
        w.*,
        concat_ws(' ', opcode, op_type, w.op_name, kernel_name) AS names,
        regexp_matches(coalesce(opcode, op_type), '-done$') AS is_done,
        coalesce(begun_by, (w.op_name).regexp_replace('^(send|recv)-done', '\1').replace('-done', '-start')) AS pair
    FROM whole_ops AS w
    LEFT JOIN _op_facts AS f
        ON f.trace_id = w.trace_id AND f.op_name = w.op_name AND f.program_id IS NOT DISTINCT FROM w.program_id
),

executions AS MATERIALIZED (
    SELECT * REPLACE (
        CASE
            WHEN NOT is_done AND start_ns IS NOT NULL AND lead(is_done) OVER same_pair
                THEN _bigint(lead(start_ns::HUGEINT + duration_ns) OVER same_pair - start_ns)
            ELSE duration_ns
        END AS duration_ns
    )
    FROM halves
    WINDOW same_pair AS (PARTITION BY trace_id, device, program_id, pair ORDER BY start_ns, source_row)
    QUALIFY (is_done AND start_ns IS NOT NULL AND NOT lag(is_done) OVER same_pair) IS NOT true
),

-- Each op's part beyond the earlier ones. These do not overlap, so their running sum is the device's busy time.
advances AS (
    SELECT
        trace_id,
        device,
        start_ns + duration_ns AS to_ns,
        greatest(start_ns, max(start_ns + duration_ns) OVER (
            PARTITION BY trace_id, device ORDER BY start_ns, source_row ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        )) AS from_ns
    FROM work
    SEMI JOIN executions USING (trace_id, device)
    WHERE cause = 'compute' AND start_ns + duration_ns IS NOT NULL
    QUALIFY from_ns < to_ns
),

-- The busy time before each edge of an execution, read off the last advance that began by then.
edges AS (
    SELECT
        trace_id, source_row, sign,
        sum(to_ns - from_ns) OVER so_far - greatest(0, max(to_ns) OVER so_far - at_ns::HUGEINT) AS busy_ns
    FROM (
        SELECT *, from_ns AS at_ns FROM advances
        UNION ALL BY NAME
        SELECT trace_id, device, source_row, unnest([start_ns, start_ns + duration_ns]) AS at_ns, unnest([-1, 1]) AS sign
        FROM executions
        WHERE start_ns + duration_ns IS NOT NULL
    )
    WINDOW so_far AS (PARTITION BY trace_id, device ORDER BY at_ns)
    QUALIFY sign IS NOT NULL
),

hidden AS (
    SELECT trace_id, source_row, sum(sign * coalesce(busy_ns, 0)) AS hidden_ns FROM edges GROUP BY ALL
)

SELECT
    run,
    step,
    e.trace_id,
    e.device,
    op_name,
    CASE regexp_extract(
        regexp_replace(lower(names), '[_-]', '', 'g'),
        'allreducescatter|reducescatter|psumscatter|allreduce|collectivereduce|\bp(sum|max|min)|allgather'
            || '|collectivegather|alltoall|permute|broadcast|bcast|send|recv'
    )
        WHEN '' THEN NULL
        WHEN 'allreducescatter' THEN 'reduce-scatter'
        WHEN 'reducescatter' THEN 'reduce-scatter'
        WHEN 'psumscatter' THEN 'reduce-scatter'
        WHEN 'allgather' THEN 'all-gather'
        WHEN 'collectivegather' THEN 'all-gather'
        WHEN 'alltoall' THEN 'all-to-all'
        WHEN 'permute' THEN 'permute'
        WHEN 'broadcast' THEN 'broadcast'
        WHEN 'bcast' THEN 'broadcast'
        WHEN 'send' THEN 'send-recv'
        WHEN 'recv' THEN 'send-recv'
        ELSE 'all-reduce'
    END AS kind,
    duration_ns,
    _bigint(duration_ns - hidden_ns) AS exposed_ns,
    start_ns,
    occurrence,
    module,
    program_id
FROM executions AS e
LEFT JOIN hidden USING (trace_id, source_row)
ORDER BY run, exposed_ns DESC, start_ns, e.device, op_name;
