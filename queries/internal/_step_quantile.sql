-- An aggregate: a quantile over steps, or over the time outside steps if there are none.
CREATE OR REPLACE MACRO _step_quantile(step, value, fraction) AS
round(coalesce(
    quantile_cont(CASE WHEN step IS NOT NULL THEN value END, fraction),
    quantile_cont(CASE WHEN step IS NULL THEN value END, fraction)
))::BIGINT;
