-- Question: What did AUTOTUNE choose?
-- Row: One parameter of one tf.data node in one snapshot.
-- Profiles: Not answered: this needs a tf.data model. A profile's iterators appear in top_ops with
--   the type Dataset.
-- Columns:
--   run: The run.
--   step: The snapshot's step.
--   trace_id: The snapshot.
--   node_id: The node.
--   name: The node's kind.
--   parameter: Such as parallelism or buffer_size.
--   value: The value in force.
--   min: The least allowed.
--   max: The greatest allowed.
--   tunable: Whether the tuner may change it.
--   at_limit: Whether a tunable parameter is at its maximum.
CREATE OR REPLACE VIEW tfdata_autotune AS
SELECT
    p.run,
    p.step,
    trace_id,
    node_id,
    n.name,
    p.name AS parameter,
    -- Fixed parameters leave state_value at 0, and it is -1 until the tuner first runs.
    CASE WHEN state_value > 0 OR (tunable AND state_value = 0) THEN state_value ELSE p.value END AS value,
    min,
    max,
    tunable,
    tunable AND state_value >= max AS at_limit
FROM tfdata_parameters AS p
JOIN tfdata_nodes AS n USING (trace_id, node_id)
ORDER BY p.run, node_id, parameter, p.step;
