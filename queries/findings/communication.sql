-- Collectives or copies that no compute hides, if either takes 10% of the time.
WITH by_detail AS (
    SELECT cause, detail, sum(run_share) AS share
    FROM _causes
    WHERE run = getvariable('run') AND cause IN ('collective', 'copy')
    GROUP BY ALL
)
SELECT
    cause,
    sum(share) AS share,
    arg_max(detail, share) AS detail,
    (
        SELECT sum(share) FILTER (NOT regexp_matches(op_type, 'outfeed|^host ')) AS offload
        FROM op_costs
        WHERE run = getvariable('run') AND role = 'copy'
        HAVING 2 * offload > sum(share)
    ) AS offload_share
FROM by_detail
GROUP BY cause
HAVING sum(by_detail.share) >= 0.1
ORDER BY cause;
