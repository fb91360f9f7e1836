-- Feeds: _hardware
-- Uses: _new_names, xplane_plane_stats
CREATE OR REPLACE VIEW _xspace_hardware AS
WITH plane_facts AS (
    SELECT
        run, _renamed(device, new_host, old_length) AS device, name,
        coalesce(ref_name, str_value, int64_value::VARCHAR, uint64_value::VARCHAR) AS text,
        nullif(coalesce(double_value, int64_value, uint64_value), 0) AS number
    FROM xplane_plane_stats
    LEFT JOIN _new_names USING (trace_id)
    WHERE regexp_matches(plane, '^/device:[GT]PU:\d+$') AND name <> 'process_id'
)

SELECT
    run,
    device,
    regexp_extract(device, '([GT]PU):\d+$', 1) AS device_type,
    max(text) FILTER (name IN ('gpu_device_name', 'device_type_string')) AS model,
    max(text) FILTER (name = 'compute_cap_major') || '.' || max(text) FILTER (name = 'compute_cap_minor')
        AS compute_capability,
    _bigint(max(text) FILTER (name = 'memory_size')) AS memory_limit_bytes,
    coalesce(
        max(number) FILTER (name = 'peak_teraflops_per_second') * 1e12,
        -- Cores, kilohertz, and what a core does in a cycle.
        max(number) FILTER (name = 'core_count') * max(number) FILTER (name = 'clock_rate') * 1e3 * CASE
            WHEN bool_or(name = 'device_vendor' AND text = 'AMD')
                THEN CASE compute_capability WHEN '9.4' THEN 2048 WHEN '9.5' THEN 4096 END
            WHEN compute_capability IN ('7.0', '7.5', '8.6', '8.9') THEN 1024
            ELSE CASE compute_capability WHEN '8.0' THEN 2048 WHEN '9.0' THEN 4096 WHEN '10.0' THEN 8192 END
        END
    ) AS peak_flops_per_second,
    coalesce(
        max(number) FILTER (name = 'peak_hbm_bw_gigabytes_per_second') * 1e9,
        -- No MI300 or MI350 has under 5 TB/s, but the profiler gives half of what they have.
        max(number) FILTER (name = 'memory_bandwidth') * CASE
            WHEN compute_capability IN ('9.4', '9.5') AND max(number) FILTER (name = 'memory_bandwidth') < 5e12 THEN 2
            ELSE 1
        END
    ) AS peak_bytes_per_second
FROM plane_facts
GROUP BY ALL;
