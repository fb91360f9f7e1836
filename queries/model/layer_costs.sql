-- Question: Which layer costs most, with its repeats taken together?
-- Row: One layer in one phase, costliest first. It holds the layer's own ops and not its children's, summed
--   over devices. Ops outside any layer, such as the optimizer's, have no row.
-- Columns:
--   run: The run.
--   layer: The path of its module. The number of a repeated block is *, as in Transformer/layers_*/attn.
--   repeats: How many layers that stands for, or how often a scan over layers goes round.
--   phase: As in `ops`.
--   total_ns: Its time in the whole run.
--   share: Its part of the time of all ops outside the input pipeline. Beside an accelerator, the CPU's ops are
--     left out of both.
--   flops_per_step: Those of its FLOPs that are known, over the run's steps of the main kind.
-- Uses: _folded_layers, _hosts, _model_ops, _side_steps, _steps, op_costs
CREATE OR REPLACE VIEW layer_costs AS
WITH ops AS MATERIALIZED (
    SELECT * REPLACE (total_ns + side_ns AS total_ns), hash(op_name, module, program_id, flops) AS name_key FROM _model_ops
),

-- op_costs knows how many kernels make one execution.
products AS (
    SELECT
        run, any_value(product_layer) AS layer, any_value(product_phase) AS phase,
        any_value(flops) * any_value(executions)::HUGEINT * sum(main_calls) / sum(calls) AS flops
    FROM ops
    JOIN (
        SELECT run, hash(op_name, module, program_id, flops) AS name_key, sum(executions) AS executions
        FROM op_costs WHERE flops > 0 GROUP BY ALL
    ) USING (run, name_key)
    WHERE flops > 0 AND NOT is_own_time
    GROUP BY run, name_key
),

steps AS (
    SELECT run, _step_count(step, occurrence, capture, trace_id) AS steps
    FROM _steps
    LEFT JOIN _hosts USING (trace_id)
    ANTI JOIN _side_steps USING (trace_id, step, occurrence)
    GROUP BY run
),

summed AS (
    SELECT
        run, folded, phase, sum(total_ns) AS total_ns, sum(flops) AS flops,
        greatest(max(count(DISTINCT layer)) OVER same_layer, max(max(loop_trips)) OVER same_layer) AS repeats
    FROM (SELECT run, layer, phase, total_ns, loop_trips FROM ops UNION ALL BY NAME FROM products)
    LEFT JOIN _folded_layers USING (run, layer)
    GROUP BY run, folded, phase
    WINDOW same_layer AS (PARTITION BY run, folded)
)

SELECT
    run, folded AS layer, repeats, phase, _bigint(coalesce(s.total_ns, 0)) AS total_ns,
    coalesce(s.total_ns, 0) / nullif(sum(s.total_ns) OVER (PARTITION BY run), 0) AS share,
    _bigint(round(flops / nullif(steps, 0))) AS flops_per_step
FROM summed AS s
LEFT JOIN steps USING (run)
QUALIFY folded IS NOT NULL
ORDER BY run, total_ns DESC, layer, phase;
