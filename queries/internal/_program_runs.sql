-- program_runs, with each device named after its process.
-- Uses: _new_names, program_runs
CREATE OR REPLACE VIEW _program_runs AS
SELECT p.* REPLACE (_renamed(device, new_host, old_length) AS device)
FROM program_runs AS p
LEFT JOIN _new_names USING (trace_id)
WHERE _is_chosen(step);
