-- Feeds: _transfers
-- Uses: _new_names, xplane_async_copies
CREATE OR REPLACE VIEW _xspace_transfers AS
SELECT c.* REPLACE (_renamed(device, new_host, old_length) AS device), 'async' AS kind
FROM xplane_async_copies AS c
LEFT JOIN _new_names USING (trace_id);
