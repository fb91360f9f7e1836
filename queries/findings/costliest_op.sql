-- The ops that dominate, or else the costliest that computes. Beside an accelerator, the CPU's ops are left out. Those of
-- one type from one line dominate if they have a fifth of the time and are no matrix products, as a model's main work is.
WITH computing AS (
    SELECT *, main_ns / sum(main_ns) OVER () AS compute_share
    FROM (
        SELECT c.*, total_ns * main_share AS main_ns
        FROM op_costs AS c
        JOIN _main_shares AS m ON m.run = c.run AND name_key = hash(op_name, module, program_id)
        WHERE c.run = getvariable('run') AND role = 'compute' AND main_ns > 0
        QUALIFY on_accelerator = max(on_accelerator) OVER ()
    )
    WHERE NOT EXISTS (FROM _step_figures WHERE run = getvariable('run') AND launch_ns > 0 AND kernel_ns IS NULL)
),
summed AS (
    SELECT
        *,
        count(*) OVER same_line AS ops,
        sum(compute_share) OVER same_line AS line_share,
        line_share * run_share AS time_share,
        count(*) OVER (PARTITION BY op_type) AS ops_of_type,
        sum(compute_share) OVER (PARTITION BY op_type) AS type_share,
        -- Copies have their own finding.
        coalesce(NOT multiplies AND time_share >= 0.2, false)
            AND op_name NOT IN (SELECT op_name FROM _model_ops WHERE is_layout_copy AND run = getvariable('run'))
            AS dominates
    FROM computing, (SELECT sum(run_share) AS run_share FROM _causes WHERE run = getvariable('run') AND cause = 'compute')
    WINDOW same_line AS (PARTITION BY coalesce(source_line, op_name), op_type, multiplies)
    QUALIFY row_number() OVER (same_line ORDER BY main_ns DESC, op_name, program_id) = 1
)
-- Where no op has a twentieth, as among many replicas and layers, the costliest type says more.
SELECT * FROM (SELECT *, max(compute_share) OVER () < 0.05 AND op_type IS NOT NULL AS by_type FROM summed)
QUALIFY dominates OR (
    NOT bool_or(dominates) OVER ()
    AND row_number() OVER (ORDER BY CASE WHEN by_type THEN type_share END DESC NULLS LAST, main_ns DESC, op_name) = 1
)
ORDER BY line_share DESC, op_name;
