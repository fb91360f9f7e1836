-- Feeds: _input_waits
-- Uses: xplane_input_waits
CREATE OR REPLACE VIEW _xspace_input_waits AS
SELECT run, stage, label, wait_ns FROM xplane_input_waits;
