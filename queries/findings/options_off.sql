-- The profiler's options that were off in every trace.
SELECT list(option ORDER BY option DESC) AS options
FROM (
    SELECT option
    FROM (SELECT unnest(string_split(options_off, ',')) AS option FROM traces WHERE run = getvariable('run'))
    GROUP BY option
    HAVING count(*) = (SELECT count(framework) FROM traces WHERE run = getvariable('run'))
)
HAVING count(*) > 0;
