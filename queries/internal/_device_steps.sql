-- device_steps, with each device named after its process.
-- Uses: _all_device_steps, _new_names
CREATE OR REPLACE VIEW _device_steps AS
SELECT s.* REPLACE (_renamed(device, new_host, old_length) AS device)
FROM _all_device_steps AS s
LEFT JOIN _new_names USING (trace_id);
