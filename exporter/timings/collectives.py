"""Each execution of a collective, and how much of it the device's compute hides."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.tables.columns import (
    UNKNOWN,
    Numbering,
    capped_sum,
    counting,
    filled,
    having,
    ints_of,
    numbered,
    sort,
    take,
)
from exporter.timings.ops import Op
from exporter.timings.work import Ops, Work, once, places


class Collectives(NamedTuple):
    rows: Ints  # of Work: one for each execution, with its step and an op that tells its kind
    starts: Longs
    lengths: Longs
    exposed: Longs


@once
def _is_collective(ops: Ops) -> Ints:
    return ints_of(op.cause == "collective" for op in ops)


def find_collectives(work: Work) -> Iterator[Collectives]:
    """Yield those of each trace that has any."""
    is_collective = _is_collective(work.ops)
    if not any(is_collective):
        return
    names = places(op.kernel_name or "" for op in work.ops)
    kernels = ints_of(names[op.kernel_name or ""] for op in work.ops)
    same_op = work.ops.numbered_by(lambda op: (op.device, op.module, op.program_id, op.op_name))
    pairs = work.ops.numbered_by(lambda op: op.cause == "collective" and (op.device, op.program_id, _first_half(op)))
    is_done = ints_of((op.opcode or op.op_type or "").endswith("-done") for op in work.ops)
    computes, of_rows = ints_of(op.cause == "compute" for op in work.ops), take(is_collective, work.of_ops)
    for trace in work.traces:
        if not (rows := having(work.order[trace.rows], of_rows)):
            continue
        groups = take(same_op, take(work.of_ops, rows))
        numbered(in_step := Numbering(), take(work.of_steps, rows), groups, groups)
        found, edges, sums = scratch.ints(len(rows)), filled(2 * len(rows), UNKNOWN), filled(len(rows), UNKNOWN)
        state = scratch.ints(2 * len(in_step) + 2)
        count = _join_kernels(rows, groups, work.of_ops, kernels, work.starts, work.lengths, state, found, edges, sums)
        count = _join_halves(count, work.of_ops, pairs, is_done, scratch.ints(len(work.ops)), found, edges, sums)

        starts, lengths, exposed = (filled(count, UNKNOWN) for _ in range(3))
        by_time, busy = sort(counting(0, 2 * count), edges), scratch.longs(2 * count)
        of_work = work.order[trace.rows], work.of_ops, work.ops.device_places, computes, work.starts, work.lengths
        _busy_before(
            by_time,
            edges,
            found,
            *of_work,
            scratch.longs(len(work.ops.devices)),
            filled(len(work.ops.devices), UNKNOWN),
            busy,
        )
        _expose(edges, sums, busy, starts, lengths, exposed)
        yield Collectives(found[:count], starts, lengths, exposed)


def _first_half(op: Op) -> str:
    return op.begun_by or re.sub("^(send|recv)-done", r"\1", op.op_name or "").replace("-done", "-start")


@compiled
def _join_kernels(
    rows: Ints,
    groups: Ints,
    ops: Ints,
    kernels: Ints,
    starts: Longs,
    lengths: Longs,
    state: IntsOut,
    found: IntsOut,
    edges: LongsOut,
    sums: LongsOut,
) -> int:
    """An op may launch several kernels, such as a copy before the exchange. Each execution begins with the same one.

    `state` has that kernel and the latest execution of each op in each step, and `edges` each one's start and end.
    """
    count = 0
    for place in range(len(rows)):
        row, group, kernel = rows[place], 2 * groups[place], kernels[ops[rows[place]]]
        if not state[group] or state[group] == kernel + 1:
            state[group], state[group + 1], found[count] = kernel + 1, count, row
            count += 1
        at = state[group + 1]
        if kernel > kernels[ops[found[at]]]:
            found[at] = row
        if edges[2 * at] == UNKNOWN:
            edges[2 * at] = starts[row]
        if lengths[row] != UNKNOWN:
            sums[at] = capped_sum(sums[at], lengths[row])
            if starts[row] != UNKNOWN:
                edges[2 * at + 1] = max(edges[2 * at + 1], starts[row] + lengths[row])
    return count


@compiled
def _join_halves(
    count: int, ops: Ints, pairs: Ints, is_done: Ints, begun: IntsOut, found: IntsOut, edges: LongsOut, sums: LongsOut
) -> int:
    """A -start op and the -done that follows it are one."""
    kept = 0
    for at in range(count):
        op = ops[found[at]]
        first, begun[pairs[op]] = begun[pairs[op]] - 1, 0
        if is_done[op] and first >= 0:
            edges[2 * first + 1], sums[first] = edges[2 * at + 1], UNKNOWN
        else:
            found[kept], sums[kept] = found[at], sums[at]
            edges[2 * kept], edges[2 * kept + 1] = edges[2 * at], edges[2 * at + 1]
            kept += 1
            if not is_done[op] and edges[2 * at] != UNKNOWN:
                begun[pairs[op]] = kept
    return kept


@compiled
def _busy_before(
    by_time: Ints,
    edges: Longs,
    found: Ints,
    order: Ints,
    ops: Ints,
    devices: Ints,
    computes: Ints,
    starts: Longs,
    lengths: Longs,
    totals: LongsOut,
    reaches: LongsOut,
    busy: LongsOut,
) -> None:
    """Find how long each edge's device had computed by then."""
    passed = 0
    for place in range(len(by_time)):
        edge = by_time[place]
        while passed < len(order) and starts[order[passed]] < edges[edge]:
            row = order[passed]
            if computes[ops[row]] and starts[row] != UNKNOWN and lengths[row] != UNKNOWN:
                device, end = devices[ops[row]], starts[row] + lengths[row]
                totals[device] += max(0, end - max(starts[row], reaches[device]))
                reaches[device] = max(reaches[device], end)
            passed += 1
        device = devices[ops[found[edge >> 1]]]
        busy[edge] = totals[device] - (reaches[device] - edges[edge] if reaches[device] > edges[edge] else 0)


@compiled
def _expose(edges: Longs, sums: Longs, busy: Longs, starts: LongsOut, lengths: LongsOut, exposed: LongsOut) -> None:
    for at in range(len(starts)):
        starts[at], lengths[at] = edges[2 * at], sums[at]
        if edges[2 * at + 1] != UNKNOWN:
            lengths[at] = edges[2 * at + 1] - edges[2 * at]
            exposed[at] = lengths[at] - (busy[2 * at + 1] - busy[2 * at])
