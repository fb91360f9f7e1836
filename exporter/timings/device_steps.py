"""Compute each device's totals in each step, its time window for the step, and how that window was spent."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate

from exporter.base.loops import Ints, Longs, LongsOut, compiled
from exporter.tables.columns import (
    MOST,
    UNKNOWN,
    Numbering,
    capped_sum,
    counting,
    filled,
    having,
    ints_of,
    known,
    longs_of,
    numbered,
    take,
)
from exporter.timings.ops import LOST, is_accelerator
from exporter.timings.phases import sum_phases
from exporter.timings.work import Ops, Step, Window, Work, once

# The first three roles make a device busy. Where they overlap, the earliest in this list counts.
_COMPUTES, _COPIES, _TRANSFERS, _LAUNCHES, _UNREAD, _OTHER = range(6)
_ROLES = {
    "compute": _COMPUTES,
    "copy": _COPIES,
    "transfer": _TRANSFERS,
    "collective": _TRANSFERS,
    "launch": _LAUNCHES,
    "unknown": _UNREAD,
}
_FIRST, _LAST, _CALLS, _COMPUTE, _LAUNCH, _UNTIMED, _TOTALS = range(7)


@dataclass(slots=True)
class DeviceStep:
    """A row of device_steps, with the values that it is computed from. Also called a cell."""

    of_step: Step
    device: str
    first_ns: int | None = None
    last_ns: int | None = None
    op_count: int | None = None
    compute_ns: int | None = None
    launch_ns: int | None = None
    untimed_ops: int | None = None  # includes ops that are not understood
    step_start_ns: int | None = None
    wall_ns: int | None = None
    period_ns: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    busy_ns: int | None = None
    copy_ns: int = 0
    transfer_ns: int = 0
    idle_ns: int | None = None
    lost_ns: int = 0
    number: int = 0  # position among the cells that have work, from 1

    @property
    def step_kind(self) -> str | None:
        return self.of_step.kind

    @property
    def is_accelerator(self) -> bool:
        return is_accelerator(self.device)


@once
def _roles_and_calls(ops: Ops) -> tuple[Ints, Longs]:
    return ints_of(_ROLES.get(op.role, _OTHER) for op in ops), longs_of(max(0, op.calls) for op in ops)


@once
def _is_lost(ops: Ops) -> Ints:
    return ints_of(op.role == LOST for op in ops)


def device_steps(work: Work) -> tuple[list[list[DeviceStep]], Longs]:
    """Return each step's devices, and their sums by phase. Work outside steps counts only in a trace without steps."""
    numbering, devices = Numbering(), take(work.ops.device_places, work.of_ops[: work.op_rows])
    of_rows = numbered(numbering, work.of_steps[: work.op_rows], devices, devices)
    (roles, calls), names = _roles_and_calls(work.ops), [*work.ops.devices]
    totals = filled(_TOTALS * (len(numbering) + 1), UNKNOWN)
    _add_up(of_rows, work.of_ops, roles, calls, work.starts, work.lengths, totals)

    values, cells = [*map(known, totals)], list[DeviceStep]()
    by_step: list[dict[str, DeviceStep]] = [{d: DeviceStep(step, d) for d in step.markers} for step in work.steps]
    for number, (place, device) in enumerate(numbering, 1):
        cells.append(DeviceStep(work.steps[place], names[device], *values[_TOTALS * number : _TOTALS * (number + 1)]))  # type: ignore[arg-type]
        by_step[place][names[device]], cells[-1].number = cells[-1], number
    found = [
        (step, [some[name] for name in sorted(some)]) for step, some in zip(work.steps, by_step, strict=True) if some
    ]
    with_steps = {step.trace_id for step, _ in found if step.number is not None}
    found = [(step, some) for step, some in found if step.number is not None or step.trace_id not in with_steps]
    lost = _LostTime(work)
    for step, some in found:
        _place(step, some)

    opens, closes = longs_of([0, *(c.start_ns for c in cells)]), longs_of([0, *(c.end_ns for c in cells)])
    unions = filled(3 * len(opens), UNKNOWN)
    _cover(
        work.order,
        of_rows,
        work.of_ops,
        roles,
        work.starts,
        work.lengths,
        opens,
        closes,
        unions,
        filled(len(unions), UNKNOWN),
    )
    for number, cell in enumerate(cells, 1):
        cell.busy_ns, with_copies, with_transfers = map(known, unions[3 * number : 3 * number + 3])
        cell.copy_ns = (with_copies or 0) - (cell.busy_ns or 0)
        cell.transfer_ns = (with_transfers or 0) - (with_copies or 0)
    for cell in (cell for _, some in found for cell in some):
        if cell.busy_ns is None and cell.launch_ns is None and cell.compute_ns is None and not cell.untimed_ops:
            cell.busy_ns = 0  # stays unknown for launches without kernels, another clock or unread events
        if cell.wall_ns is not None:
            cell.idle_ns = cell.wall_ns - (cell.busy_ns or 0) - cell.copy_ns - cell.transfer_ns
            cell.lost_ns = min(lost.within(cell), cell.idle_ns)
    return [some for _, some in found], sum_phases(work, of_rows, len(cells) + 1)


