-- From the stored programs, and from the figures that a TPU gives with each op.
-- Feeds: _op_facts
-- Uses: _event_kinds, xplane_instructions, xplane_metadata_stats
CREATE OR REPLACE VIEW _xspace_op_facts AS
WITH tpu_stats AS (
    SELECT
        trace_id, plane_index, event_metadata_id AS metadata_id, name AS stat,
        nullif(coalesce(ref_name, str_value), '') AS text, coalesce(int64_value, _bigint(uint64_value)) AS number
    FROM xplane_metadata_stats
    WHERE name IN ('hlo_category', 'flops', 'bytes_accessed', 'source', 'shape_with_layout')
),

of_tpu AS (
    SELECT
        trace_id,
        core_program_id AS program_id,
        core_op AS op_name,
        max(core_scope) AS framework_name,
        max(text) FILTER (stat = 'hlo_category') AS category,
        max(text) FILTER (stat = 'source') AS source_line,
        regexp_replace(max(text) FILTER (stat = 'shape_with_layout'), '\{[^}]*\}', '', 'g') AS shape,
        max(number) FILTER (stat = 'flops' AND number >= 0) AS flops,
        max(number) FILTER (stat = 'bytes_accessed' AND number >= 0) AS bytes_accessed,
        max(core_begun_by) AS begun_by
    FROM tpu_stats
    JOIN _event_kinds USING (trace_id, plane_index, metadata_id)
    GROUP BY ALL
),

stored AS (
    SELECT DISTINCT ON (trace_id, program_id, name) *, name AS op_name FROM xplane_instructions
)

SELECT
    trace_id,
    program_id,
    op_name,
    coalesce(s.framework_name, t.framework_name) AS framework_name,
    coalesce(s.source_line, t.source_line) AS source_line,
    coalesce(s.shape, t.shape) AS shape,
    coalesce(s.opcode, category) AS opcode,
    CASE
        WHEN s.opcode IS NOT NULL THEN multiplies
        WHEN regexp_matches(category, 'convolution|output fusion|^dot') THEN true
        WHEN NOT regexp_matches(category, 'custom|^(fusion|while|conditional|call)$') THEN false
    END AS multiplies,
    -- The figures of a loop are those of the ops inside it.
    CASE WHEN coalesce(category, '') NOT IN ('while', 'conditional', 'call') THEN coalesce(t.flops, s.flops) END AS flops,
    CASE WHEN coalesce(category, '') NOT IN ('while', 'conditional', 'call')
        THEN coalesce(t.bytes_accessed, s.bytes_accessed) END AS bytes_accessed,
    in_entry,
    CASE WHEN ends_with(s.opcode, '-done') THEN operands[1] ELSE begun_by END AS begun_by
FROM stored AS s
FULL JOIN of_tpu AS t USING (trace_id, program_id, op_name);
