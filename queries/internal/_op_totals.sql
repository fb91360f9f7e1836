-- Each op's calls and time in a whole run.
-- Uses: _op_kinds, _places, op_runs
CREATE OR REPLACE VIEW _op_totals AS
WITH places AS MATERIALIZED (
    FROM _places
),

totals AS (
    SELECT place, op_id, count(*) AS runs, sum(duration_ns) AS total_ns
    FROM op_runs
    JOIN places USING (trace_id)
    GROUP BY ALL
)

SELECT
    run, place, total_ns, calls AS each_calls,
    k.* REPLACE (_renamed(device, new_host, old_length) AS device, runs::HUGEINT * calls AS calls)
FROM totals
JOIN (SELECT DISTINCT * EXCLUDE (trace_id) FROM places) USING (place)
JOIN _op_kinds AS k USING (op_id);
