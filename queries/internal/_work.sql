-- `ops`, with the further columns that other views need.
CREATE OR REPLACE VIEW _work AS
SELECT * FROM _step_stats_work
UNION ALL
SELECT * FROM _profile_work;
