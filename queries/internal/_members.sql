-- The traces of each of these names, which is a run's or else RUN@CAPTURE.
-- Uses: _hosts, traces
CREATE OR REPLACE MACRO _members(names) AS TABLE
SELECT DISTINCT member, run, trace_id, host, capture
FROM (
    SELECT run, trace_id, host, capture, unnest([run, run || '@' || capture]) AS member
    FROM traces
    LEFT JOIN _hosts USING (trace_id)
)
WHERE list_contains(names, member) AND (member = run OR member NOT IN (SELECT run FROM traces));
