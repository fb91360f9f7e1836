-- Feeds: _without_memory
-- Uses: timelines
CREATE OR REPLACE VIEW _step_stats_without_memory AS
SELECT trace_id FROM timelines;
