-- step_causes and between_steps together, with each row's share of its run. Side steps have none.
-- Uses: _all_cause_parts, _hosts, _side_steps
CREATE OR REPLACE VIEW _causes AS
-- A host without steps beside hosts with them only coordinates, and its time is not the run's.
WITH judged AS (
    SELECT
        trace_id, nullif(host, recorded_host) AS new_host, length(recorded_host) AS old_length,
        has_steps OR NOT bool_or(has_steps) OVER (PARTITION BY run, capture) AS is_judged
    FROM (SELECT run, trace_id, count(step) > 0 AS has_steps FROM _all_cause_parts GROUP BY ALL)
    LEFT JOIN _hosts USING (trace_id)
)

SELECT
    run, step, trace_id, cause, duration_ns, duration_ns / length_ns AS share, detail, detail_ns,
    _renamed(device, new_host, old_length) AS device, occurrence, is_between, start_ns,
    CASE WHEN counts THEN duration_ns / sum(duration_ns) FILTER (counts) OVER (PARTITION BY run) END AS run_share
FROM (
    SELECT *, is_judged AND is_side IS NULL AS counts
    FROM _all_cause_parts
    JOIN judged USING (trace_id)
    LEFT JOIN _side_steps USING (trace_id, step, occurrence)
)
WHERE _is_chosen(step);
