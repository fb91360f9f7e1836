-- Each plane, with its device named after its process.
-- Uses: _profiles, _xspace_hosts, xplane_planes
CREATE OR REPLACE VIEW _planes AS
SELECT
    trace_id,
    plane_index,
    h.host || substr(device, length(p.host) + 1) AS device,
    epoch_ns,
    rule_version IS NULL AS is_outdated
FROM xplane_planes
JOIN _profiles AS p USING (trace_id)
JOIN _xspace_hosts AS h USING (trace_id);
