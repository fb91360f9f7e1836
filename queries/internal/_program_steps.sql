-- What stands in for _loop_steps without step markers: the executions of each member's costliest module, on the
-- device where it takes longest. A program that is compiled again keeps its module, so that stall shows in a period.
-- Uses: _members, _program_runs
CREATE OR REPLACE MACRO _program_steps(names) AS TABLE
WITH executions AS MATERIALIZED (
    SELECT member, trace_id, capture, device, module, start_ns, duration_ns AS wall_ns
    FROM _program_runs
    JOIN _members(names) USING (trace_id)
    WHERE is_single AND duration_ns IS NOT NULL AND module IS NOT NULL
),

modules AS (
    SELECT member, module, sum(wall_ns) / nullif(max(sum(wall_ns)) OVER (PARTITION BY member), 0) AS share
    FROM executions
    GROUP BY member, module
),

-- Where two modules cost about the same, every member must choose the same one.
chosen AS (
    SELECT DISTINCT ON (member) member, module
    FROM (SELECT *, sum(share) OVER (PARTITION BY module) AS shares FROM modules)
    WHERE share >= 0.25
    ORDER BY member, round(shares, 6) DESC, module
),

costliest AS (
    SELECT member, trace_id, device, module
    FROM executions
    JOIN chosen USING (member, module)
    GROUP BY member, trace_id, device, module
    QUALIFY row_number() OVER (PARTITION BY member, trace_id ORDER BY sum(wall_ns) DESC, device) = 1
)

SELECT
    member, trace_id, row_number() OVER in_time AS step, 1 AS occurrence, capture AS repeat, wall_ns,
    _bigint(lead(start_ns::HUGEINT) OVER in_time - start_ns) AS period_ns, module AS program, capture
FROM executions
JOIN costliest USING (member, trace_id, device, module)
WINDOW in_time AS (PARTITION BY member, trace_id ORDER BY start_ns);
