-- Question: Where does a profile's time go, counting nested events once?
-- Row: One event of a profile, op or not. Lines may repeat each other's time, so sum within one
--   line.
-- Note: Step statistics have no nested events, and give no rows here.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   device: The device.
--   line: The thread, stream or derived line.
--   name: The event's name.
--   event_id: Joins to xplane_events.
--   depth: How many events of its line enclose it; NULL for an event without duration.
--   start_ns: When it began.
--   duration_ps: How long it lasted.
--   self_ps: The part of that in which no later event of its line was running. These never add up to
--     more than the line's span.
--   self_ns: The same, rounded to nanoseconds.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
-- Shown: run, self_ps DESC, event_id
-- Uses: _spans
CREATE OR REPLACE VIEW event_self_times AS
SELECT
    run, step, trace_id, device, line, name, event_id, depth, start_ns, duration_ps, self_ps,
    round(self_ps / 1000)::BIGINT AS self_ns, occurrence
FROM _spans;
