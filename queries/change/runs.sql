-- Question: Which runs are there, and how fast was each?
-- Row: One run, in order of time.
-- Profiles: Without step markers there are no steps, and `programs` has the time of an execution.
-- Columns:
--   run: The run.
--   started_at: When its first trace was recorded, in UTC; NULL if no trace says.
--   labels: Its labels, as in labels['commit'].
--   steps: How many steps were traced, of the step_kind with the most time.
--   median_step_ns: The median of their wall_ns in step_summary.
--   mean_step_ns: The mean, which also shows stalls.
--   peak_bytes: The highest peak_bytes in step_summary.
--   last_recorded_at: When its newest trace was recorded, which `drop --older-than` goes by.
--   flops_per_step: The median of flops in step_summary, summed over hosts.
--   mfu: The median of mfu there.
-- Uses: _origins, _side_steps, step_summary
CREATE OR REPLACE VIEW runs AS
WITH labelled AS (
    SELECT run, map(list(key ORDER BY key), list(value ORDER BY key)) AS pairs FROM _labels GROUP BY run
),

times AS (
    SELECT run, min(began_ns) AS start_ns, max(ended_ns) AS end_ns FROM _origins GROUP BY run
),

figures AS (
    SELECT
        run,
        _step_count(main_step, occurrence, capture, trace_id) AS step_count,
        _bigint(median(wall_ns) FILTER (main_step IS NOT NULL)) AS median_step_ns,
        _bigint(avg(wall_ns) FILTER (main_step IS NOT NULL)) AS mean_step_ns,
        max(peak_bytes) AS peak_bytes,
        _bigint(quantile_disc(of_all_hosts, 0.5) FILTER (main_step IS NOT NULL)) AS flops_per_step,
        median(mfu) FILTER (main_step IS NOT NULL) AS mfu
    FROM (
        SELECT
            *, CASE WHEN is_side IS NULL THEN step END AS main_step,
            sum(flops) OVER (PARTITION BY run, capture, step, occurrence) AS of_all_hosts
        FROM step_summary
        LEFT JOIN _side_steps USING (trace_id, step, occurrence)
    )
    GROUP BY run
)

SELECT
    run,
    make_timestamp(start_ns // 1000) AS started_at,
    coalesce(pairs, MAP {}) AS labels,
    coalesce(step_count, 0) AS steps,
    median_step_ns,
    mean_step_ns,
    peak_bytes,
    make_timestamp(end_ns // 1000) AS last_recorded_at,
    flops_per_step,
    mfu
FROM times
LEFT JOIN figures USING (run)
LEFT JOIN labelled USING (run)
ORDER BY started_at NULLS LAST, run;
