-- Feeds: _with_memory
-- Uses: device_stats, timelines
CREATE OR REPLACE VIEW _step_stats_with_memory AS
SELECT DISTINCT trace_id FROM device_stats ANTI JOIN timelines USING (trace_id);
