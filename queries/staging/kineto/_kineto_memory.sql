-- kineto_allocations, with each device under the name of its process.
-- Uses: _all_kineto_allocations, _new_names
CREATE OR REPLACE VIEW _kineto_memory AS
SELECT
    a.* REPLACE (_renamed(device, new_host, old_length) AS device),
    _task(_renamed(device, new_host, old_length)) AS task,
    replace(replace(regexp_extract(a.device, '[^/]*$'), 'CPU:0', 'cpu'), ':', '_') AS allocator
FROM _all_kineto_allocations AS a
LEFT JOIN _new_names USING (trace_id)
WHERE _is_chosen(step);
