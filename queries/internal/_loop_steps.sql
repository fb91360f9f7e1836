-- The steps of each member, for each host. Only a capture is known to hold every step of its time, so only it has
-- periods.
-- Uses: _device_steps, _members
CREATE OR REPLACE MACRO _loop_steps(names) AS TABLE
SELECT
    member, trace_id, step, occurrence, coalesce(capture, trace_id::VARCHAR) AS repeat, max(wall_ns) AS wall_ns,
    max(period_ns) AS period_ns, NULL::VARCHAR AS program, capture
FROM _device_steps
JOIN _members(names) USING (trace_id)
WHERE wall_ns IS NOT NULL
GROUP BY ALL;
