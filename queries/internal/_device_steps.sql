-- Each device's totals in each step, with the step's length and the window to judge the device in.
-- Work outside any step has a row only if its profile has no steps at all.
-- Uses: _step_markers, _step_windows, _work
CREATE OR REPLACE VIEW _device_steps AS
WITH totals AS (
    SELECT
        run,
        step,
        occurrence,
        trace_id,
        device,
        min(start_ns) AS first_ns,
        max(start_ns + duration_ns) AS last_ns,
        sum(calls) FILTER (role = 'compute') AS op_count,
        sum(duration_ns) FILTER (role = 'compute') AS compute_ns,
        sum(duration_ns) FILTER (role = 'launch') AS launch_ns,
        bool_or(role = 'compute' AND start_ns + duration_ns IS NULL) AS has_untimed_work
    FROM _work
    GROUP BY ALL
),

marked AS (
    SELECT *, _is_accelerator(device) AS is_accelerator
    FROM totals
    FULL JOIN _step_markers USING (run, step, occurrence, trace_id, device)
    QUALIFY step IS NOT NULL OR count(step) OVER (PARTITION BY run, trace_id) = 0
),

timed AS (
    SELECT
        m.*,
        period_ns,
        CASE WHEN w.trace_id IS NOT NULL THEN w.wall_ns ELSE coalesce(
            max(span_ns) FILTER (on_device) OVER same_step,
            -- Kernels may outlast the host's marker.
            CASE WHEN count(span_ns) OVER same_step > 0 THEN greatest(
                max(span_ns) OVER same_step, max(last_ns - first_ns) FILTER (is_accelerator) OVER same_step
            ) END,
            max(last_ns) OVER same_step - min(first_ns) OVER same_step
        ) END AS wall_ns,
        CASE WHEN w.trace_id IS NOT NULL THEN w.start_ns ELSE coalesce(
            arg_max(m.start_ns, span_ns) FILTER (on_device) OVER same_step,
            min(m.start_ns) OVER same_step,
            min(first_ns) OVER same_step
        ) END AS step_start_ns,
        -- If one device gave the step its length, another may have run it at a different time.
        w.trace_id IS NULL OR bool_or(on_device) OVER same_step AS may_differ
    FROM marked AS m
    LEFT JOIN _step_windows AS w USING (step, occurrence, trace_id)
    WINDOW same_step AS (PARTITION BY run, m.step, m.occurrence, m.trace_id)
)

SELECT
    run, step, occurrence, trace_id, device, is_accelerator, op_count, compute_ns, launch_ns, wall_ns, period_ns,
    step_start_ns, has_untimed_work,
    CASE
        WHEN may_differ AND start_ns - step_start_ns NOT BETWEEN 0 AND wall_ns - span_ns THEN start_ns
        ELSE greatest(step_start_ns, CASE WHEN is_accelerator THEN last_ns - wall_ns END)
    END AS window_start_ns,
    CASE WHEN wall_ns IS NOT NULL THEN least(window_start_ns::HUGEINT + wall_ns, _max_bigint())::BIGINT END
        AS window_end_ns
FROM timed;
