-- Question: How long is a step?
-- Row: One step of one trace. A profile without step markers is one row with a NULL step.
-- Profiles: Steps are in order of time, since their numbers may come round again.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   wall_ns: From the first op's start to the last one's end. In a profile, from the step's marker to
--     the end of the work that it dispatched, less any time spent behind earlier steps' work.
--   compute_ns: Time in compute ops, summed over threads and devices.
--   parallelism: compute_ns over wall_ns.
--   kernel_ns: The part of compute_ns on GPUs and TPUs; NULL if the trace has no kernels.
--   launch_ns: Host time spent launching GPU ops.
--   op_count: Compute ops and kernels that ran.
--   peak_bytes: The highest peak_bytes of any one allocator in peak_memory.
--   wall_vs_median: wall_ns over the median of the run's steps of that kind.
--   start_ns: When the step began.
--   host: A profile's host, or its process if the host has several. Each has a row for the step. NULL
--     for step statistics.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
--   capture: A profile's folder under plugins/profile, or empty if it has none; NULL for step
--     statistics.
--   period_ns: From its start to the next step's, so with the time between them. NULL for the last, and
--     in step statistics unless the next step was traced too.
--   step_kind: Its marker's name, such as train or eval; NULL if it has none. A run's medians, findings
--     and gate use the kind with the most time.
--   flops: What the model needs for the step, over the trace's devices, without recomputed_flops. It has
--     only the FLOPs that `op_costs` knows, and is NULL if there are none.
--   recomputed_flops: What jax.checkpoint computed again.
--   mfu: flops over what those devices could do in period_ns, or else in wall_ns, in the types that they
--     multiply in. NULL without peaks, above 1, or if ops with unknown FLOPs take over 5% of that time.
-- Uses: _memory_replay, _step_figures
CREATE OR REPLACE VIEW step_summary AS
WITH peaks AS (
    SELECT step, occurrence, trace_id, _bigint(greatest(max(live_bytes), 0)) AS peak_bytes
    FROM _memory_replay
    GROUP BY ALL
)

SELECT
    run, s.step, s.trace_id, wall_ns, compute_ns, parallelism, kernel_ns, launch_ns, op_count, peak_bytes, wall_vs_median,
    start_ns, host, s.occurrence, capture, period_ns, step_kind, flops, recomputed_flops, mfu
FROM _step_figures AS s
LEFT JOIN peaks
    ON peaks.trace_id = s.trace_id AND peaks.step IS NOT DISTINCT FROM s.step AND peaks.occurrence = s.occurrence
ORDER BY run, capture, CASE WHEN host IS NULL THEN s.step END, start_ns, s.step, s.trace_id;
