"""Assign one cause to each instant of a step, and of the time around it. docs/explain.md lists causes by priority.

Causes other than the device's own work become `unknown` where the device may have done unrecorded work: its events are
not understood, a GPU recorded no kernels or dropped some, or an op has no reliable time. These are `unknown` too:
- In step statistics, the time of a function call in which no op ran. They do not record ops inside XLA-compiled code.
- In a profile, the time of eager ops whose work TensorFlow did not record.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.tables.columns import MOST, UNKNOWN, capped_sum, counting, extents, filled, longs_of
from exporter.timings.device_steps import DeviceStep
from exporter.timings.ops import LOST, SPAN, Op, chip_of, is_accelerator
from exporter.timings.roles import Of, role_of
from exporter.timings.work import Ops, Step, Trace, Work, once, places

_OF_WINDOW = ("step", "trace_id", "occurrence", "device", "is_between", "start_ns", "length_ns")
PART_COLUMNS = (*_OF_WINDOW, "cause", "duration_ns", "detail", "detail_ns")

_CAUSES = ("compute", "collective", "copy", "input", "compile", "host", "unknown")
_COMPUTE, _COLLECTIVE, _COPY, _INPUT, _COMPILE, _HOST, _NOT_KNOWN, _TAGS_PER_NAME = range(8)
# An op's standing says when it can be the cause of an instant. `_level_of` turns a standing into a priority level.
_NEVER, _ON_HOST_DEVICE, _ON_ACCELERATOR, _WAITING, _HANDED_OVER, _LAST = range(6)
_LEVELS = 9
_STANDING, _CAUSE, _NAME, _DEVICE, _CLAIM = range(5)  # fields of each op's record in `claims`
_OPENS, _CLOSES, _OWN_DEVICE, _IS_ACCELERATOR, _IN_DOUBT, _WINDOW = range(6)  # fields of each window's record
_IDLE, _UNNAMED, _MOST_NAMED, _COSTLIEST, _PART = range(5)  # fields for each cause in a window


class _Window(NamedTuple):
    start: int
    length: int
    cell: DeviceStep  # of the device that the step waits for
    step: Step
    is_between: bool


@once
def _claims(ops: Ops) -> tuple[Longs, list[str | None]]:
    """Return each op's standing, cause, name index and device index, and the list of names."""
    names = places(op.op_name for op in ops if op.op_name is not None)
    of_ops = ((*_claim(op), names.get(op.op_name, -1) + 1, ops.devices[op.device]) for op in ops)  # type: ignore[arg-type]
    return longs_of(chain.from_iterable(of_ops)), [None, *names]


def cause_parts(work: Work, steps: list[list[DeviceStep]]) -> list[tuple[object, ...]]:
    """Return the rows of cause_parts, each with the values of PART_COLUMNS."""
    rows = list[tuple[object, ...]]()
    (claims, details), by_trace = _claims(work.ops), defaultdict[int, list[list[DeviceStep]]](list)
    for cells in steps:
        if cells[0].wall_ns is not None:
            by_trace[cells[0].of_step.trace_id].append(cells)
    tags = _TAGS_PER_NAME * len(details)
    sums, touched, waiting = scratch.longs(2 * tags), scratch.ints(tags + 1), scratch.ints(len(work.of_ops))
    for trace in (trace for trace in work.traces if trace.trace_id in by_trace):
        windows = sorted(
            (w for w in _windows(work, trace, by_trace[trace.trace_id]) if w.length > 0), key=lambda w: w.start
        )
        has_lost = trace.lost_events and any(
            cell.is_accelerator for cells in by_trace[trace.trace_id] for cell in cells
        )
        described = longs_of(value for window in windows for value in _described(work, window, has_lost))
        parts = scratch.longs(len(windows) * len(_CAUSES) * _PART)
        state = filled(2 * _LEVELS + 2, 0), sums, touched, waiting
        _sweep(described, work.order[trace.rows], work.of_ops, work.starts, work.lengths, claims, *state, parts)
        size = len(_CAUSES) * _PART
        for number, window in enumerate(windows):
            rows += _rows(window, parts[number * size : (number + 1) * size].tolist(), details)
    return rows


def _claim(op: Op) -> tuple[int, int]:
    """Return an op's standing, which sets its priority, and its cause."""
    on_device = _ON_ACCELERATOR if is_accelerator(op.device) else _ON_HOST_DEVICE
    if op.role == SPAN:
        return _LAST if op.op_type == "host" else _WAITING, _CAUSES.index(op.op_type or "")
    if op.role == LOST:
        return _ON_HOST_DEVICE, _NOT_KNOWN
    if op.role == "launch":
        return (_WAITING, _INPUT) if role_of(Of.TENSORFLOW, op.op_type) == "input" else (_LAST, _HOST)
    if op.role == "call":  # step statistics do not show the inside of what XLA compiled
        return _LAST if op.by_executor else _NEVER, _NOT_KNOWN
    if op.role == "wait" and on_device == _ON_ACCELERATOR:
        return _HANDED_OVER, _NOT_KNOWN
    if op.role == "wait":
        return _LAST, _COPY if (op.op_type or "").endswith(("Send", "Recv")) else _HOST
    if op.role == "input" and on_device == _ON_HOST_DEVICE:
        # In a profile, tf.data prefetches on the host. Only waiting for it counts, and spans record those waits.
        return _WAITING if op.by_executor else _NEVER, _INPUT
    return on_device, _COPY if op.role == "transfer" else _CAUSES.index(op.role)


