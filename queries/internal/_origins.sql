-- Each trace with the process and the capture that it came from, which only a profile has.
-- Uses: _hosts, traces
CREATE OR REPLACE VIEW _origins AS
SELECT run, trace_id, h.host, capture, records_memory FROM traces LEFT JOIN _hosts AS h USING (trace_id);
