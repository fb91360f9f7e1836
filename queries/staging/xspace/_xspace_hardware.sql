-- Feeds: _hardware
-- Uses: _flops_per_cycle, _new_names, xplane_plane_stats
CREATE OR REPLACE VIEW _xspace_hardware AS
WITH plane_facts AS (
    SELECT
        run, _renamed(device, new_host, old_length) AS device, name,
        coalesce(ref_name, str_value, int64_value::VARCHAR, uint64_value::VARCHAR) AS text,
        nullif(coalesce(double_value, int64_value, uint64_value), 0) AS number
    FROM xplane_plane_stats
    LEFT JOIN _new_names USING (trace_id)
    WHERE regexp_matches(plane, '^/device:[GT]PU:\d+$') AND name <> 'process_id'
),

described AS (
    SELECT
        run,
        device,
        max(text) FILTER (name IN ('gpu_device_name', 'device_type_string')) AS model,
        max(text) FILTER (name = 'compute_cap_major') || '.' || max(text) FILTER (name = 'compute_cap_minor')
            AS compute_capability,
        bool_or(name = 'device_vendor' AND text = 'AMD') IS TRUE AS is_amd,
        _bigint(max(text) FILTER (name = 'memory_size')) AS memory_limit_bytes,
        max(number) FILTER (name = 'core_count') AS cores,
        cores * max(number) FILTER (name = 'clock_rate') * 1e3 AS cycles_per_second,
        max(number) FILTER (name = 'memory_bandwidth') AS bandwidth,
        max(number) FILTER (name = 'peak_teraflops_per_second') * 1e12 AS stated_flops,
        max(number) FILTER (name = 'peak_hbm_bw_gigabytes_per_second') * 1e9 AS stated_bandwidth
    FROM plane_facts
    GROUP BY ALL
)

SELECT
    run,
    device,
    regexp_extract(device, '([GT]PU):\d+$', 1) AS device_type,
    model,
    d.compute_capability,
    memory_limit_bytes,
    coalesce(stated_flops, cycles_per_second * of_16_bit) AS peak_flops_per_second,
    -- A TPU multiplies 32 bits as 16 by default, and in six passes at the highest precision.
    coalesce(cycles_per_second * of_tf32, stated_flops) AS peak_tf32,
    coalesce(cycles_per_second * of_fp32, stated_flops / 6) AS peak_fp32,
    cycles_per_second * of_8_bit AS peak_8_bit,
    coalesce(
        stated_bandwidth,
        -- No MI300 or MI350 has under 5 TB/s, but the profiler gives half of what they have.
        bandwidth * CASE WHEN d.compute_capability IN ('9.4', '9.5') AND bandwidth < 5e12 THEN 2 ELSE 1 END
    ) AS peak_bytes_per_second
FROM described AS d
-- AMD's cards of up to 64 cores share their number with the MI100 and MI250, and have no matrix cores.
LEFT JOIN _flops_per_cycle AS p
    ON (p.is_amd, p.compute_capability) = (d.is_amd, d.compute_capability)
        AND NOT (d.is_amd AND d.compute_capability = '9.0' AND cores <= 64);
