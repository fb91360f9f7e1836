-- _step_figures without the side steps.
-- Uses: _side_steps, _step_figures
CREATE OR REPLACE VIEW _main_steps AS
FROM _step_figures ANTI JOIN _side_steps USING (trace_id, step, occurrence);
