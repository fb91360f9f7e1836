-- A GPU with launches and no kernels.
SELECT device FROM _op_totals
WHERE run = getvariable('run')
GROUP BY device HAVING bool_or(role = 'launch') AND NOT bool_or(role = 'compute')
ORDER BY device LIMIT 1;
