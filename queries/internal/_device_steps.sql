-- device_steps, with each device named after its process.
-- Uses: _new_names, device_steps
CREATE OR REPLACE VIEW _device_steps AS
SELECT s.* REPLACE (_renamed(device, new_host, old_length) AS device)
FROM device_steps AS s
LEFT JOIN _new_names USING (trace_id);
