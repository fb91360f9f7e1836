-- A task that works much longer than its peers, and is the slowest in most steps.
SELECT task, median(slowdown) AS slowdown, median(excess_ns) AS excess_ns,
    least(1, sum(excess_ns) / sum(greatest(wall_ns, period_ns))) AS share,
    count(*) FILTER (rank = 1) AS slowest_in, count(*) AS steps
FROM stragglers
LEFT JOIN _step_figures USING (run, trace_id, step, occurrence)
ANTI JOIN _side_steps USING (trace_id, step, occurrence)
WHERE run = getvariable('run') AND job <> 'ps'
GROUP BY task HAVING median(slowdown) >= 1.2 AND slowest_in * 2 > steps
ORDER BY slowdown DESC LIMIT 1;
