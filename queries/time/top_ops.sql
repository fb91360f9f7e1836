-- Question: Which ops cost most?
-- Row: One op on one device, costliest first. An op that encloses others has only its own time.
-- Columns:
--   run: The run.
--   device: The device.
--   op_name: The op.
--   op_type: Its type.
--   median_ns: Its time in a step, as the median over the steps in which it ran. Time outside any
--     step counts only if it ran in none.
--   p95_ns: The 95th percentile of the same.
--   share: Its part of all these ops' time in the run, over all devices.
--   total_ns: Its time in the whole run.
--   calls: How often it ran; for a GPU op, how many kernels.
--   steps: In how many steps it ran.
--   module: The XLA module that it belongs to, if any.
--   program_id: Which compilation of that module.
--   role: compute, collective, input, or copy for a TPU's wait for host memory.
-- Uses: _op_times
CREATE OR REPLACE VIEW top_ops AS
SELECT
    run,
    device,
    op_name,
    op_type,
    _bigint(round(coalesce(max(quantiles[1]), quantile_cont(outside_ns, 0.5)))) AS median_ns,
    _bigint(round(coalesce(max(quantiles[2]), quantile_cont(outside_ns, 0.95)))) AS p95_ns,
    sum(t.total_ns) / nullif(sum(sum(t.total_ns)) OVER (PARTITION BY run), 0) AS share,
    _bigint(sum(t.total_ns)) AS total_ns,
    _bigint(sum(calls)) AS calls,
    sum(steps)::BIGINT AS steps,
    module,
    program_id,
    role
FROM _op_times AS t
GROUP BY run, device, op_name, op_type, module, program_id, role
ORDER BY run, total_ns DESC, device, op_name, op_type, module, program_id, role;
