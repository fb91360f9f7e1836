-- The kinds of step that the run's figures leave out.
SELECT
    (SELECT max(step_kind) FROM _main_steps WHERE run = getvariable('run')) AS main_kind,
    list(DISTINCT step_kind ORDER BY step_kind) AS kinds,
    _step_count(step, occurrence, capture, trace_id) AS steps
FROM _step_figures
SEMI JOIN _side_steps USING (trace_id, step, occurrence)
WHERE run = getvariable('run')
HAVING steps > 0;
