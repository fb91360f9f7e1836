-- program_runs, with each device named after its process.
-- Uses: _all_program_runs, _new_names
CREATE OR REPLACE VIEW _program_runs AS
SELECT p.* REPLACE (_renamed(device, new_host, old_length) AS device)
FROM _all_program_runs AS p
LEFT JOIN _new_names USING (trace_id)
WHERE _is_chosen(step);
