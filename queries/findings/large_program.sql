-- The largest program, if it needs 80% of what a device or its allocator has, with what holds the most of it.
WITH limits AS (
    SELECT min(limit_bytes) AS limit_bytes
    FROM (
        SELECT memory_limit_bytes AS limit_bytes FROM device_inventory WHERE run = getvariable('run')
        UNION ALL
        SELECT max(capacity_bytes) FROM _allocator_levels
        WHERE run = getvariable('run') AND regexp_matches(allocator, '^[GT]PU_')
    )
),
largest AS (
    FROM program_memory, limits
    WHERE run = getvariable('run') AND total_bytes >= 0.8 * limit_bytes
    ORDER BY total_bytes DESC, module LIMIT 1
),
holders AS (
    SELECT
        kind, sum(size_bytes) AS bytes,
        CASE kind WHEN 'argument' THEN regexp_extract(op_name, '^\w+(\[\d+\])*(\.\w+)?') WHEN 'temp' THEN phase END AS name
    FROM program_buffers
    SEMI JOIN largest USING (run, module, program_id)
    GROUP BY ALL
    ORDER BY bytes DESC, kind, name LIMIT 3
)
SELECT
    *,
    (SELECT list(holders ORDER BY bytes DESC, kind, name) FROM holders) AS holders,
    EXISTS (FROM _model_ops WHERE run = getvariable('run') AND phase = 'recomputed') AS recomputes
FROM largest;
