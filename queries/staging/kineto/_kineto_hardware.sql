-- A trace gives no clock rate and no bandwidth, so they come from the makers' data sheets.
-- Feeds: _hardware
-- Uses: _flops_per_cycle, _new_names, kineto_devices
CREATE OR REPLACE VIEW _kineto_hardware AS
WITH sheets(pattern, megahertz, gigabytes_per_second) AS (
    VALUES
        ('V100-(SXM2|DGXS)', 1530, 900), ('V100-PCIE', 1380, 900), ('V100S', 1597, 1134), ('\bT4$', 1590, 320),
        ('A100.*80GB PCIe', 1410, 1935), ('A100-SXM4-80GB', 1410, 2039), ('A100-(SXM4-40GB|PCIE-40GB|PG509-200)', 1410, 1555),
        ('\bA10$', 1695, 600), ('\bL4$', 2040, 300), ('\bL40S$', 2490, 864),
        ('H100 PCIe', 1620, 2000), ('H100 80GB HBM3', 1830, 3350), ('\bH200$', 1830, 4800), ('\bB200$', 1856, 8000),
        ('MI300X', 2100, 5300), ('MI325X', 2100, 6000)
),

devices AS (
    SELECT DISTINCT
        run, _renamed(device, new_host, old_length) AS device, model, compute_capability, memory_bytes, cores
    FROM kineto_devices
    LEFT JOIN _new_names USING (trace_id)
)

SELECT
    run, device, 'GPU' AS device_type, model, d.compute_capability, memory_bytes AS memory_limit_bytes,
    1e6 * megahertz * cores * of_16_bit AS peak_flops_per_second,
    1e6 * megahertz * cores * of_8_bit AS peak_8_bit,
    1e6 * megahertz * cores * of_tf32 AS peak_tf32,
    1e6 * megahertz * cores * of_fp32 AS peak_fp32,
    1e9 * gigabytes_per_second AS peak_bytes_per_second
FROM devices AS d
LEFT JOIN sheets ON regexp_matches(model, pattern) AND NOT contains(model, 'MIG')
LEFT JOIN _flops_per_cycle AS p ON (p.is_amd, p.compute_capability) = (contains(model, 'AMD'), d.compute_capability);
