-- Question: What was compiled, and for which shapes?
-- Row: One call that traced or compiled a function, in order of time.
-- Columns:
--   run: The run.
--   step: The step.
--   trace_id: The profile.
--   function: The function.
--   start_ns: When the call began.
--   duration_ns: How long the whole call took.
--   input_shapes: Those of that function's next new program; NULL if the profile stores none.
-- Uses: _all_program_runs, _host_spans, _stored_programs
CREATE OR REPLACE VIEW compilations AS
-- The compiler's own threads record its parts.
WITH outermost AS (
    FROM _host_spans
    WHERE cause = 'compile'
    QUALIFY (start_ns + duration_ns <= max(start_ns + duration_ns) OVER (
        PARTITION BY trace_id ORDER BY start_ns, duration_ns DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AND contains(name, '::')) IS NOT TRUE
),

first_runs AS (
    SELECT trace_id, _function_key(module) AS function_key, input_shapes, min(start_ns) AS first_ns
    FROM _all_program_runs
    JOIN _stored_programs USING (trace_id, module, program_id)
    GROUP BY trace_id, module, program_id, input_shapes
)

SELECT run, step, s.trace_id, name AS function, start_ns, duration_ns, arg_min(input_shapes, first_ns) AS input_shapes
FROM outermost AS s
LEFT JOIN first_runs AS f
    ON f.trace_id = s.trace_id AND function_key = _function_key(name) AND first_ns - duration_ns // 2 >= start_ns
WHERE _is_chosen(step)
GROUP BY ALL
ORDER BY run, start_ns, function;
