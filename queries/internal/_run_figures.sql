-- `runs` without the labels, which may change while its traces stay the same.
-- Uses: _recorded, step_summary
CREATE OR REPLACE VIEW _run_figures AS
WITH times AS (
    SELECT run, min(start_ns) AS start_ns, max(end_ns) AS end_ns FROM _recorded GROUP BY run
),

figures AS (
    SELECT
        run,
        _step_count(step, occurrence, capture, trace_id) AS step_count,
        _bigint(median(wall_ns) FILTER (step IS NOT NULL)) AS median_step_ns,
        _bigint(avg(wall_ns) FILTER (step IS NOT NULL)) AS mean_step_ns,
        max(peak_bytes) AS peak_bytes
    FROM step_summary
    GROUP BY run
)

SELECT * FROM times LEFT JOIN figures USING (run);
