-- Question: Which kinds of op cost most?
-- Row: One op type on one device, costliest first.
-- Columns:
--   run: The run.
--   device: The device.
--   op_type: The type; NULL for kernels that name no op.
--   median_ns: Its time in a step, as the median over the steps in which it ran. Steps of a
--     minor step_kind count only if it ran in no other, and time outside steps if it ran in none.
--   p95_ns: The 95th percentile of the same.
--   share: Its part of all these ops' time in the run, over all devices.
--   total_ns: Its time in the whole run.
--   calls: How often it ran; for a GPU op, how many kernels.
--   steps: In how many steps it ran.
--   role: compute, collective, input, wait, or copy for a TPU's wait for one.
-- Uses: _new_names, _op_kinds, _side_steps, op_runs
CREATE OR REPLACE VIEW op_types AS
WITH kinds AS MATERIALIZED (
    SELECT *, hash(device, op_type, role) AS type_key FROM _op_kinds WHERE is_ranked
),

per_step AS (
    SELECT
        * REPLACE (_renamed(device, new_host, old_length) AS device),
        is_side IS NULL OR NOT bool_or(step IS NOT NULL AND is_side IS NULL) OVER (PARTITION BY run, type_key) AS counts
    FROM (
        SELECT run, step, occurrence, trace_id, type_key, sum(calls) AS calls, sum(duration_ns) AS step_ns
        FROM op_runs
        JOIN kinds USING (op_id)
        GROUP BY ALL
    )
    JOIN (SELECT DISTINCT type_key, device, op_type, role FROM kinds) USING (type_key)
    LEFT JOIN _new_names USING (trace_id)
    LEFT JOIN _side_steps USING (trace_id, step, occurrence)
)

SELECT
    run,
    device,
    op_type,
    _bigint(_step_quantile(step, CASE WHEN counts THEN step_ns END, 0.5)) AS median_ns,
    _bigint(_step_quantile(step, CASE WHEN counts THEN step_ns END, 0.95)) AS p95_ns,
    sum(step_ns) / nullif(sum(sum(step_ns)) OVER (PARTITION BY run), 0) AS share,
    _bigint(sum(step_ns)) AS total_ns,
    _bigint(sum(calls)) AS calls,
    count(step) AS steps,
    role
FROM per_step
GROUP BY run, device, op_type, role
ORDER BY run, total_ns DESC, device, op_type, role;
