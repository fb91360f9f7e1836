-- Question: How high does memory go, and how near the limit?
-- Row: One allocator in one step.
-- Profiles: Answered from allocator events, where the profile has them.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   task: The process: localhost, a task such as worker:1, or a profile's host.
--   allocator: The allocator. Devices of one task may share it.
--   peak_bytes: The most that was allocated within the step and live at once, replayed from the
--     records; NULL if there are none.
--   peak_in_use_bytes: The highest level that the allocator itself reported. It includes earlier
--     memory and what a TPU reserves for programs, but
--     step statistics sample it as ops end and so miss scratch. NULL if it keeps no
--     count.
--   earlier_bytes: Memory from before the step, estimated as the commonest difference between that
--     level and the replay.
--   limit_bytes: A GPU's memory_limit, if the run holds its device list; in a profile, the
--     allocator's capacity.
--   limit_share: The greater of the two peaks, over limit_bytes.
--   peak_time_ns: When peak_bytes was first reached.
--   occurrence: 1, unless the profile uses this step number again: then 2 for its second use, and so
--     on.
-- Uses: _allocator_levels, _hardware, _memory_replay
CREATE OR REPLACE VIEW peak_memory AS
WITH merged AS (
    -- Each sample of the level meets the replay's latest value, in one ordering of both.
    SELECT
        *,
        in_use_bytes - last_value(live_bytes IGNORE NULLS) OVER (
            PARTITION BY trace_id, step, occurrence, task, allocator ORDER BY time_ns, in_use_bytes NULLS FIRST
            ROWS UNBOUNDED PRECEDING
        ) AS difference
    FROM (SELECT * FROM _memory_replay UNION ALL BY NAME SELECT * FROM _allocator_levels)
),

peaks AS (
    SELECT
        run,
        step,
        occurrence,
        trace_id,
        task,
        allocator,
        CASE WHEN count(live_bytes) > 0 THEN greatest(max(live_bytes), 0) END AS peak_bytes,
        max(in_use_bytes) AS peak_in_use_bytes,
        mode(difference ORDER BY time_ns) FILTER (difference >= 0) AS earlier_bytes,
        max(capacity_bytes) AS capacity_bytes,
        arg_max(time_ns, _in_order(_bigint(live_bytes), -time_ns)) FILTER (live_bytes > 0) AS peak_time_ns,
        'GPU:' || nullif(regexp_extract(allocator, '^GPU_(\d+)_bfc$', 1), '') AS gpu
    FROM merged
    GROUP BY run, step, occurrence, trace_id, task, allocator
),

limits AS (
    SELECT run, _task(device) AS task, regexp_extract(device, '[^/]*$') AS gpu,
        min(allocator_limit_bytes) AS memory_limit
    FROM _hardware
    WHERE allocator_limit_bytes IS NOT NULL
    GROUP BY ALL
)

SELECT
    run,
    step,
    trace_id,
    task,
    allocator,
    _bigint(peaks.peak_bytes) AS peak_bytes,
    peak_in_use_bytes,
    _bigint(earlier_bytes) AS earlier_bytes,
    coalesce(capacity_bytes, memory_limit) AS limit_bytes,
    greatest(peaks.peak_bytes, peak_in_use_bytes) / nullif(limit_bytes, 0) AS limit_share,
    CASE WHEN peaks.peak_bytes <= _max_bigint() THEN peak_time_ns END AS peak_time_ns,
    occurrence
FROM peaks
LEFT JOIN limits USING (run, task, gpu)
ORDER BY run, occurrence, step, trace_id, task, allocator;
