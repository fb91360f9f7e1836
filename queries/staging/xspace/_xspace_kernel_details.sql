-- Feeds: _kernel_details
-- Uses: xplane_event_stats
CREATE OR REPLACE VIEW _xspace_kernel_details AS
SELECT trace_id, event_id AS source_row, max(coalesce(ref_name, str_value)) AS detail
FROM xplane_event_stats
WHERE name = 'kernel_details'
GROUP BY ALL;
