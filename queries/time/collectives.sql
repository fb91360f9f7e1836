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

halves AS (
    SELECT
        w.*,
        concat_ws(' ', opcode, op_type, w.op_name, kernel_name) AS names,
        regexp_matches(coalesce(opcode, op_type), '-done$') AS is_done,
        regexp_replace(coalesce(begun_by, w.op_name), '-(start|done)', '') AS pair
    FROM work AS w
    LEFT JOIN _op_facts AS f
        ON f.trace_id = w.trace_id AND f.op_name = w.op_name AND f.program_id IS NOT DISTINCT FROM w.program_id
    WHERE cause = 'collective'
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

busy AS MATERIALIZED (
    SELECT *, sum(to_ns - from_ns) OVER (PARTITION BY trace_id, device ORDER BY from_ns) AS busy_ns FROM advances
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
    CASE WHEN start_ns IS NOT NULL THEN _bigint(
        duration_ns - coalesce(b.busy_ns - greatest(0, b.to_ns::HUGEINT - start_ns - duration_ns), 0)
            + coalesce(a.busy_ns - greatest(0, a.to_ns::HUGEINT - start_ns), 0)
    ) END AS exposed_ns,
    start_ns,
    occurrence,
    module,
    program_id
FROM executions AS e
ASOF LEFT JOIN busy AS a ON a.trace_id = e.trace_id AND a.device = e.device AND e.start_ns >= a.from_ns
ASOF LEFT JOIN busy AS b ON b.trace_id = e.trace_id AND b.device = e.device AND e.start_ns + e.duration_ns >= b.from_ns
ORDER BY run, exposed_ns DESC, start_ns, e.device, op_name;
