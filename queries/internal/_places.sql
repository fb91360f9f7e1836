-- Each trace with one number for its run and any new name of its host, so that ops can be grouped by integers alone.
-- Uses: _new_names, traces
CREATE OR REPLACE VIEW _places AS
SELECT trace_id, run, new_host, old_length, hash(run, new_host, old_length) AS place
FROM traces
LEFT JOIN _new_names USING (trace_id);
