-- Everything that may account for a part of a step, whichever step it belongs to.
-- `standing` says when it counts: on the step's own device, while that waits, or only if nothing else is known.
-- Uses: _host_spans, _lost_time, _work
CREATE OR REPLACE VIEW _cause_claims AS
WITH work AS (
    SELECT
        trace_id, device, op_name AS name, start_ns, duration_ns, role,
        _is_accelerator(device) AS on_accelerator,
        CASE
            WHEN role = 'launch' THEN CASE WHEN _waits_for(op_type) = 'input' THEN 'input' ELSE 'host' END
            WHEN role = 'compute' THEN coalesce(_waits_for(op_type), 'compute')
            WHEN role = 'transfer' THEN 'copy'
            WHEN role = 'call' THEN 'unknown'  -- step statistics do not show the inside of what XLA compiled
            ELSE role
        END AS cause
    FROM _work
    -- tf.data works ahead on the host. Only a wait for it counts, and _host_spans has those.
    WHERE (role <> 'input' OR _is_accelerator(device)) AND (role <> 'call' OR by_executor) AND duration_ns > 0
)

SELECT
    trace_id, device, on_accelerator, cause, name, start_ns, duration_ns,
    CASE
        WHEN cause = 'input' AND role <> 'input' THEN 'waiting'
        WHEN role IN ('launch', 'call') OR (role = 'compute' AND cause = 'copy') THEN 'last'
        ELSE 'device'
    END AS standing
FROM work

UNION ALL BY NAME

SELECT trace_id, device, 'unknown' AS cause, start_ns, duration_ns, 'device' AS standing FROM _lost_time

UNION ALL BY NAME

SELECT trace_id, cause, name, start_ns, duration_ns, CASE WHEN cause = 'host' THEN 'last' ELSE 'waiting' END AS standing
FROM _host_spans;
