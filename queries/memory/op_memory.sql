-- Question: Who allocates?
-- Row: One op that used memory in one step, largest first.
-- Profiles: Only total_bytes is known, from allocator events where the profile has them.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   device: The device.
--   op_name: The op.
--   op_type: Its type.
--   total_bytes: All that it allocated, scratch included. A sum of these is not a peak.
--   op_peak_bytes: The most that one execution of it held at once.
--   live_bytes: What its executions still held on finishing, usually their outputs.
--   temporary_bytes: Scratch; already part of total_bytes.
--   persistent_bytes: What it keeps between executions.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
-- Shown: run, total_bytes DESC, step, op_name
-- Uses: _op_memory
CREATE OR REPLACE VIEW op_memory AS
SELECT run, step, trace_id, device, op_name, op_type, _bigint(COLUMNS('.*_bytes$')) AS "\0", occurrence
FROM _op_memory AS m
ORDER BY run, step, m.total_bytes DESC NULLS LAST, op_name;
