-- The allocator that comes nearest to its limit.
SELECT task, allocator, limit_bytes, limit_share FROM peak_memory
WHERE run = getvariable('run') AND limit_share >= 0.8
ORDER BY limit_share DESC, task, allocator LIMIT 1;
