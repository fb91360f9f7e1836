-- The costliest tf.data node in the latest snapshot, and whether AUTOTUNE could give it more threads.
SELECT
    *,
    EXISTS (
        FROM tfdata_autotune AS t
        WHERE (t.trace_id, t.node_id) = (b.trace_id, b.node_id) AND parameter = 'parallelism' AND at_limit
    ) AS at_limit
FROM tfdata_bottlenecks AS b
WHERE run = getvariable('run') AND rank = 1 AND cost_ns IS NOT NULL
ORDER BY step DESC, trace_id LIMIT 1;
