-- node_execs with its lane, and its times in nanoseconds whichever unit was recorded.
-- Uses: _lanes, node_execs
CREATE OR REPLACE VIEW _executions AS
SELECT
    n.*,
    lanes.lane_kind,
    lanes.is_gpu,
    lanes.lane,
    CASE
        WHEN coalesce(all_start_nanos, 0) = 0 THEN _nanos(all_start_micros)
        WHEN all_start_nanos BETWEEN 1 AND _latest_ns() THEN all_start_nanos
    END AS recorded_start_ns,
    CASE
        WHEN coalesce(all_start_nanos, 0) = 0 AND all_end_rel_micros < _longest_ns() // 1000
            THEN _nanos(all_end_rel_micros)
        WHEN all_start_nanos <> 0 AND all_end_rel_nanos BETWEEN 0 AND _longest_ns() THEN all_end_rel_nanos
    END AS duration_ns,
    CASE
        WHEN all_start_nanos = 0 THEN _nanos(op_end_rel_micros) - _nanos(op_start_rel_micros)
        WHEN op_start_rel_nanos BETWEEN 0 AND _latest_ns() AND op_end_rel_nanos >= 0
            THEN op_end_rel_nanos - op_start_rel_nanos
    END AS op_ns
FROM node_execs AS n
JOIN _lanes AS lanes USING (trace_id, dev_index);
