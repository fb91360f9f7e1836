-- Each piece of work, with all that is known of its op.
-- Uses: _new_names, _op_kinds, op_runs
CREATE OR REPLACE VIEW _work AS
SELECT r.* EXCLUDE (device), k.* EXCLUDE (op_id, device), _renamed(k.device, new_host, old_length) AS device
FROM op_runs AS r
JOIN _op_kinds AS k USING (op_id)
LEFT JOIN _new_names USING (trace_id);
