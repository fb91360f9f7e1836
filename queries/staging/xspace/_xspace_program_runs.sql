-- An execution lasts as long as its own event on a TPU, or as a tf.function's call on the host. Elsewhere it lasts
-- from its first op to its last.
-- Feeds: _program_runs
-- Uses: _events, _op_events
CREATE OR REPLACE VIEW _xspace_program_runs AS
WITH op_events AS NOT MATERIALIZED (
    SELECT
        run, trace_id, device, event_id, execution_id, module, program_id, start_ns, role, enclosing_op_id, is_outdated,
        duration_ns + coalesce(awaited_ns, 0) AS duration_ns
    FROM _op_events
    WHERE role <> 'launch'
),

own_events AS MATERIALIZED (
    SELECT
        run,
        trace_id,
        execution_id,
        device,
        CASE WHEN on_device THEN regexp_replace(name, '\(\d+\)$', '') ELSE name END AS module,
        CASE WHEN on_device THEN _unsigned(regexp_extract(name, '\((\d+)\)$', 1)) END AS program_id,
        start_ns,
        duration_ns
    FROM _events
    ANTI JOIN op_events USING (trace_id, event_id)
    WHERE event_id = execution_id
),

of_ops AS (
    SELECT
        run, trace_id, execution_id, device, min(module) AS module, min(program_id) AS program_id,
        min(o.start_ns) AS start_ns, max(o.start_ns + duration_ns) - min(o.start_ns) AS duration_ns
    FROM op_events AS o
    ANTI JOIN own_events USING (trace_id, execution_id, device)
    WHERE execution_id IS NOT NULL
    GROUP BY ALL
)

SELECT run, trace_id, device, module, program_id, true AS is_single, start_ns, duration_ns::HUGEINT AS duration_ns
FROM own_events

UNION ALL BY NAME

SELECT
    o.run, o.device, coalesce(e.module, o.module) AS module, CASE WHEN e.run IS NULL THEN o.program_id END AS program_id,
    true AS is_single, trace_id, o.start_ns, o.duration_ns
FROM of_ops AS o
LEFT JOIN own_events AS e USING (trace_id, execution_id)

UNION ALL BY NAME

SELECT run, device, module, program_id, false AS is_single, sum(duration_ns) AS duration_ns
FROM op_events
WHERE execution_id IS NULL AND enclosing_op_id IS NULL AND NOT is_outdated
    AND (module IS NOT NULL OR program_id IS NOT NULL)
GROUP BY ALL;
