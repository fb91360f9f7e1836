-- xplane_events, with the columns that repeat stats also for profiles that were exported without them.
-- Completes: xplane_events
-- Uses: xplane_event_stats, xplane_events, xplane_spaces
CREATE OR REPLACE VIEW _completed_events AS
WITH stats AS (
    SELECT
        trace_id, event_id, name, _stat_text(ref_name, str_value, int64_value, uint64_value) AS text,
        coalesce(int64_value, _bigint(uint64_value)) AS number
    FROM xplane_event_stats
    WHERE trace_id IN (SELECT trace_id FROM xplane_spaces WHERE coalesce(rule_version, 0) < 3)
        AND name IN (
            'device_offset_ps', 'device_duration_ps', 'correlation_id', 'hlo_op', 'hlo_module', 'program_id', 'name',
            'memcpy_details', 'memset_details', 'Memset_details', 'tf_op', 'level 0', 'level 1', 'level 2', 'level 3'
        )
),

as_columns AS (
    SELECT
        trace_id,
        event_id,
        bool_or(name = 'device_offset_ps') AND bool_or(name = 'device_duration_ps') AS has_clock,
        CASE WHEN has_clock THEN max(number) FILTER (name = 'device_offset_ps') END AS device_offset_ps,
        CASE WHEN has_clock THEN max(number) FILTER (name = 'device_duration_ps') END AS device_duration_ps,
        _bigint(max(text) FILTER (name = 'correlation_id')) AS correlation_id,
        nullif(max(text) FILTER (name = 'hlo_op'), '') AS hlo_op,
        max(text) FILTER (name = 'hlo_module') AS hlo_module,
        _unsigned(max(text) FILTER (name = 'program_id')) AS program_id,
        CASE WHEN hlo_op IS NOT NULL THEN max(text) FILTER (name = 'name') END AS jax_name,
        -- The innermost op among a kernel's annotations; "tf_op" sorts after "level 3".
        arg_max(text, name) FILTER (
            (name = 'tf_op' OR name LIKE 'level %') AND regexp_matches(text, '^[^:\s]+:\w+$')
        ) AS tf_op,
        max(text) FILTER (name = 'memcpy_details') AS memcpy_details,
        max(text) FILTER (name IN ('memset_details', 'Memset_details')) AS memset_details
    FROM stats
    GROUP BY trace_id, event_id
)

SELECT e.* REPLACE (
    coalesce(e.device_offset_ps, s.device_offset_ps) AS device_offset_ps,
    coalesce(e.device_duration_ps, s.device_duration_ps) AS device_duration_ps,
    coalesce(e.correlation_id, s.correlation_id) AS correlation_id,
    coalesce(e.hlo_op, s.hlo_op) AS hlo_op,
    coalesce(e.hlo_module, s.hlo_module) AS hlo_module,
    coalesce(e.program_id, s.program_id) AS program_id,
    coalesce(e.jax_name, s.jax_name) AS jax_name,
    coalesce(e.tf_op, s.tf_op) AS tf_op,
    coalesce(e.memcpy_details, s.memcpy_details) AS memcpy_details,
    coalesce(e.memset_details, s.memset_details) AS memset_details
)
FROM xplane_events AS e
LEFT JOIN as_columns AS s USING (trace_id, event_id);
