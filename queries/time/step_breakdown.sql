-- Question: Where did the step go?
-- Row: One device in one step. The four parts add up to wall_ns exactly.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   device: The device.
--   wall_ns: The step's length.
--   compute_ns: Time in which at least one compute op ran; NULL for a GPU whose kernels were not
--     recorded, or not on the step's clock.
--   copy_ns: Time in copies that compute did not hide.
--   transfer_ns: Time in transfers and collectives that neither compute nor copies hid.
--   idle_ns: The rest, which includes tf.data's work and the wait for it. Where compute_ns is NULL, it also
--     includes the unknown kernel time.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
--   lost_ns: The part of idle_ns that the profiler lost, in which the device may have been busy.
-- Uses: _device_steps
CREATE OR REPLACE VIEW step_breakdown AS
SELECT run, step, trace_id, device, wall_ns, busy_ns AS compute_ns, copy_ns, transfer_ns, idle_ns, occurrence, lost_ns
FROM _device_steps
WHERE _is_chosen(step)
ORDER BY run, occurrence, step, trace_id, device;
