-- Question: What hardware did the run have?
-- Row: One entry of a device list, or one accelerator that a profile describes.
-- Columns:
--   run: The run.
--   device: The device.
--   device_type: CPU, GPU, TPU and so on.
--   model: The product name, where given.
--   compute_capability: Such as 7.5, where given.
--   memory_limit_bytes: What TensorFlow may use, or in a profile the device's size. NULL for CPU
--     and XLA devices, whose figure is a constant.
--   pci_bus_id: The PCI address, where given.
--   numa_node: The NUMA node.
--   links: How many other devices it is linked to.
CREATE OR REPLACE VIEW device_inventory AS
WITH link_counts AS (
    SELECT trace_id, count(*) AS links FROM device_links GROUP BY ALL
),

plane_facts AS (
    SELECT run, device, name, _stat_text(ref_name, str_value, int64_value, uint64_value) AS text
    FROM xplane_plane_stats
    WHERE regexp_matches(plane, '^/device:[GT]PU:\d+$') AND name <> 'process_id'
)

SELECT
    run,
    device,
    device_type,
    nullif(regexp_extract(physical_device_desc, 'name: (.*?)(, pci bus id|, compute capability|$)', 1), '') AS model,
    nullif(regexp_extract(physical_device_desc, 'compute capability: ([\d.]+)', 1), '') AS compute_capability,
    CASE WHEN memory_limit > 0 AND device_type <> 'CPU' AND NOT starts_with(device_type, 'XLA_') THEN memory_limit END
        AS memory_limit_bytes,
    nullif(regexp_extract(physical_device_desc, 'pci bus id: ([\w:.]+)', 1), '') AS pci_bus_id,
    numa_node,
    CASE WHEN has_links THEN coalesce(links, 0) END AS links
FROM devices
LEFT JOIN link_counts USING (trace_id)

UNION ALL

SELECT
    run,
    device,
    regexp_extract(device, '([GT]PU):\d+$', 1),
    max(text) FILTER (name IN ('gpu_device_name', 'device_type_string')),
    max(text) FILTER (name = 'compute_cap_major') || '.' || max(text) FILTER (name = 'compute_cap_minor'),
    TRY_CAST(max(text) FILTER (name = 'memory_size') AS BIGINT),
    NULL, NULL, NULL
FROM plane_facts
GROUP BY ALL

ORDER BY run, device;
