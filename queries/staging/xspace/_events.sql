-- xplane_events with times in nanoseconds, counted from 1970 where the profile says when it began.
-- Uses: _completed_events, _planes
CREATE OR REPLACE VIEW _events AS
SELECT
    e.* EXCLUDE (device),
    p.device,
    starts_with(plane, '/device:') AS on_device,
    starts_with(plane, '/device:GPU') AS on_gpu,
    on_device AND starts_with(line, 'Stream #') AS on_stream,
    is_outdated,
    -- A TPU also reports times by its own clock. They are the better ones, and those that xprof uses.
    coalesce(device_offset_ps, offset_ps) AS from_ps,
    coalesce(device_duration_ps, duration_ps) AS length_ps,
    CASE
        WHEN time_fault = 'other_clock' THEN NULL
        WHEN line_timestamp_ns BETWEEN -_longest_ns() AND _longest_ns()
            THEN coalesce(epoch_ns, 0) + line_timestamp_ns + from_ps // 1000
        -- Early profilers counted lines from 1970 already.
        WHEN line_timestamp_ns BETWEEN 0 AND _latest_ns() THEN line_timestamp_ns + from_ps // 1000
    END AS start_ns,
    -- The difference of the rounded ends, so that events that nest in picoseconds still do.
    CASE
        WHEN time_fault = 'late_end' THEN NULL
        WHEN length_ps BETWEEN 0 AND _longest_ps() THEN (coalesce(from_ps % 1000, 0) + length_ps) // 1000
    END AS duration_ns
FROM _completed_events AS e
-- Every event has a plane. After an inner join DuckDB would expect few rows, and build hash tables of them.
LEFT JOIN _planes AS p USING (trace_id, plane_index);
