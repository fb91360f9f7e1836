-- Each op's time in the steps and, apart, outside them in each trace.
-- Uses: _ranked_work
CREATE OR REPLACE VIEW _op_times AS
-- Lists, since a row for each op in each step would repeat its names many millions of times.
WITH listed AS (
    SELECT
        * EXCLUDE (sorted_keys),
        hash(run, device, op_name, op_type, module, program_id, role, outside) AS list_id,
        CASE WHEN outside IS NULL THEN _different(sorted_keys) ELSE 0 END AS steps
    FROM (
        SELECT
            run, device, op_name, op_type, module, program_id, role,
            CASE WHEN step IS NULL THEN trace_id END AS outside,
            sum(calls) AS calls,
            sum(duration_ns) AS total_ns,
            list(hash(step, occurrence, trace_id)) AS step_keys,
            list_sort(step_keys) AS sorted_keys,
            list(duration_ns) AS durations
        FROM _ranked_work
        GROUP BY ALL
    )
),

-- Only an op that ran several times in a step needs sums, and keeps its lists for them.
rated AS MATERIALIZED (
    SELECT
        * EXCLUDE (step_keys, durations),
        CASE WHEN steps = len(durations) THEN list_aggregate(durations::DOUBLE[], 'quantile_cont', [0.5, 0.95]) END
            AS quantiles,
        CASE WHEN outside IS NULL AND steps < len(durations) THEN {'keys': step_keys, 'durations': durations} END
            AS calls_to_sum
    FROM listed
),

repeated AS (
    SELECT list_id, quantile_cont(step_ns::DOUBLE, [0.5, 0.95]) AS quantiles
    FROM (
        SELECT list_id, sum(duration_ns) AS step_ns
        FROM (
            SELECT list_id, unnest(calls_to_sum.keys) AS step_key, unnest(calls_to_sum.durations) AS duration_ns
            FROM rated
        )
        GROUP BY list_id, step_key
    )
    GROUP BY ALL
)

SELECT
    r.* EXCLUDE (list_id, quantiles, outside, calls_to_sum),
    coalesce(r.quantiles, s.quantiles) AS quantiles,
    CASE WHEN outside IS NOT NULL THEN total_ns::DOUBLE END AS outside_ns
FROM rated AS r
LEFT JOIN repeated AS s USING (list_id);
