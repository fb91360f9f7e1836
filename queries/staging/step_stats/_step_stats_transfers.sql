-- RecvTensor rows.
-- Feeds: _transfers
-- Uses: _work, device_stats, node_outputs
CREATE OR REPLACE VIEW _step_stats_transfers AS
WITH device_names AS (
    SELECT DISTINCT trace_id, raw_device, device AS short_name FROM device_stats
),

received_bytes AS (
    SELECT trace_id, exec_id AS source_row, requested_bytes FROM node_outputs WHERE output_index = 0
)

SELECT
    w.run, w.step, w.trace_id, w.device,
    coalesce(nullif(regexp_extract(detail, '\] (?:edge_\d+_)?(\S+) from ', 1), ''), op_name) AS op_name,
    'RecvTensor' AS kind,
    coalesce(short_name, nullif(regexp_extract(detail, ' from (\S+) to ', 1), '')) AS source,
    w.device AS destination,
    requested_bytes AS size_bytes,  -- the label rounds
    start_ns,
    duration_ns
FROM _work AS w
LEFT JOIN received_bytes USING (trace_id, source_row)
LEFT JOIN device_names AS d ON d.trace_id = w.trace_id AND raw_device = regexp_extract(detail, ' from (\S+) to ', 1)
WHERE role = 'transfer';
