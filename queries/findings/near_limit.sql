-- The allocator that comes nearest to its limit.
SET VARIABLE near = 0.8;
-- Replaying allocations is slow. An allocator that states its capacity also states its level at every event, and so
-- needs no replay to tell that it is far from full.
SET VARIABLE may_be_near = EXISTS (
    SELECT run FROM _hardware WHERE allocator_limit_bytes IS NOT NULL
    UNION ALL
    SELECT run FROM _allocator_levels
    WHERE coalesce(in_use_bytes, capacity_bytes) >= getvariable('near') * capacity_bytes
);
SELECT task, allocator, limit_bytes, limit_share FROM peak_memory
WHERE getvariable('may_be_near') AND run = getvariable('run') AND limit_share >= getvariable('near')
ORDER BY limit_share DESC, task, allocator LIMIT 1;
