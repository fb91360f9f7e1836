-- Question: Where does a profile's time go, counting nested events once?
-- Row: One event of a profile, op or not. Lines may repeat each other's time, so sum within one
--   line.
-- Note: Step statistics have no nested events, and give no rows here.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The message that the step came from.
--   device: The device.
--   line: The thread, stream or derived line.
--   name: The event's name.
--   event_id: Joins to xplane_events.
--   depth: How many events of its line enclose it; NULL for an event without duration.
--   start_ns: When it began.
--   duration_ps: How long it lasted.
--   self_ps: That, less the events directly inside it.
--   self_ns: The same, rounded to nanoseconds.
CREATE OR REPLACE VIEW event_self_times AS
WITH spans AS MATERIALIZED (
    SELECT
        trace_id,
        plane_index,
        line_index,
        event_id,
        offset_ps,
        offset_ps + duration_ps AS end_ps,
        row_number() OVER (PARTITION BY trace_id, plane_index, line_index ORDER BY offset_ps, duration_ps DESC, event_id) AS place
    FROM xplane_events
    WHERE duration_ps BETWEEN 1 AND 1000000000000000000 AND offset_ps < 8000000000000000000
),

-- Count the open events at each start. An end (place 0) sorts before a start at the same time.
edges AS (
    SELECT *, offset_ps AS at_ps, 1 AS change FROM spans
    UNION ALL
    SELECT * REPLACE (0 AS place), end_ps, -1 FROM spans
),

nested AS MATERIALIZED (
    SELECT
        *,
        (sum(change) OVER (
            PARTITION BY trace_id, plane_index, line_index ORDER BY at_ps, place ROWS UNBOUNDED PRECEDING
        ) - 1)::BIGINT AS depth
    FROM edges
    QUALIFY change = 1
),

children AS (
    SELECT parent.trace_id, parent.event_id, sum(greatest(0, least(child.end_ps, parent.end_ps) - child.offset_ps)) AS child_ps
    FROM (SELECT *, depth - 1 AS parent_depth FROM nested WHERE depth > 0) AS child
    ASOF JOIN nested AS parent
        ON parent.trace_id = child.trace_id AND parent.plane_index = child.plane_index
        AND parent.line_index = child.line_index AND parent.depth = child.parent_depth AND child.place > parent.place
    GROUP BY ALL
)

SELECT
    run,
    step,
    trace_id,
    device,
    line,
    name,
    event_id,
    depth,
    start_ns,
    duration_ps,
    greatest(0, duration_ps - coalesce(child_ps, 0))::BIGINT AS self_ps,
    round(self_ps / 1000)::BIGINT AS self_ns
FROM _events
LEFT JOIN (SELECT trace_id, event_id, depth FROM nested) USING (trace_id, event_id)
LEFT JOIN children USING (trace_id, event_id);
