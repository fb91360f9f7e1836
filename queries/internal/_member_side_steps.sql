-- _side_steps for members that are compared. Each takes, of its own kinds, the one that leads in the most members.
-- Uses: _members, _steps
CREATE OR REPLACE MACRO _member_side_steps(names) AS TABLE
WITH steps AS MATERIALIZED (
    SELECT member, trace_id, step, occurrence, step_kind, wall_ns
    FROM _steps
    JOIN _members(names) USING (trace_id)
    WHERE step_kind IS NOT NULL
),

shares AS (
    SELECT member, step_kind, sum(wall_ns) / nullif(sum(sum(wall_ns)) OVER (PARTITION BY member), 0) AS share
    FROM steps
    GROUP BY member, step_kind
),

ranked AS (
    SELECT *, sum(leads::INTEGER) OVER same_kind AS votes, round(sum(share) OVER same_kind, 6) AS in_all
    FROM (SELECT *, share = max(share) OVER (PARTITION BY member) AS leads FROM shares)
    WINDOW same_kind AS (PARTITION BY step_kind)
),

side_kinds AS (
    SELECT member, step_kind
    FROM ranked
    QUALIFY row_number() OVER (PARTITION BY member ORDER BY votes DESC NULLS LAST, in_all DESC NULLS LAST, step_kind) > 1
)

SELECT member, trace_id, step, occurrence, step_kind FROM steps JOIN side_kinds USING (member, step_kind);
