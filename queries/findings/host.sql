-- Time in which the devices wait for the host. A stall exceeds the usual wait by a whole step, and stalls count from 2%
-- of the time. The usual wait counts from 30%, between steps from 15%, and from 5% if one Python function has that much.
WITH waits AS (
    SELECT
        *,
        count(*) OVER same_kind > 2 AND duration_ns - median(duration_ns) OVER same_kind > step_ns AS is_stall,
        CASE WHEN is_stall AND 2 * detail_ns > duration_ns THEN detail END AS stalled_in
    FROM _causes, (SELECT median(wall_ns) AS step_ns FROM step_summary WHERE run = getvariable('run'))
    WHERE run = getvariable('run') AND cause = 'host'
    WINDOW same_kind AS (PARTITION BY is_between)
),
by_detail AS (
    SELECT
        is_between, is_stall, stalled_in, detail, sum(run_share) AS share, sum(duration_ns) AS total_ns, count(*) AS waits,
        sum(run_share * detail_ns / duration_ns) AS detail_share, list(step) FILTER (step IS NOT NULL) AS steps
    FROM waits
    GROUP BY ALL
),
summed AS (
    SELECT
        is_between, is_stall, sum(share) AS share, sum(total_ns) / sum(waits) AS mean_ns,
        CASE WHEN is_stall THEN stalled_in ELSE arg_max(detail, detail_share) END AS detail,
        max(detail_share) AS detail_share, list_sort(list_distinct(flatten(list(steps)))) AS steps
    FROM by_detail
    GROUP BY is_between, is_stall, stalled_in
)
SELECT *, regexp_matches(detail, '\.py:\d+\)$') AND NOT starts_with(detail, 'block_until_ready') AS is_python
FROM summed
WHERE share >= CASE WHEN is_stall THEN 0.02 WHEN is_between THEN 0.15 ELSE 0.3 END OR (is_python AND detail_share >= 0.05)
ORDER BY share DESC, detail;
