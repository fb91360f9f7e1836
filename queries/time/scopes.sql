-- Question: Which layer costs most?
-- Row: One name prefix on one device. A scope includes those below it, so sum within one depth.
-- Profiles: An XLA op goes under its framework_name in op_costs, on every platform, or else under its
--   module. That view's `layer` joins a layer's forward and backward scopes.
-- Columns:
--   run: The run.
--   device: The device.
--   scope: A prefix of op names that ends before a slash. An op that is named as the scope belongs to it.
--   depth: How many parts it has.
--   total_ns: Compute time of its ops in the whole run.
--   backward_ns: The part of that in the backward pass: under gradients/, gradient_tape/ or JAX's
--     transpose(jvp(.
--   share: Its part of all compute time in the run.
--   op_count: Distinct ops under it.
-- Uses: _op_totals
CREATE OR REPLACE VIEW scopes AS
WITH named AS (
    SELECT run, device, total_ns AS duration_ns, coalesce(framework_name, module || '/' || op_name, op_name) AS scope_name
    FROM _op_totals
    WHERE role = 'compute'
),

per_op AS (
    SELECT
        run,
        device,
        string_split(scope_name, '/') AS parts,
        regexp_matches(scope_name, '(^|/)(gradients(_\d+)?/|gradient_tape/|transpose\(jvp\()') AS is_backward,
        sum(duration_ns) AS op_ns,
        sum(sum(duration_ns)) OVER (PARTITION BY run) AS run_ns
    FROM named
    GROUP BY run, device, scope_name
),

prefixes AS (
    SELECT *, array_to_string(parts[:depth], '/') AS scope
    FROM (SELECT *, unnest(range(1, len(parts) + 1)) AS depth FROM per_op)
    QUALIFY bool_or(depth < len(parts)) OVER (PARTITION BY run, scope)
)

SELECT
    run,
    device,
    scope,
    depth,
    _bigint(sum(op_ns)) AS total_ns,
    _bigint(sum(CASE WHEN is_backward THEN op_ns ELSE 0 END)) AS backward_ns,
    sum(op_ns) / nullif(max(run_ns), 0) AS share,
    count(*) AS op_count
FROM prefixes
GROUP BY ALL
ORDER BY run, total_ns DESC, scope, device;
