-- Sort a run's profiles into captures, and name the processes of each.
-- - A capture is one folder under `plugins/profile`. Folders whose profiles overlap in time are one capture, since each
--   host names its folder by its own clock. If a host has a later profile in the same folder, that is the capture
--   `NAME#2`.
-- - Devices are named `HOST/GPU:0`, with the file's stem if the profile names no host. Where a capture has several
--   processes on one host, the views use the file's stem, `HOST#STEM` or `HOST#1`: the first that holds the host's name
--   and tells them apart. The tables keep the plain host.
-- Uses: traces
CREATE OR REPLACE VIEW _hosts AS
WITH files AS (
    SELECT
        run, trace_id, host, start_ns AS epoch_ns, end_ns AS stop_ns, source, source_offset, wall_time,
        regexp_extract(source, '/plugins/profile/([^/]+)/[^/]*$', 1) AS folder,
        -- As in families/xspace/columns.py.
        regexp_extract(source, '([^/]*?)(\.xplane)?(\.(pb|pbtxt|binpb|txt|json|riegeli))?(\.(gz|zst))?$', 1) AS stem
    FROM traces
    WHERE host IS NOT NULL
),

-- In one folder, a host's later profile is a later capture. Without times, only one from the same file is.
later AS (
    SELECT
        *,
        CASE
            WHEN stop_ns IS NOT NULL THEN coalesce(epoch_ns >= max(stop_ns) OVER earlier, false)
            ELSE row_number() OVER (PARTITION BY run, source, host ORDER BY source_offset, wall_time, trace_id) > 1
        END AS is_later
    FROM files
    WINDOW earlier AS (
        PARTITION BY run, folder, host ORDER BY epoch_ns, trace_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

turns AS (
    SELECT
        *,
        count(*) FILTER (is_later) OVER (
            PARTITION BY run, folder, host, CASE WHEN stop_ns IS NULL THEN source END
            ORDER BY epoch_ns, source_offset, wall_time, trace_id
        ) AS turn
    FROM later
),

-- Each host names its folder by the second at which it stopped, so folders that overlap in time are one capture.
folders AS (
    SELECT
        run,
        folder,
        turn,
        min(epoch_ns) AS first_ns,
        CASE WHEN count(stop_ns) > 0 AND first_ns < max(max(stop_ns)) OVER earlier THEN NULL ELSE folder END AS opens
    FROM turns
    GROUP BY run, folder, turn
    WINDOW earlier AS (
        PARTITION BY run, turn ORDER BY min(epoch_ns), folder ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

captures AS (
    SELECT
        run,
        folder,
        turn,
        last_value(opens IGNORE NULLS) OVER (PARTITION BY run, turn ORDER BY first_ns, folder)
            || CASE WHEN turn > 0 THEN '#' || (turn + 1) ELSE '' END AS capture
    FROM folders
)

SELECT
    trace_id,
    CASE
        WHEN count(*) OVER same_host = 1 THEN t.host
        WHEN count(*) OVER (PARTITION BY run, capture, stem) = 1 AND contains(stem, t.host) THEN stem
        WHEN count(*) OVER (PARTITION BY run, capture, t.host, stem) = 1 THEN t.host || '#' || stem
        ELSE t.host || '#' || row_number() OVER (same_host ORDER BY source, epoch_ns, trace_id)
    END AS host,
    t.host AS recorded_host,
    capture
FROM turns AS t
JOIN captures USING (run, folder, turn)
WINDOW same_host AS (PARTITION BY run, capture, t.host);
