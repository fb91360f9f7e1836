-- The steps that are not of their run's main kind, which is the one with the most time. Most runs have none.
-- Uses: _steps
CREATE OR REPLACE VIEW _side_steps AS
WITH steps AS MATERIALIZED (
    SELECT run, trace_id, step, occurrence, step_kind, wall_ns FROM _steps WHERE step_kind IS NOT NULL
),

side_kinds AS (
    SELECT run, step_kind
    FROM steps
    GROUP BY run, step_kind
    QUALIFY row_number() OVER (PARTITION BY run ORDER BY sum(wall_ns) DESC NULLS LAST, step_kind) > 1
)

SELECT trace_id, step, occurrence, true AS is_side FROM steps JOIN side_kinds USING (run, step_kind);
