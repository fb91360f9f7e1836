-- The profiles whose devices go by another host name than the recorded one, since that host has several processes.
-- Uses: _hosts
CREATE OR REPLACE VIEW _new_names AS
SELECT trace_id, host AS new_host, length(recorded_host) AS old_length FROM _hosts WHERE host <> recorded_host;
