-- Question: What changed between two runs?
-- Row: One op of either run, the largest change in time first. Call it as regressions('base',
--   'candidate'); `steplake compare` adds the verdict. Either name may be RUN@CAPTURE. A name
--   without any ops is an error.
-- Profiles: XLA's ops are matched by what they are, not by their numbers. Without step markers, each
--   execution of an op's program counts as a step.
-- Columns:
--   device: The device, without a profile's host.
--   op_name: The op.
--   op_type: Its type.
--   module: The XLA module that it belongs to, if any.
--   status: added, removed or both.
--   base_ns: Its median time per step in the base run.
--   candidate_ns: The same in the candidate.
--   change_ns: The difference, taking an absent op as 0.
--   base_spread_ns: The interquartile range of its time in the base run.
--   candidate_spread_ns: The same in the candidate.
--   base_bytes: The median that it allocates per step in the base run.
--   candidate_bytes: The same in the candidate.
--   change_bytes: The difference, taking an absent op as 0. NULL if either run recorded no memory.
--   base_spread_bytes: The interquartile range of that in the base run.
--   candidate_spread_bytes: The same in the candidate.
--   base_steps: In how many steps of the base run it ran.
--   candidate_steps: The same in the candidate.
--   base_op_name: The op's name in the base run, where XLA may have numbered it otherwise.
--   framework_name: The op of the model that an XLA op stands for.
--   source_line: FILE:LINE of that op.
-- Uses: _matched_ops
CREATE OR REPLACE MACRO regressions(base, candidate) AS TABLE
WITH found AS MATERIALIZED (
    SELECT * FROM _matched_ops([base, candidate])
),

-- A mistyped name would look like a run whose ops were all removed.
unknown AS (
    SELECT error('regressions: no run or capture with ops is named ''' || coalesce(name, 'NULL') || '''') AS member
    FROM (SELECT unnest([base, candidate]::VARCHAR[]) AS name)
    ANTI JOIN found ON member = name
),

matched AS MATERIALIZED (
    SELECT * FROM found
    UNION ALL BY NAME
    SELECT member::VARCHAR AS member FROM unknown
)

SELECT
    coalesce(c.unit, b.unit) AS device,
    coalesce(c.op_name, b.op_name) AS op_name,
    coalesce(c.op_type, b.op_type) AS op_type,
    coalesce(c.module, b.module) AS module,
    CASE WHEN b.member IS NULL THEN 'added' WHEN c.member IS NULL THEN 'removed' ELSE 'both' END AS status,
    b.median_ns AS base_ns,
    c.median_ns AS candidate_ns,
    _bigint(coalesce(c.median_ns::HUGEINT - b.median_ns, c.median_ns, -b.median_ns::HUGEINT)) AS change_ns,
    b.spread_ns AS base_spread_ns,
    c.spread_ns AS candidate_spread_ns,
    b.median_bytes AS base_bytes,
    c.median_bytes AS candidate_bytes,
    CASE WHEN bool_and(b.records_memory IS NOT false AND c.records_memory IS NOT false) OVER () THEN
        _bigint(coalesce(c.median_bytes::HUGEINT - b.median_bytes, c.median_bytes, -b.median_bytes::HUGEINT))
    END AS change_bytes,
    b.spread_bytes AS base_spread_bytes,
    c.spread_bytes AS candidate_spread_bytes,
    coalesce(b.steps, 0) AS base_steps,
    coalesce(c.steps, 0) AS candidate_steps,
    b.op_name AS base_op_name,
    coalesce(c.framework_name, b.framework_name) AS framework_name,
    coalesce(c.source_line, b.source_line) AS source_line
FROM (SELECT * FROM matched WHERE member = base) AS b
FULL JOIN (SELECT * FROM matched WHERE member = candidate) AS c USING (op_key)
ORDER BY abs(change_ns::HUGEINT) DESC NULLS LAST, abs(change_bytes::HUGEINT) DESC, 1, 2;
