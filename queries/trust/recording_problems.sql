-- Question: Can this recording be trusted?
-- Row: One reason to distrust a trace.
-- Columns:
--   run: The run.
--   trace_id: The trace.
--   problem: profiler_error, profiler_warning, no_kernels, lost_time, impossible_time, no_steps,
--     unclaimed_ops, unfinished_steps, eager_ops, unreadable_program, invalid_text, uncertain_merge,
--     cut_short, dropped_ops, unread_device, missing_ops, unsure_calls or unknown_flops.
--   message: What is wrong, for people.
--   device: For lost_time and unread_device, the device.
--   start_ns: When that time began, if that is known.
--   lost_ns: How long it was.
-- Uses: _new_names, trace_problems
CREATE OR REPLACE VIEW recording_problems AS
SELECT run, trace_id, problem, message, _renamed(device, new_host, old_length) AS device, start_ns, lost_ns
FROM trace_problems
LEFT JOIN _new_names USING (trace_id)
WHERE step IS NULL OR _is_chosen(step)
ORDER BY run, problem, message, trace_id;
