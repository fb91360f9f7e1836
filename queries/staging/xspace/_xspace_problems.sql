-- Feeds: _problems
-- Uses: _planes, xplane_problems, xplane_spaces
CREATE OR REPLACE VIEW _xspace_problems AS
SELECT run, trace_id, problem, message, device, start_ns, lost_ns
FROM xplane_problems
LEFT JOIN _planes USING (trace_id, plane_index)

UNION ALL BY NAME

SELECT
    run,
    trace_id,
    'outdated' AS problem,
    'its steps and causes were derived by an older release, and may be wrong; run `steplake refresh`' AS message
FROM xplane_spaces
WHERE coalesce(rule_version, 0) < 3;
