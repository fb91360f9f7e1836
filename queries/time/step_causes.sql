-- Question: Why did this step take so long?
-- Row: One cause of time in one step, largest first. Each instant has one cause, so a step's rows add up
--   to its wall_ns. A profile without step markers is one step, NULL.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   cause: compute, collective, copy, input, compile, host, or unknown where the profiler lost the time.
--   duration_ns: Its time in the step.
--   share: Its part of the step.
--   detail: The costliest op, stage, program or Python function within that cause.
--   detail_ns: The part of duration_ns that is due to it.
--   device: The device that the step waits for: the accelerator with the most compute, or else the CPU.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
-- Uses: _causes
CREATE OR REPLACE VIEW step_causes AS
SELECT * EXCLUDE (is_between, start_ns, run_share) FROM _causes
WHERE NOT is_between
ORDER BY run, occurrence, step, start_ns, trace_id, duration_ns DESC, cause;
