-- What stands in for _loop_steps without step markers: the executions of each member's costliest module, on the
-- device where it takes longest. A program that is compiled again keeps its module, so that stall shows in a period.
-- Uses: _members, _program_runs
CREATE OR REPLACE MACRO _program_steps(names) AS TABLE
WITH executions AS MATERIALIZED (
    SELECT member, trace_id, capture, device, module, start_ns, _bigint(duration_ns) AS wall_ns
    FROM _program_runs
    JOIN _members(names) USING (trace_id)
    WHERE is_single AND _bigint(duration_ns) IS NOT NULL AND module IS NOT NULL
),

costliest AS (
    SELECT member, trace_id, device, module
    FROM (
        SELECT
            member, trace_id, device, module, sum(wall_ns) AS device_ns,
            sum(sum(wall_ns)) OVER (PARTITION BY member, module) AS module_ns
        FROM executions
        GROUP BY member, trace_id, device, module
    )
    QUALIFY dense_rank() OVER (PARTITION BY member ORDER BY module_ns DESC, module) = 1
        AND row_number() OVER (PARTITION BY member, trace_id, module ORDER BY device_ns DESC, device) = 1
)

SELECT
    member, trace_id, row_number() OVER in_time AS step, 1 AS occurrence, capture AS repeat, wall_ns,
    _bigint(lead(start_ns::HUGEINT) OVER in_time - start_ns) AS period_ns, module AS program
FROM executions
JOIN costliest USING (member, trace_id, device, module)
WINDOW in_time AS (PARTITION BY member, trace_id ORDER BY start_ns);
