-- Only some profiles record their allocator's events.
-- Feeds: _with_memory
-- Uses: xplane_events
CREATE OR REPLACE VIEW _xspace_with_memory AS
SELECT DISTINCT trace_id FROM xplane_events WHERE name = 'MemoryAllocation';
