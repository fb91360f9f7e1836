-- Question: How does memory use move within a step?
-- Row: One moment at which an allocator's use changed. Memory from before the step, such as
--   weights, is not included.
-- Profiles: Answered from allocator events, where the profile has them.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   task: The process: localhost, a task such as worker:1, or a profile's host.
--   allocator: The allocator. Devices of one task may share it.
--   time_ns: When.
--   change_bytes: The net change at that moment.
--   live_bytes: Bytes allocated since the step began and not yet freed.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
-- Shown: run, time_ns, task, allocator
-- Uses: _memory_replay
CREATE OR REPLACE VIEW memory_timeline AS
SELECT
    run, step, trace_id, task, allocator, time_ns, _bigint(net_bytes) AS change_bytes,
    _bigint(live_bytes) AS live_bytes, occurrence
FROM _memory_replay;
