-- Each op once, though several runs may have it.
-- Uses: op_kinds
CREATE OR REPLACE VIEW _op_kinds AS
SELECT * EXCLUDE (run, step, trace_id) FROM op_kinds QUALIFY row_number() OVER (PARTITION BY op_id) = 1;
