-- step_summary without memory, whose replay takes longer than all the rest.
-- Uses: _hosts, _step_flops, _steps
CREATE OR REPLACE VIEW _step_figures AS
SELECT
    run,
    steps.step,
    steps.trace_id,
    wall_ns,
    compute_ns,
    compute_ns / nullif(wall_ns, 0) AS parallelism,
    kernel_ns,
    launch_ns,
    op_count,
    wall_ns / nullif(median(wall_ns) OVER (PARTITION BY run, step_kind), 0) AS wall_vs_median,
    start_ns,
    host,
    steps.occurrence,
    capture,
    CASE
        WHEN host IS NOT NULL THEN steps.period_ns
        WHEN lead(steps.step) OVER in_time - 1::HUGEINT = steps.step THEN lead(start_ns) OVER in_time - start_ns
    END AS period_ns,
    step_kind,
    flops,
    recomputed_flops,
    CASE
        WHEN greatest(20 * uncounted_ns::DOUBLE, at_peak_ns) <= coalesce(steps.period_ns, wall_ns)
            THEN at_peak_ns / nullif(coalesce(steps.period_ns, wall_ns), 0)
    END AS mfu
FROM _steps AS steps
LEFT JOIN _hosts USING (trace_id)
LEFT JOIN _step_flops AS f
    ON f.trace_id = steps.trace_id AND f.step IS NOT DISTINCT FROM steps.step AND f.occurrence = steps.occurrence
WINDOW in_time AS (PARTITION BY run, host ORDER BY start_ns, steps.step, steps.trace_id)
QUALIFY _is_chosen(steps.step);
