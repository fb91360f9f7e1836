-- Only some profiles record their allocator's events.
-- Feeds: _without_memory
-- Uses: xplane_events, xplane_spaces
CREATE OR REPLACE VIEW _xspace_without_memory AS
SELECT trace_id FROM xplane_spaces
ANTI JOIN (SELECT DISTINCT trace_id FROM xplane_events WHERE name = 'MemoryAllocation') USING (trace_id);
