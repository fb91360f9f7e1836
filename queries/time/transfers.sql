-- Question: What crosses devices?
-- Row: One RecvTensor or memory copy.
-- Note: Transfers between devices of one process leave no row unless they are GPU copies.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   device: The device that recorded it; for RecvTensor, the receiver.
--   op_name: The op that produced the tensor or asked for the copy, as far as that is recorded.
--   kind: RecvTensor, HtoD, DtoH, DtoD, PtoP, Memset, or async for a TPU's asynchronous copy.
--   source: The device it came from; NULL if that is not recorded.
--   destination: The device it went to; NULL if that is not recorded.
--   size_bytes: Its size.
--   start_ns: When it began.
--   duration_ns: How long it took. For RecvTensor this includes waiting for the producer, so it
--     does not measure the link.
CREATE OR REPLACE VIEW transfers AS
WITH device_names AS (
    SELECT DISTINCT trace_id, raw_device, device AS short_name FROM device_stats
),

received_bytes AS (
    SELECT trace_id, exec_id AS source_row, requested_bytes FROM node_outputs WHERE output_index = 0
),

received AS (
    SELECT
        w.run, w.step, w.trace_id, w.device,
        coalesce(nullif(regexp_extract(detail, '\] (?:edge_\d+_)?(\S+) from ', 1), ''), op_name) AS op_name,
        'RecvTensor' AS kind,
        coalesce(short_name, nullif(regexp_extract(detail, ' from (\S+) to ', 1), '')) AS source,
        w.device AS destination,
        requested_bytes AS size_bytes,  -- the label rounds
        start_ns,
        duration_ns
    FROM _step_stats_work AS w
    LEFT JOIN received_bytes USING (trace_id, source_row)
    LEFT JOIN device_names AS d ON d.trace_id = w.trace_id AND raw_device = regexp_extract(detail, ' from (\S+) to ', 1)
    WHERE role = 'transfer'
),

copies AS (
    SELECT
        *,
        upper(regexp_extract(concat_ws(' ', raw_name, detail, lane), '(?i)memcpy([HDP](?:to|2)[HDP])', 1)) AS direction,
        regexp_replace(device, '[^/]*$', 'CPU:0') AS host
    FROM _work
    WHERE role = 'copy'
),

async_sizes AS (
    SELECT trace_id, plane_index, event_metadata_id AS metadata_id,
        max(coalesce(int64_value, uint64_value)) AS size_bytes
    FROM xplane_metadata_stats
    WHERE name = 'bytes_accessed'
    GROUP BY ALL
)

SELECT * FROM received

UNION ALL

SELECT
    run, step, trace_id, device, regexp_replace(op_name, '^edge_\d+_', ''),
    CASE WHEN raw_name ILIKE '%memset%' THEN 'Memset' WHEN direction <> ''
        THEN direction[1] || 'to' || direction[-1] END,
    CASE WHEN direction[1] = 'H' THEN host WHEN direction <> '' THEN device END,
    -- A device-to-device copy may go to a peer that the row does not name.
    CASE WHEN direction[-1] = 'H' THEN host WHEN direction[1] = 'H' THEN device END,
    TRY_CAST(regexp_extract(regexp_extract(detail, '\d+ bytes|(num_bytes|size): ?\d+'), '\d+') AS BIGINT),
    start_ns,
    duration_ns
FROM copies

UNION ALL

SELECT
    run, step, trace_id, device, regexp_extract(name, '^%?(\S*)', 1), 'async', NULL, NULL,
    TRY_CAST(size_bytes AS BIGINT), start_ns, duration_ns
FROM _events
LEFT JOIN async_sizes USING (trace_id, plane_index, metadata_id)
WHERE line = 'Async XLA Ops' AND contains(name, 'copy-start')

ORDER BY run, step, start_ns;
