-- A stat's value as text, whichever type it has.
CREATE OR REPLACE MACRO _stat_text(ref_name, str_value, int64_value, uint64_value) AS
coalesce(ref_name, str_value, int64_value::VARCHAR, uint64_value::VARCHAR);
