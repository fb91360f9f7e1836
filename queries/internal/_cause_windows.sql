-- Each step, and the stretches around the steps, with the device that they wait for.
-- Uses: _device_steps, _host_spans, _hosts, _problems
CREATE OR REPLACE VIEW _cause_windows AS
WITH chosen AS MATERIALIZED (
    SELECT *, bool_or(is_accelerator) OVER (PARTITION BY trace_id) AS has_accelerator FROM _device_steps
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

-- Before the first step only compiling and input count, since the rest is mostly setting up. After the last, so do the
-- loop's Python functions, other than the one that stops the profiler.
host_extents AS (
    SELECT
        trace_id,
        min(start_ns) FILTER (cause <> 'host') AS first_ns,
        min(start_ns) FILTER (step IS NOT NULL) AS first_in_step_ns,
        max(start_ns + duration_ns) FILTER (cause <> 'host') AS last_wait_ns,
        max(start_ns + duration_ns)
            FILTER (contains(name, '.py:') AND NOT regexp_matches(name, '\((profiler|contextlib)\.py:')) AS last_call_ns
    FROM _host_spans
    GROUP BY ALL
),

windows AS (
    SELECT *, false AS is_between, coalesce(window_start_ns, 0) AS start_ns, wall_ns AS length_ns FROM chosen
    UNION ALL BY NAME
    SELECT *, true AS is_between, window_end_ns AS start_ns, period_ns - wall_ns AS length_ns FROM chosen
    UNION ALL BY NAME
    SELECT
        c.* REPLACE (NULL AS step, 1 AS occurrence), true AS is_between, first_ns AS start_ns,
        _bigint(window_start_ns::HUGEINT - first_ns) AS length_ns
    FROM chosen AS c
    JOIN host_extents USING (trace_id)
    WHERE (window_start_ns > first_in_step_ns) IS NOT true
    QUALIFY row_number() OVER (PARTITION BY trace_id ORDER BY window_start_ns, c.step, c.occurrence) = 1
    UNION ALL BY NAME
    SELECT
        c.*, true AS is_between, window_end_ns AS start_ns,
        _bigint(greatest(last_wait_ns, CASE WHEN step IS NOT NULL THEN last_call_ns END)::HUGEINT - window_end_ns)
            AS length_ns
    FROM chosen AS c
    JOIN host_extents USING (trace_id)
    QUALIFY row_number() OVER (PARTITION BY trace_id ORDER BY window_end_ns DESC, step, occurrence) = 1
        AND period_ns IS NULL
),

-- A host without steps beside hosts with them only coordinates, and its time is not the run's.
judged AS (
    SELECT trace_id, has_steps OR NOT bool_or(has_steps) OVER (PARTITION BY run, capture) AS is_judged
    FROM (SELECT run, trace_id, count(step) > 0 AS has_steps FROM chosen GROUP BY ALL)
    LEFT JOIN _hosts USING (trace_id)
)

SELECT
    run, step, occurrence, trace_id, device, is_accelerator, is_between, start_ns, length_ns, is_judged,
    -- Where some of its work may be missing, nobody can say that the device waited. A GPU may have lost whole steps.
    coalesce(
        has_untimed_work OR is_outdated OR (has_accelerator AND lost_events)
            OR (launch_ns IS NOT NULL AND compute_ns IS NULL),
        false
    ) AS is_in_doubt
FROM windows
JOIN judged USING (trace_id)
LEFT JOIN doubts USING (trace_id)
WHERE length_ns > 0;
