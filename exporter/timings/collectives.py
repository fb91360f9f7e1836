"""Find each execution of a collective, and how much of it overlaps the device's compute."""

from collections.abc import Iterator
from typing import NamedTuple

from exporter.base import scratch
from exporter.base.loops import Ints, Longs, LongsOut, compiled
from exporter.tables.columns import (
    UNKNOWN,
    counting,
    filled,
    having,
    ints_of,
    sort,
    take,
)
from exporter.timings.collective_parts import join_parts, parts_of
from exporter.timings.ops import chip_of
from exporter.timings.work import Ops, Work, once


class Collectives(NamedTuple):
    rows: Ints  # one row of Work for each execution, which gives its step and op
    starts: Longs
    lengths: Longs
    exposed: Longs


def find_collectives(work: Work) -> Iterator[Collectives]:
    """Yield the collectives of each trace that has any."""
    if (parts := parts_of(work.ops)) is None:
        return
    of_rows, (computes, chips) = take(parts.is_listed, work.of_ops), _hiding(work.ops)
    for trace in work.traces:
        if not (rows := having(work.order[trace.rows], of_rows)):
            continue
        found, edges, sums = join_parts(work, parts, rows)
        starts, lengths, exposed = (filled(len(found), UNKNOWN) for _ in range(3))
        by_time, busy = sort(counting(0, 2 * len(found)), edges), scratch.longs(2 * len(found))
        of_work = work.order[trace.rows], work.of_ops, work.ops.device_places, computes, work.starts, work.lengths
        of_devices = scratch.longs(len(work.ops.devices)), filled(len(work.ops.devices), UNKNOWN)
        _busy_before(by_time, edges, take(chips, take(work.of_ops, found)), *of_work, *of_devices, busy)
        _expose(edges, sums, busy, starts, lengths, exposed)
        yield Collectives(found, starts, lengths, exposed)


@once
def _hiding(ops: Ops) -> tuple[Ints, Ints]:
    """Return whether each op is compute, and the device whose compute may overlap the op."""
    chips = (ops.devices.get(chip_of(op.device), ops.devices[op.device]) for op in ops)
    return ints_of(op.role == "compute" for op in ops), ints_of(chips)


@compiled
def _busy_before(
    by_time: Ints,
    edges: Longs,
    chips: Ints,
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
    """Fill `busy` with the device's cumulative compute time at the start and end of each collective."""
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
        device = chips[edge >> 1]
        busy[edge] = totals[device] - (reaches[device] - edges[edge] if reaches[device] > edges[edge] else 0)


@compiled
def _expose(edges: Longs, sums: Longs, busy: Longs, starts: LongsOut, lengths: LongsOut, exposed: LongsOut) -> None:
    for at in range(len(starts)):
        starts[at], lengths[at] = edges[2 * at], sums[at]
        if edges[2 * at + 1] != UNKNOWN:
            lengths[at] = edges[2 * at + 1] - edges[2 * at]
            exposed[at] = lengths[at] - (busy[2 * at + 1] - busy[2 * at])
