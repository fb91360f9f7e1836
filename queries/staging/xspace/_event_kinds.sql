-- What holds for every event that shares one entry of metadata.
-- Uses: _xla_role, xplane_event_metadata, xplane_metadata_stats
CREATE OR REPLACE VIEW _event_kinds AS
WITH facts AS (
    SELECT
        trace_id,
        plane_index,
        event_metadata_id AS metadata_id,
        max(coalesce(ref_name, str_value)) FILTER (name = 'hlo_category') AS hlo_category,
        max(coalesce(ref_name, str_value)) FILTER (name = 'tf_op') AS framework_name,
        _unsigned(max(_stat_text(ref_name, str_value, int64_value, uint64_value)) FILTER (name = 'program_id'))
            AS program_id
    FROM xplane_metadata_stats
    WHERE name IN ('hlo_category', 'tf_op', 'program_id')
    GROUP BY ALL
),

-- A module is named with its program id: jit_f(123).
modules AS (
    SELECT
        trace_id,
        _unsigned(regexp_extract(name, '\((\d+)\)$', 1)) AS program_id,
        min(regexp_replace(name, '\(\d+\)$', '')) AS module
    FROM xplane_event_metadata
    WHERE regexp_matches(name, '^[^%$\s]\S*\(\d+\)$')
    GROUP BY ALL
)

SELECT
    trace_id,
    plane_index,
    metadata_id,
    -- If it is a TensorFlow op or a tf.data iterator:
    CASE
        WHEN starts_with(name, 'Iterator::') THEN 'Dataset'
        ELSE nullif(regexp_extract(name, '^[\w.][\w./>-]*:([A-Z_]\w*)$', 1), '')
    END AS tf_type,
    CASE WHEN tf_type = 'Dataset' THEN name WHEN tf_type IS NOT NULL THEN split_part(name, ':', 1) END AS tf_name,
    CASE
        WHEN regexp_matches(tf_type, '^(Dataset$|(MultiDevice)?IteratorGetNext)') THEN 'input'
        WHEN _waits_for(tf_type) = 'collective' THEN 'collective'
    END AS tf_role,
    -- If it is an op of a TPU's core:
    coalesce(nullif(display_name, ''), regexp_extract(name, '^%?(\S*)', 1)) AS core_op,
    coalesce(hlo_category, regexp_replace(core_op, '(\.(\d+|clone))+$', '')) AS core_type,
    _xla_role(coalesce(hlo_category, nullif(regexp_extract(name, '^%\S+ = .*? ([a-z-]+)\(', 1), '')), core_op, name)
        AS core_role,
    nullif(regexp_replace(facts.framework_name, ':[^:/]*$', ''), '') AS core_scope,
    nullif(regexp_extract(name, '-done\(.*?%([\w.-]+)\)', 1), '') AS core_begun_by,
    program_id AS core_program_id,
    module AS core_module,
    -- If it is a kernel. That of a fusion has the op's name, with _ for the dot.
    CASE
        WHEN regexp_matches(name, '^(\w*fusion|wrapped_|triton_)\w*(\.kd)?$')
            THEN regexp_replace(regexp_replace(name, '\.kd$', ''), '_(\d+)$', '.\1')
        ELSE name
    END AS kernel_op,
    CASE
        WHEN regexp_matches(name, '(?i)^(void )?(nccl|rccl|msccl|nvshmem)') THEN 'collective'
        WHEN regexp_matches(name, '(?i)^mem(cpy|set)') THEN 'copy'
    END AS kernel_role
FROM xplane_event_metadata
LEFT JOIN facts USING (trace_id, plane_index, metadata_id)
LEFT JOIN modules USING (trace_id, program_id);
