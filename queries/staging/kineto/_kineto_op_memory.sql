-- Feeds: _op_memory
-- Uses: _kineto_memory
CREATE OR REPLACE VIEW _kineto_op_memory AS
SELECT run, step, occurrence, trace_id, device, op_name, sum(change_bytes) AS total_bytes
FROM _kineto_memory
WHERE change_bytes > 0
GROUP BY ALL;
