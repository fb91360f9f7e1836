-- Question: What happens between the steps?
-- Row: One cause of time from the end of a step to the start of the next, such as fetching a batch outside
--   the marker. A step's rows add up to its period_ns less its wall_ns. Also listed are the loop's Python
--   functions after the last step, and compiling and input before the first.
-- Note: Step statistics hold nothing from between steps, and give no rows here.
-- Columns:
--   run: The run.
--   step: The step before; NULL if there is none.
--   trace_id: The message that the step came from.
--   cause: As in step_causes. It is compute where the device ran work from outside the markers.
--   duration_ns: Its time.
--   share: Its part of the time between the two steps.
--   detail: The costliest op, stage, program or Python function within that cause.
--   detail_ns: The part of duration_ns that is due to it.
--   device: The device that the step before waited for.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
-- Uses: _causes
CREATE OR REPLACE VIEW between_steps AS
SELECT * EXCLUDE (is_between, start_ns, run_share) FROM _causes
WHERE is_between
ORDER BY run, occurrence, step, start_ns, trace_id, duration_ns DESC, cause;
