-- xplane_events, with each device named after its process.
-- Uses: _new_names, xplane_events
CREATE OR REPLACE VIEW _events AS
SELECT e.* REPLACE (_renamed(device, new_host, old_length) AS device)
FROM xplane_events AS e
LEFT JOIN _new_names USING (trace_id);
