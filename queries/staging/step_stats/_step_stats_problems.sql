-- Feeds: _problems
-- Uses: _executions, node_execs, timelines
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
-- TensorFlow's collector, one for each task, keeps 2^20 rows of a step and drops the others without a word.
SELECT DISTINCT
    run,
    trace_id,
    'dropped_ops' AS problem,
    'a step has as many ops as TensorFlow records at most, 1,048,576, so its last ones are probably missing' AS message
FROM (SELECT run, trace_id, device, count(*) AS ops FROM node_execs GROUP BY ALL)
GROUP BY run, trace_id, _task(device)
HAVING sum(ops) >= 1048576
UNION ALL
SELECT run, trace_id, problem, message FROM timelines WHERE problem IS NOT NULL;
