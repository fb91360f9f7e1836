-- step_causes and between_steps together. Each instant goes to the claim of the lowest level, as docs/explain.md lists
-- them, and within a level to the one that ends last.
-- Uses: _cause_claims, _cause_windows
CREATE OR REPLACE VIEW _causes AS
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

clipped AS MATERIALIZED (
    SELECT
        window_id,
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
    SELECT window_id, 8 AS level, 'host' AS cause, 0 AS from_ns, length_ns AS to_ns FROM windows
),

-- From each start to the next: the end and the name of each level's furthest claim so far, as one number.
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
    FROM (SELECT *, (to_ns::HUGEINT << 64) + hash(level, cause, name) AS claim FROM clipped)
    WINDOW so_far AS (PARTITION BY window_id ORDER BY from_ns)
    QUALIFY next_ns IS NULL OR next_ns > idle_from_ns
),

shares AS (
    SELECT
        window_id,
        _unsigned(furthest[place]) AS name_hash,
        sum(greatest(0,
            least(next_ns, ends[place]) - greatest(idle_from_ns, list_max(ends[:place - 1]))
        ))::BIGINT AS part_ns
    FROM (
        SELECT *, [(claim >> 64)::BIGINT FOR claim IN furthest] AS ends, unnest(range(1, 8)) AS place FROM swept
    )
    WHERE ends[place] > idle_from_ns
    GROUP BY ALL
),

idle_parts AS MATERIALIZED (
    SELECT
        window_id,
        CASE WHEN is_in_doubt AND level > 3 THEN 'unknown' ELSE cause END AS cause,
        CASE WHEN is_in_doubt AND level > 3 THEN NULL ELSE name END AS name,
        part_ns
    FROM shares
    JOIN (SELECT DISTINCT hash(level, cause, name) AS name_hash, level, cause, name FROM clipped WHERE level > 1)
        USING (name_hash)
    JOIN windows USING (window_id)
),

parts AS (
    SELECT *, part_ns AS named_ns FROM idle_parts
    UNION ALL BY NAME
    SELECT window_id, 'compute' AS cause, (length_ns - coalesce(sum(part_ns), 0))::BIGINT AS part_ns
    FROM windows
    LEFT JOIN idle_parts USING (window_id)
    GROUP BY window_id, length_ns
    UNION ALL BY NAME
    -- Ops run side by side, and the costliest is the one with the most time of its own.
    SELECT window_id, cause, name, to_ns - from_ns AS named_ns FROM clipped WHERE level = 1
),

by_name AS (
    SELECT window_id, cause, name, sum(part_ns) AS part_ns, sum(named_ns) AS named_ns FROM parts GROUP BY ALL
),

by_cause AS (
    SELECT
        window_id,
        cause,
        sum(part_ns)::BIGINT AS duration_ns,
        max(named_ns) FILTER (name IS NOT NULL AND named_ns > 0) AS most_ns,
        -- A call that is a sliver of the host's time would take the blame for what has no name.
        CASE WHEN cause <> 'host' OR 4 * most_ns >= coalesce(sum(part_ns) FILTER (name IS NULL), 0)
            THEN arg_max(name, _in_order(_bigint(named_ns), hash(name) >> 2)) FILTER (named_ns > 0) END AS detail
    FROM by_name
    GROUP BY window_id, cause
    HAVING duration_ns > 0
)

SELECT
    run, step, trace_id, cause, duration_ns, duration_ns / length_ns AS share, detail,
    CASE WHEN detail IS NOT NULL THEN least(most_ns, duration_ns)::BIGINT END AS detail_ns, device, occurrence,
    is_between, start_ns,
    CASE WHEN is_judged THEN duration_ns / sum(duration_ns) FILTER (is_judged) OVER (PARTITION BY run) END AS run_share
FROM by_cause
JOIN windows USING (window_id);
