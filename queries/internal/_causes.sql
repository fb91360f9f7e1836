-- step_causes and between_steps together.
-- Uses: _window_causes
CREATE OR REPLACE VIEW _causes AS
SELECT
    * EXCLUDE (is_judged),
    CASE WHEN is_judged THEN duration_ns / sum(duration_ns) FILTER (is_judged) OVER (PARTITION BY run) END AS run_share
FROM _window_causes;