@compiled
def _add_up(cells: Ints, ops: Ints, roles: Ints, calls: Longs, starts: Longs, lengths: Longs, totals: LongsOut) -> None:
    for row in range(len(cells)):
        at, role, start, length = _TOTALS * cells[row], roles[ops[row]], starts[row], lengths[row]
        if start != UNKNOWN and (totals[at + _FIRST] == UNKNOWN or start < totals[at + _FIRST]):
            totals[at + _FIRST] = start
        if start != UNKNOWN and length != UNKNOWN:
            totals[at + _LAST] = max(totals[at + _LAST], start + length)
        if role == _UNREAD or (role == _COMPUTES and (start == UNKNOWN or length == UNKNOWN)):
            totals[at + _UNTIMED] = capped_sum(totals[at + _UNTIMED], 1)
        if role == _COMPUTES:
            totals[at + _CALLS] = capped_sum(totals[at + _CALLS], calls[ops[row]])
        if length != UNKNOWN and (role == _COMPUTES or role == _LAUNCHES):  # noqa: SIM109
            at += _COMPUTE if role == _COMPUTES else _LAUNCH
            totals[at] = capped_sum(totals[at], length)


def _place(step: Step, cells: list[DeviceStep]) -> None:
    """Give each device a window as long as the step."""
    first = min((cell.first_ns for cell in cells if cell.first_ns is not None), default=None)
    last = max((cell.last_ns for cell in cells if cell.last_ns is not None), default=None)
    begins, wall, period = step.window or Window(first, None if first is None or last is None else last - first, None)
    # If one device gave the step its length, another may have run it at a different time.
    may_differ = any(marker.on_device for marker in step.markers.values())
    for cell in cells:
        cell.step_start_ns, cell.wall_ns, cell.period_ns, start = begins, wall, period, begins
        if cell.is_accelerator and start is not None and cell.last_ns is not None and wall is not None:
            start = max(start, cell.last_ns - wall)
        _, marked, span = step.markers.get(cell.device, (False, None, None))
        if may_differ and marked is not None and begins is not None:
            is_late = wall is not None and span is not None and marked + span > begins + wall
            start = marked if marked < begins or is_late else start
        cell.start_ns, cell.end_ns = start, None if start is None or wall is None else min(start + wall, MOST)


@compiled
def _cover(
    order: Ints,
    cells: Ints,
    ops: Ints,
    roles: Ints,
    starts: Longs,
    lengths: Longs,
    opens: Longs,
    closes: Longs,
    unions: LongsOut,
    reaches: LongsOut,
) -> None:
    """Add up the union of each cell's intervals, clipped to its window: compute, then with copies, then transfers."""
    for place in range(len(order)):
        row = order[place]
        if row < len(cells) and starts[row] != UNKNOWN and lengths[row] != UNKNOWN:
            cell, end = cells[row], starts[row] + lengths[row]
            start = max(starts[row], opens[cell])
            if closes[cell] != UNKNOWN:
                end = min(end, closes[cell])
            for at in range(3 * cell + roles[ops[row]], 3 * cell + 3):
                unions[at] = max(0, unions[at]) + max(0, end - max(start, reaches[at]))
                reaches[at] = max(reaches[at], end)


class _LostTime:
    def __init__(self, work: Work) -> None:
        edges = defaultdict[tuple[int, str], list[tuple[int, int]]](list)
        is_lost = take(_is_lost(work.ops), work.of_ops[work.op_rows :])
        for row in (work.op_rows + at for at in having(counting(0, len(is_lost)), is_lost)):
            start, place = (
                work.starts[row],
                (work.steps[work.of_steps[row]].trace_id, work.ops[work.of_ops[row]].device),
            )
            edges[place] += (start, 1), (start + work.lengths[row], -1)
        self._edges = {place: sorted(some) for place, some in edges.items()}
        # Prefix sums over the edges: the number of open intervals, and the sum of starts minus the sum of ends.
        self._sums = {
            place: [
                *accumulate(some, lambda sums, edge: (sums[0] + edge[1], sums[1] + edge[0] * edge[1]), initial=(0, 0))
            ]
            for place, some in self._edges.items()
        }

    def within(self, cell: DeviceStep) -> int:
        place = cell.of_step.trace_id, cell.device
        if place not in self._edges or cell.start_ns is None or cell.end_ns is None:
            return 0

        def before(time: int) -> int:
            count, total = self._sums[place][bisect_left(self._edges[place], (time,))]
            return count * time - total

        return before(cell.end_ns) - before(cell.start_ns)