def _leads(cell: DeviceStep) -> tuple[bool, bool, int]:
    """Sort key for the device that a step waits for: accelerators first, then non-SparseCores, then most compute."""
    return cell.is_accelerator, chip_of(cell.device) == cell.device, -1 if cell.compute_ns is None else cell.compute_ns


def _windows(work: Work, trace: Trace, steps: list[list[DeviceStep]]) -> Iterator[_Window]:
    chosen = [max(cells, key=_leads) for cells in steps]
    for cell in chosen:
        yield _Window(cell.start_ns or 0, cell.wall_ns or 0, cell, cell.of_step, False)
        if cell.end_ns is not None and cell.period_ns is not None:
            yield _Window(cell.end_ns, cell.period_ns - (cell.wall_ns or 0), cell, cell.of_step, True)
    chosen.sort(key=lambda cell: (cell.of_step.number or 0, cell.of_step.occurrence))
    if trace.rows.stop > work.op_rows and (placed := [cell for cell in chosen if cell.end_ns is not None]):
        yield from _around(work, trace, placed)


def _around(work: Work, trace: Trace, cells: list[DeviceStep]) -> Iterator[_Window]:
    """Yield the windows before the first step and after the last.

    Only compiling and input extend the first window, since the rest is mostly setup. The loop's Python functions also
    extend the last, except the function that stops the profiler.
    """
    rows = counting(max(work.op_rows, trace.rows.start), trace.rows.stop)
    firsts, lasts = extents(rows, work.of_ops, len(work.ops), work.starts, work.lengths)
    spans = [(op, firsts[at], lasts[at]) for at, op in enumerate(work.ops) if op.role == SPAN]
    waits = [(first, last) for op, first, last in spans if op.op_type != "host"]
    first_cell, last_cell = min(cells, key=lambda c: c.start_ns or 0), max(cells, key=lambda c: c.end_ns or 0)
    opens, closes = first_cell.start_ns or 0, last_cell.end_ns or 0

    in_steps, _ = extents(rows, work.of_steps, len(work.steps), work.starts, work.lengths)
    if all(opens <= first for step, first in zip(work.steps, in_steps, strict=True) if step.number is not None):
        begins = min((first for first, _ in waits), default=MOST)
        yield _Window(begins, opens - begins, first_cell, Step(trace.trace_id, None), True)
    if last_cell.period_ns is None:
        ends = [last for _, last in waits]
        if last_cell.of_step.number is not None:
            ends += (last for op, _, last in spans if _is_users_function(op.op_name or ""))
        yield _Window(closes, max(ends, default=closes) - closes, last_cell, last_cell.of_step, True)


def _is_users_function(name: str) -> bool:
    return ".py:" in name and not re.search(r"\((profiler|contextlib)\.py:", name)


def _described(work: Work, window: _Window, has_lost_events: bool) -> tuple[int, ...]:
    """Return a window's record for `_sweep`.

    The window is in doubt if some of the device's work may be missing, since its idle time is then not known to be
    waiting. A GPU may have lost whole steps.
    """
    cell = window.cell
    in_doubt = bool(cell.untimed_ops) or has_lost_events or (cell.launch_ns is not None and cell.compute_ns is None)
    closes = min(window.start + window.length, MOST)
    return window.start, closes, work.ops.devices.get(cell.device, -1), cell.is_accelerator, in_doubt


