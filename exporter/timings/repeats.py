"""Sum each op's time in each step, so that the views need not group by op and step."""

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.tables.columns import UNKNOWN, capped_sum
from exporter.timings.work import Ops, Work, once


@once
def _keys(ops: Ops) -> Ints:
    return ops.numbered_by(lambda op: (op.device, op.op_name, op.op_type, op.module, op.program_id, op.role))


def later_ns(work: Work) -> tuple[Longs, Ints]:
    """Return the later_ns column of op_runs, with -1 for NULL, and a flag for each op that ran."""
    by_step, later = scratch.ints(work.op_rows), scratch.longs(work.op_rows)
    _sort_by_step(work.of_steps[: work.op_rows], scratch.ints(len(work.steps) + 1), by_step)
    keys, is_used = _keys(work.ops), scratch.ints(len(work.ops))
    _sum_repeats(by_step, work.of_steps, work.of_ops, keys, work.lengths, scratch.ints(len(work.ops)), is_used, later)
    return later, is_used


@compiled
def _sort_by_step(steps: Ints, places: IntsOut, rows: IntsOut) -> None:
    for row in range(len(steps)):
        places[steps[row] + 1] += 1
    for step in range(1, len(places)):
        places[step] += places[step - 1]
    for row in range(len(steps)):
        rows[places[steps[row]]] = row
        places[steps[row]] += 1


@compiled
def _sum_repeats(
    rows: Ints, steps: Ints, ops: Ints, keys: Ints, lengths: Longs, firsts: IntsOut, is_used: IntsOut, later: LongsOut
) -> None:
    """Sum an op's later rows in a step into its first row that has a duration. The other rows get -1."""
    for at in range(len(rows)):
        row = rows[at]
        first, is_used[ops[row]] = firsts[keys[ops[row]]] - 1, 1
        if first < 0 or steps[first] != steps[row]:
            firsts[keys[ops[row]]] = row + 1
        elif lengths[first] == UNKNOWN:
            firsts[keys[ops[row]]], later[first] = row + 1, -1
        else:
            later[first], later[row] = capped_sum(later[first], max(0, lengths[row])), -1
