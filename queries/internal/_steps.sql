-- Each step of each trace, over all its devices.
-- Uses: _all_device_steps
CREATE OR REPLACE VIEW _steps AS
SELECT
    run,
    step,
    occurrence,
    trace_id,
    any_value(step_kind) AS step_kind,
    max(wall_ns) AS wall_ns,
    max(period_ns) AS period_ns,
    _total(compute_ns) AS compute_ns,
    _total(CASE WHEN is_accelerator THEN compute_ns END) AS kernel_ns,
    _total(launch_ns) AS launch_ns,
    _total(coalesce(op_count, 0)) AS op_count,
    min(step_start_ns) AS start_ns
FROM _all_device_steps
GROUP BY ALL;
