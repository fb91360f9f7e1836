-- Tracing and compiling, if they take 2% of the time.
SELECT
    sum(run_share) AS share,
    arg_max(detail, detail_ns) AS detail,
    max(duration_ns) AS longest_ns,
    list(DISTINCT step ORDER BY step) FILTER (NOT is_between AND step IS NOT NULL) AS in_steps,
    list(DISTINCT step ORDER BY step) FILTER (is_between) AS after_steps,
    max(step) = min(step) AND min(start_ns) = (SELECT min(start_ns) FROM _causes WHERE run = getvariable('run'))
        AS only_at_first
FROM _causes
WHERE run = getvariable('run') AND cause = 'compile'
HAVING sum(run_share) >= 0.02;
