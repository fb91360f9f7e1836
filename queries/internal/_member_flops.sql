-- Each member's FLOPs in a step on one host, by phase. Only where nearly all are known, and most steps have the same.
-- Uses: _all_device_steps, _member_side_steps, _members
CREATE OR REPLACE MACRO _member_flops(names) AS TABLE
WITH steps AS (
    SELECT
        member, trace_id, step, occurrence, coalesce(max(uncounted_ns), 0) <= 0.05 * max(wall_ns) AS is_known,
        [
            sum(coalesce(forward_flops, 0)), sum(coalesce(backward_flops, 0)), sum(coalesce(recomputed_flops, 0)),
            sum(coalesce(optimizer_flops, 0)), sum(coalesce(other_flops, 0))
        ] AS flops
    FROM (FROM _all_device_steps QUALIFY is_accelerator = bool_or(is_accelerator) OVER (PARTITION BY trace_id))
    JOIN _members(names) USING (trace_id)
    ANTI JOIN _member_side_steps(names) USING (member, trace_id, step, occurrence)
    WHERE step IS NOT NULL AND wall_ns IS NOT NULL
    GROUP BY member, trace_id, step, occurrence
)

SELECT member, flops
FROM steps
GROUP BY member, flops
QUALIFY count(*) FILTER (is_known) > 0.75 * sum(count(*)) OVER (PARTITION BY member) AND list_sum(flops) > 0;
