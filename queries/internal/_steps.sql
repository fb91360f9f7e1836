-- Each step of each trace, over all its devices.
-- Uses: _device_steps
CREATE OR REPLACE VIEW _steps AS
SELECT
    run,
    step,
    occurrence,
    trace_id,
    max(wall_ns) AS wall_ns,
    max(period_ns) AS period_ns,
    _bigint(sum(compute_ns)) AS compute_ns,
    _bigint(sum(compute_ns) FILTER (is_accelerator)) AS kernel_ns,
    _bigint(sum(launch_ns)) AS launch_ns,
    _bigint(coalesce(sum(op_count), 0)) AS op_count,
    min(step_start_ns) AS start_ns
FROM _device_steps
GROUP BY ALL;
