-- Question: Which ops cost most?
-- Row: One op on one device, costliest first. An op that encloses others has only its own time.
-- Columns:
--   run: The run.
--   device: The device.
--   op_name: The op.
--   op_type: Its type.
--   median_ns: Its time in a step, as the median over the steps in which it ran. Steps of a
--     minor step_kind count only if it ran in no other, and time outside steps if it ran in none.
--   p95_ns: The 95th percentile of the same.
--   share: Its part of all these ops' time in the run, over all devices.
--   total_ns: Its time in the whole run.
--   calls: How often it ran; for a GPU op, how many kernels.
--   steps: In how many steps it ran.
--   module: The XLA module that it belongs to, if any.
--   program_id: Which compilation of that module.
--   role: compute, collective, input, wait, or copy for a TPU's wait for one.
--   phase: As in `ops`.
-- Uses: _op_kinds, _places, _side_steps, op_runs
CREATE OR REPLACE VIEW top_ops AS
WITH places AS MATERIALIZED (
    FROM _places
),

kinds AS MATERIALIZED (
    SELECT
        op_id, calls, device, op_name, op_type, module, program_id, role, phase,
        hash(device, op_name, op_type, module, program_id, role) AS name_key
    FROM _op_kinds
    WHERE is_ranked
),

summed AS (
    SELECT
        place, name_key, step IS NULL AS is_outside, is_side IS NOT NULL AS is_aside,
        sum(calls) AS calls, sum(duration_ns) AS total_ns,
        count(later_ns) AS steps, quantile_cont(duration_ns::DOUBLE + later_ns, [0.5, 0.95]) AS quantiles
    FROM op_runs
    JOIN kinds USING (op_id)
    JOIN places USING (trace_id)
    LEFT JOIN _side_steps USING (trace_id, step, occurrence)
    GROUP BY ALL
),

rated AS (
    SELECT
        place, name_key, sum(calls) AS calls, sum(total_ns) AS total_ns,
        arg_min(quantiles, (is_outside, is_aside)) AS quantiles,
        coalesce(sum(steps) FILTER (NOT is_outside), 0)::BIGINT AS steps
    FROM summed
    GROUP BY ALL
)

SELECT
    run,
    _renamed(k.device, new_host, old_length) AS device,
    op_name,
    op_type,
    _bigint(round(quantiles[1])) AS median_ns,
    _bigint(round(quantiles[2])) AS p95_ns,
    r.total_ns / nullif(sum(r.total_ns) OVER (PARTITION BY run), 0) AS share,
    _bigint(r.total_ns) AS total_ns,
    _bigint(calls) AS calls,
    steps,
    module,
    program_id,
    role,
    phase
FROM rated AS r
JOIN (SELECT DISTINCT * EXCLUDE (trace_id) FROM places) USING (place)
JOIN (SELECT * EXCLUDE (op_id, calls, phase), min(phase) AS phase FROM kinds GROUP BY ALL) AS k USING (name_key)
ORDER BY run, total_ns DESC, device, op_name, op_type, module, program_id, role;
