-- Question: What is a device waiting for?
-- Row: One hole between a device's compute ops in a step, longest first.
-- Profiles: The holes before a step's first op and after its last count too. Time between steps is in
--   step_summary.period_ns.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   device: The device.
--   start_ns: When the device fell idle.
--   gap_ns: How long it stayed idle.
--   op_before: The op that ended last before the gap; NULL at a step's start.
--   op_after: The op that ended it; NULL at a step's end.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
-- Uses: _device_steps, _hosts, _work, recording_problems
CREATE OR REPLACE VIEW idle_gaps AS
WITH pieces AS (
    SELECT run, step, occurrence, trace_id, device, op_name, start_ns, start_ns + duration_ns AS end_ns, source_row
    FROM _work
    WHERE role = 'compute' AND start_ns + duration_ns IS NOT NULL
    UNION ALL BY NAME
    -- A step's edges, as ops of no length.
    SELECT run, step, occurrence, trace_id, device, at_ns AS start_ns, at_ns AS end_ns
    FROM _device_steps AS s, unnest([s.start_ns, s.end_ns]) AS edges(at_ns)
    WHERE step IS NOT NULL AND op_count > 0 AND at_ns IS NOT NULL AND _is_chosen(step)
        AND trace_id IN (SELECT trace_id FROM _hosts)
),

reached AS (
    SELECT
        *,
        max(end_ns) OVER (
            PARTITION BY run, step, occurrence, trace_id, device
            ORDER BY start_ns, source_row
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS reach_ns
    FROM pieces
),

-- Among the ops that push the reach further, the one before is the one that set it.
advancing AS (
    SELECT
        *,
        lag(op_name) OVER (PARTITION BY run, step, occurrence, trace_id, device ORDER BY start_ns, source_row)
            AS op_before
    FROM reached
    WHERE reach_ns IS NULL OR end_ns > reach_ns
)

SELECT
    run, step, a.trace_id, a.device, reach_ns AS start_ns, a.start_ns - reach_ns AS gap_ns, op_before,
    op_name AS op_after, occurrence
FROM advancing AS a
ANTI JOIN (FROM recording_problems WHERE lost_ns > 0) AS l
    ON l.trace_id = a.trace_id AND l.device = a.device
        AND l.start_ns < a.start_ns AND l.start_ns + l.lost_ns > reach_ns
WHERE a.start_ns > reach_ns
ORDER BY run, gap_ns DESC, reach_ns;
