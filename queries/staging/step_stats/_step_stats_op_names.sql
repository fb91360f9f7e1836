-- Feeds: _op_names
-- Uses: node_execs
CREATE OR REPLACE VIEW _step_stats_op_names AS
SELECT run, step, trace_id, exec_id AS source_row, device, op_name, op_type, hash(timeline_label) AS inputs_key
FROM node_execs;
