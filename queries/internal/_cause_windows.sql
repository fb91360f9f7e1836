-- Each step, and the time from its end to the next one's start, with the device that it waits for.
-- Uses: _device_steps, _problems
CREATE OR REPLACE VIEW _cause_windows AS
WITH chosen AS (
    SELECT * FROM _device_steps
    WHERE wall_ns IS NOT NULL
    QUALIFY row_number() OVER (
        PARTITION BY trace_id, step, occurrence ORDER BY is_accelerator DESC, compute_ns DESC NULLS LAST, device
    ) = 1
),

doubts AS (
    SELECT
        trace_id,
        bool_or(problem = 'outdated') AS is_outdated,
        bool_or(problem = 'profiler_warning' OR (problem = 'lost_time' AND lost_ns IS NULL)) AS lost_events
    FROM _problems
    GROUP BY ALL
),

windows AS (
    SELECT *, false AS is_between, coalesce(window_start_ns, 0) AS start_ns, wall_ns AS length_ns FROM chosen
    UNION ALL BY NAME
    SELECT *, true AS is_between, window_end_ns AS start_ns, period_ns - wall_ns AS length_ns FROM chosen
)

SELECT
    run, step, occurrence, trace_id, device, is_accelerator, is_between, start_ns, length_ns,
    -- Where some of its work may be missing, nobody can say that the device waited.
    coalesce(
        has_untimed_work OR is_outdated OR (is_accelerator AND lost_events)
            OR (launch_ns IS NOT NULL AND compute_ns IS NULL),
        false
    ) AS is_in_doubt
FROM windows
LEFT JOIN doubts USING (trace_id)
WHERE length_ns > 0;