@compiled
def _sweep(
    windows: Longs,
    order: Ints,
    ops: Ints,
    starts: Longs,
    lengths: Longs,
    claims: Longs,
    furthest: LongsOut,
    sums: LongsOut,
    touched: IntsOut,
    waiting: IntsOut,
    parts: LongsOut,
) -> None:
    """Assign each instant to the op with the lowest level, and within a level to the op that ends last.

    A tag encodes a name and a cause. `furthest` holds the end time and tag of the last-ending op at each level.
    `waiting` holds the rows that began before a window and may overlap it.
    """
    passed = held = 0
    for number in range(len(windows) // _WINDOW):
        window = _WINDOW * number
        opens, closes, in_doubt = windows[window + _OPENS], windows[window + _CLOSES], windows[window + _IN_DOUBT]
        kept = 0
        for at in range(held):
            if starts[waiting[at]] + lengths[waiting[at]] > opens:
                waiting[kept] = waiting[at]
                kept += 1
        while passed < len(order) and starts[order[passed]] < opens:
            row = order[passed]
            if starts[row] != UNKNOWN and lengths[row] > 0 and starts[row] + lengths[row] > opens:
                waiting[kept] = row
                kept += 1
            passed += 1
        held, clock = kept, opens
        for level in range(1, _LEVELS):
            furthest[2 * level] = opens
        furthest[2 * _LEVELS], furthest[2 * _LEVELS + 1] = closes, _NOT_KNOWN if in_doubt else _HOST

        for at in range(held + len(order) - passed):
            row = waiting[at] if at < held else order[passed + at - held]
            if starts[row] >= closes:
                break
            claim = _CLAIM * ops[row]
            if lengths[row] > 0 and claims[claim + _STANDING] != _NEVER:
                start, end = max(starts[row], opens), starts[row] + lengths[row]
                _share_out(clock, start, furthest, sums, touched)
                clock, cause = start, claims[claim + _CAUSE]
                is_own = claims[claim + _DEVICE] == windows[window + _OWN_DEVICE]
                level = _level_of(claims[claim + _STANDING], cause, is_own, windows[window + _IS_ACCELERATOR] != 0)
                # If the step waits for an accelerator, CPU compute counts as host time.
                tag = _TAGS_PER_NAME * claims[claim + _NAME] + (_HOST if level == 8 and cause == _COMPUTE else cause)
                if in_doubt and level > 3:
                    tag = _NOT_KNOWN
                if level == 1:  # ops may overlap, so each is charged its full duration to find the costliest
                    _charge(tag, 0, min(end, closes) - start, sums, touched)
                if end > furthest[2 * level] or (end == furthest[2 * level] and tag > furthest[2 * level + 1]):
                    furthest[2 * level], furthest[2 * level + 1] = end, tag
        _share_out(clock, closes, furthest, sums, touched)
        _sum_by_cause(number * _TAGS_PER_NAME * _PART, sums, touched, parts)


@compiled
def _level_of(standing: int, cause: int, is_own_device: bool, waits_for_accelerator: bool) -> int:
    if standing == _WAITING:
        return 4 if cause == _INPUT else 5
    if standing == _HANDED_OVER:
        return 7
    if standing != _LAST and is_own_device:
        return 1 if cause == _COMPUTE else 2 if cause == _COPY else 3
    return 6 if standing == _ON_ACCELERATOR or (standing == _ON_HOST_DEVICE and not waits_for_accelerator) else 8


@compiled
def _share_out(clock: int, until: int, furthest: Longs, sums: LongsOut, touched: IntsOut) -> None:
    level, clock = 2, max(clock, furthest[2])
    while clock < until:
        if furthest[2 * level] > clock:
            part = min(until, furthest[2 * level]) - clock
            _charge(furthest[2 * level + 1], part, part, sums, touched)
            clock += part
        level += 1


@compiled
def _charge(tag: int, idle: int, named: int, sums: LongsOut, touched: IntsOut) -> None:
    """Add time to a tag's sums. `touched` holds a count, followed by the tags that have sums."""
    if not sums[2 * tag + 1]:
        touched[0] += 1
        touched[touched[0]] = tag
    sums[2 * tag] += idle
    sums[2 * tag + 1] = capped_sum(sums[2 * tag + 1], named)


@compiled
def _sum_by_cause(first: int, sums: LongsOut, touched: IntsOut, parts: LongsOut) -> None:
    for place in range(1, touched[0] + 1):
        tag = touched[place]
        at, name, named = first + tag % _TAGS_PER_NAME * _PART, tag // _TAGS_PER_NAME, sums[2 * tag + 1]
        parts[at + _IDLE] += sums[2 * tag]
        if not name:
            parts[at + _UNNAMED] += sums[2 * tag]
        elif named > parts[at + _MOST_NAMED] or (named == parts[at + _MOST_NAMED] and name < parts[at + _COSTLIEST]):
            parts[at + _MOST_NAMED], parts[at + _COSTLIEST] = named, name
        sums[2 * tag] = sums[2 * tag + 1] = 0
    touched[0] = 0


def _rows(window: _Window, parts: list[int], details: list[str | None]) -> Iterator[tuple[object, ...]]:
    start, length, cell, step, is_between = window
    shared = step.number, step.trace_id, step.occurrence, cell.device, is_between, start, length
    durations = parts[_IDLE::_PART]
    durations[_COMPUTE] += length - sum(durations)  # the device computes whenever it is not idle
    for number, duration in enumerate(durations):
        if duration > 0:
            _, unnamed, most, costliest = parts[number * _PART : (number + 1) * _PART]
            # Name no host call that is under a quarter of the unnamed host time, or it would be blamed for that time.
            detail = details[costliest] if number != _HOST or 4 * most >= unnamed else None
            yield *shared, _CAUSES[number], duration, detail, None if detail is None else min(most, duration)
