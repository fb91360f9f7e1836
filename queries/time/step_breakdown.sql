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
-- Uses: _device_steps, _lost_time, _work
CREATE OR REPLACE VIEW step_breakdown AS
WITH windows AS MATERIALIZED (
    SELECT * FROM _device_steps
),

clipped AS (
    SELECT
        o.step,
        o.occurrence,
        o.trace_id,
        o.device,
        CASE role WHEN 'compute' THEN 1 WHEN 'copy' THEN 2 ELSE 3 END AS priority,
        greatest(start_ns, window_start_ns) AS start_ns,
        least(start_ns + duration_ns, window_end_ns) AS end_ns
    FROM _work AS o
    JOIN windows AS w
        ON w.trace_id = o.trace_id AND w.device = o.device AND w.step IS NOT DISTINCT FROM o.step
            AND w.occurrence = o.occurrence
    WHERE role IN ('compute', 'copy', 'transfer', 'collective') AND start_ns + duration_ns IS NOT NULL
),

-- In start order, an interval adds to a union whatever lies beyond the furthest end so far. As in _causes, arg_max
-- is faster than max.
reached AS (
    SELECT
        *,
        arg_max(end_ns, end_ns) FILTER (priority = 1) OVER earlier AS reach_1,
        arg_max(end_ns, end_ns) FILTER (priority <= 2) OVER earlier AS reach_2,
        arg_max(end_ns, end_ns) OVER earlier AS reach_3
    FROM clipped
    WINDOW earlier AS (
        PARTITION BY step, occurrence, trace_id, device ORDER BY start_ns
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

unions AS (
    SELECT
        step,
        occurrence,
        trace_id,
        device,
        sum(CASE WHEN priority = 1 THEN greatest(0, end_ns - greatest(start_ns, reach_1)) END)::BIGINT AS union_1,
        sum(CASE WHEN priority <= 2 THEN greatest(0, end_ns - greatest(start_ns, reach_2)) END)::BIGINT AS union_2,
        sum(greatest(0, end_ns - greatest(start_ns, reach_3)))::BIGINT AS union_3
    FROM reached
    GROUP BY ALL
),

lost AS (
    SELECT
        step, occurrence, trace_id, device,
        sum(least(start_ns + duration_ns, window_end_ns) - greatest(start_ns, window_start_ns)) AS lost_ns
    FROM windows
    JOIN _lost_time USING (trace_id, device)
    WHERE start_ns < window_end_ns AND start_ns + duration_ns > window_start_ns
    GROUP BY ALL
)

SELECT
    run,
    w.step,
    w.trace_id,
    w.device,
    wall_ns,
    -- Launches without kernels, or kernels on another clock, leave it unknown.
    coalesce(union_1, CASE WHEN launch_ns IS NULL AND w.compute_ns IS NULL THEN 0 END) AS compute_ns,
    coalesce(union_2, 0) - coalesce(union_1, 0) AS copy_ns,
    coalesce(union_3, 0) - coalesce(union_2, 0) AS transfer_ns,
    wall_ns - coalesce(union_3, 0) AS idle_ns,
    w.occurrence,
    least(coalesce(l.lost_ns, 0), idle_ns)::BIGINT AS lost_ns
FROM windows AS w
LEFT JOIN unions AS u
    ON u.trace_id = w.trace_id AND u.device = w.device AND u.step IS NOT DISTINCT FROM w.step
        AND u.occurrence = w.occurrence
LEFT JOIN lost AS l
    ON l.trace_id = w.trace_id AND l.device = w.device AND l.step IS NOT DISTINCT FROM w.step
        AND l.occurrence = w.occurrence
ORDER BY run, w.occurrence, w.step, w.trace_id, w.device;
