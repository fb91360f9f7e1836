-- Each instant goes to the claim of the lowest level, as docs/explain.md lists them, and within a level to the one that
-- ends last. A window's rows depend on no other window, so sql/slices.py may compute a few at a time.
-- Uses: _cause_claims, _cause_windows
CREATE OR REPLACE VIEW _window_causes AS
WITH windows AS MATERIALIZED (
    SELECT *, row_number() OVER () AS window_id FROM _cause_windows
),

-- Claims meet windows on a grid of cells about a step long, since a join on overlap alone would compare all pairs.
grids AS MATERIALIZED (
    SELECT
        trace_id,
        min(start_ns) AS origin_ns,
        least(max(start_ns::HUGEINT + length_ns) - origin_ns, _max_bigint())::BIGINT AS extent_ns,
        greatest(quantile_disc(length_ns, 0.75), extent_ns // (64 * count(*))) AS cell_ns
    FROM windows
    GROUP BY ALL
),

window_cells AS (
    SELECT
        *,
        _bigint(start_ns::HUGEINT - origin_ns) AS opens_ns,
        unnest(generate_series(opens_ns // cell_ns, _bigint((opens_ns::HUGEINT + length_ns - 1) // cell_ns))) AS cell
    FROM windows
    JOIN grids USING (trace_id)
),

claims AS (
    SELECT
        *,
        greatest(0, start_ns - origin_ns) AS begins_ns,
        least(start_ns + duration_ns - origin_ns, extent_ns) AS ends_ns
    FROM _cause_claims
    JOIN grids USING (trace_id)
    WHERE start_ns + duration_ns > origin_ns AND start_ns::HUGEINT - origin_ns < extent_ns
),

claim_cells AS (
    SELECT *, unnest(generate_series(begins_ns // cell_ns, (ends_ns - 1) // cell_ns)) AS cell FROM claims
),

clipped AS (
    SELECT
        window_id,
        is_in_doubt,
        CASE
            WHEN standing = 'device' AND c.device = w.device
                THEN CASE cause WHEN 'compute' THEN 1 WHEN 'copy' THEN 2 ELSE 3 END
            WHEN standing = 'waiting' THEN CASE cause WHEN 'input' THEN 4 ELSE 5 END
            WHEN standing = 'device' AND (on_accelerator OR NOT is_accelerator) THEN 6
            ELSE 7
        END AS level,
        -- Beside an accelerator, what the CPU computes is the host's work.
        CASE WHEN level = 7 AND cause = 'compute' THEN 'host' ELSE cause END AS cause,
        name,
        greatest(0, begins_ns - opens_ns) AS from_ns,
        least(ends_ns - opens_ns, length_ns) AS to_ns
    FROM claim_cells AS c
    JOIN window_cells AS w USING (trace_id, cell)
    WHERE from_ns < to_ns AND cell = greatest(begins_ns, opens_ns) // w.cell_ns
    UNION ALL BY NAME
    SELECT window_id, is_in_doubt, 8 AS level, 'host' AS cause, 0 AS from_ns, length_ns AS to_ns FROM windows
),

-- One number stands for a cause and a name, since joining many millions of parts to their text would hold them all.
tagged AS MATERIALIZED (
    SELECT
        window_id, level, from_ns, to_ns,
        CASE WHEN NOT (is_in_doubt AND level > 3) THEN name END AS known_name,
        CASE WHEN known_name IS NULL THEN 0 ELSE (hash(known_name) >> 5)::BIGINT + 1 END * 8
            + list_position(_causes_by_number(), CASE WHEN is_in_doubt AND level > 3 THEN 'unknown' ELSE cause END)
            AS tag
    FROM clipped
),

-- From each start to the next: the end and the tag of each level's furthest claim so far, as one number.
-- With max in place of arg_max, DuckDB would seek the window's first row again for every row.
swept AS (
    SELECT
        window_id,
        greatest(from_ns, arg_max(to_ns, to_ns) FILTER (level = 1) OVER so_far) AS idle_from_ns,
        lead(from_ns) OVER so_far AS next_ns,
        [
            arg_max(claim, claim) FILTER (level = 2) OVER so_far,
            arg_max(claim, claim) FILTER (level = 3) OVER so_far,
            arg_max(claim, claim) FILTER (level = 4) OVER so_far,
            arg_max(claim, claim) FILTER (level = 5) OVER so_far,
            arg_max(claim, claim) FILTER (level = 6) OVER so_far,
            arg_max(claim, claim) FILTER (level = 7) OVER so_far,
            arg_max(claim, claim) FILTER (level = 8) OVER so_far
        ] AS furthest
    FROM (SELECT *, (to_ns::HUGEINT << 64) + tag AS claim FROM tagged)
    WINDOW so_far AS (PARTITION BY window_id ORDER BY from_ns)
    QUALIFY next_ns IS NULL OR next_ns > idle_from_ns
),

shares AS (
    SELECT
        window_id,
        (furthest[place] & _max_bigint())::BIGINT AS tag,
        greatest(0, least(next_ns, ends[place]) - greatest(idle_from_ns, list_max(ends[:place - 1]))) AS part_ns
    FROM (
        SELECT *, [(claim >> 64)::BIGINT FOR claim IN furthest] AS ends, unnest(range(1, 8)) AS place FROM swept
    )
    WHERE ends[place] > idle_from_ns AND part_ns > 0
),

parts AS (
    SELECT *, part_ns AS named_ns FROM shares
    UNION ALL BY NAME
    SELECT window_id, list_position(_causes_by_number(), 'compute') AS tag, 0 AS part_ns FROM windows
    UNION ALL BY NAME
    -- Ops run side by side, and the costliest is the one with the most time of its own.
    SELECT window_id, tag, to_ns - from_ns AS named_ns FROM tagged WHERE level = 1
),

by_name AS (
    SELECT window_id, tag, tag >= 8 AS is_named, sum(part_ns) AS part_ns, sum(named_ns) AS named_ns
    FROM parts
    GROUP BY window_id, tag
),

by_cause AS (
    SELECT
        window_id,
        _causes_by_number()[tag % 8] AS cause,
        sum(part_ns)::BIGINT AS idle_ns,
        max(named_ns) FILTER (is_named AND named_ns > 0) AS most_ns,
        arg_max(tag, _in_order(_bigint(named_ns), tag >> 1)) FILTER (is_named AND named_ns > 0) AS costliest,
        coalesce(sum(part_ns) FILTER (NOT is_named), 0) AS unnamed_ns
    FROM by_name
    GROUP BY window_id, tag % 8
),

-- The device computes whenever it is not idle.
timed AS (
    SELECT
        *,
        length_ns - (sum(idle_ns) OVER (PARTITION BY window_id))::BIGINT AS busy_ns,
        idle_ns + CASE WHEN cause = 'compute' THEN busy_ns ELSE 0 END AS duration_ns,
        -- A call that is a sliver of the host's time would take the blame for what has no name.
        CASE WHEN cause <> 'host' OR 4 * most_ns >= unnamed_ns THEN known_name END AS detail
    FROM by_cause
    JOIN windows USING (window_id)
    LEFT JOIN (SELECT DISTINCT tag AS costliest, known_name FROM tagged) USING (costliest)
)

SELECT
    run, step, trace_id, cause, duration_ns, duration_ns / length_ns AS share, detail,
    CASE WHEN detail IS NOT NULL THEN least(most_ns, duration_ns)::BIGINT END AS detail_ns, device, occurrence,
    is_between, start_ns, is_judged
FROM timed
WHERE duration_ns > 0;
