-- xplane_events with times in nanoseconds, counted from 1970 where the profile says when it began.
CREATE OR REPLACE VIEW _events AS
WITH epochs AS (
    SELECT trace_id, max(coalesce(int64_value, TRY_CAST(uint64_value AS BIGINT))) AS epoch_ns
    FROM xplane_plane_stats
    WHERE name = 'profile_start_time'
    GROUP BY trace_id
    HAVING epoch_ns BETWEEN 0 AND 4000000000000000000
)

SELECT
    e.*,
    starts_with(plane, '/device:') AS on_device,
    CASE
        WHEN abs(line_timestamp_ns // 1000) < 100000000000000
            THEN coalesce(epoch_ns, 0) + line_timestamp_ns + offset_ps // 1000
        -- Early profilers counted lines from 1970 already.
        WHEN line_timestamp_ns BETWEEN 0 AND 9000000000000000000 THEN line_timestamp_ns + offset_ps // 1000
    END AS start_ns,
    -- The difference of the rounded ends, so that events that nest in picoseconds still do.
    CASE WHEN duration_ps BETWEEN 0 AND 1000000000000000000 THEN (coalesce(offset_ps % 1000, 0) + duration_ps) // 1000 END
        AS duration_ns
FROM xplane_events AS e
LEFT JOIN epochs USING (trace_id);
