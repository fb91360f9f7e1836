-- Feeds: _problems
-- Uses: _executions, timelines
CREATE OR REPLACE VIEW _step_stats_problems AS
SELECT
    run,
    trace_id,
    'no_kernels' AS problem,
    'a GPU trace has no kernels, only their launches, so kernel time is unknown' AS message
FROM _executions
WHERE is_gpu
GROUP BY run, trace_id
HAVING bool_or(lane_kind = 'executor') AND NOT bool_or(lane_kind IN ('all', 'stream') AND node_name NOT ILIKE '%memcpy%'
    AND timeline_label <> 'Memcpy')
UNION ALL
SELECT run, trace_id, problem, message FROM timelines WHERE problem IS NOT NULL;
