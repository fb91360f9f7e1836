"""When each step began and how long it took. The rules are in docs/profiles.md."""

from collections import defaultdict

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.lookup import near_bound
from exporter.families.xspace.steps import Steps
from exporter.families.xspace.vocabulary import Name
from exporter.tables.columns import (
    UNKNOWN,
    counting,
    distinct,
    extents,
    filled,
    having,
    joined,
    known,
    lacking,
    longs_of,
)
from exporter.timings.windows import Extent, periods_of, with_queued_work
from exporter.timings.work import Marker, Step, Window


def find_windows(events: Events, steps: Steps, for_input: Ints, executions: Ints) -> list[Step]:
    """Return the steps with their time windows. Index 0 is a placeholder for no step."""
    found = [Step(events.outline.trace_id, None)]
    if not steps.names:
        return found
    kinds = events.kinds
    # Device ops and the ops of XLA executions are asynchronous: they may run after the host's marker has ended.
    queued = [lacking(events.rows(kinds.is_op & kinds.on_device), for_input)]
    queued.append(having(lacking(events.rows(kinds.is_op & kinds.on_host), for_input), executions))
    queued_rows = joined(*queued) if all(map(len, queued)) else max(queued, key=len)

    def by_step(rows: Ints) -> dict[int, Extent]:
        both = extents(rows, steps.of_events, len(steps.names) + 1, events.exact_starts, events.exact_lengths)
        return {step: span for step, span in enumerate(zip(*both, strict=True)) if step and span[1] != UNKNOWN}

    marked, busy = by_step(having(events.rows(kinds.is_host_marker), steps.of_events)), by_step(queued_rows)
    spans = with_queued_work(marked, busy, _unclaimed(events, lacking(queued_rows, steps.of_events), executions, busy))
    markers = _markers(events, steps)
    for step, of_devices in markers.items():
        lengths = [(m.span_ns, m.start_ns) for m in of_devices.values() if m.on_device and m.span_ns is not None]
        if lengths:
            length, start = max(reversed(lengths), key=lambda pair: pair[0])
            spans[step] = start or 0, (start or 0) + length
    if len(spans) < len(steps.names):
        spans = by_step(events.rows(kinds.is_op)) | spans

    periods = periods_of(spans)
    unknown = _cut_off(
        marked, busy, distinct(steps.of_events, events.rows(kinds.is_launch | kinds.named(Name.DISPATCH)))
    )
    windows = {step: Window(start, end - start, periods[step]) for step, (start, end) in spans.items()}
    windows |= {step: Window(spans[step][0] if step in busy else None, None, None) for step in unknown}
    return found + [
        Step(events.outline.trace_id, *name, windows.get(step), markers.get(step, {}), steps.kinds[step - 1])
        for step, name in enumerate(steps.names, 1)
    ]


def _markers(events: Events, steps: Steps) -> dict[int, dict[str, Marker]]:
    """Return the span of each step on each device that marks it."""
    found = defaultdict[int, dict[str, Marker]](dict)
    for row in steps.markers:
        line, start, length = events.kind(row).line, known(events.exact_starts[row]), known(events.exact_lengths[row])
        marker = Marker(line.plane.startswith("/device:"), start, None if start is None else length)
        of_devices = found[steps.of_events[row]]
        if other := of_devices.get(line.device):
            start = min((m.start_ns for m in (marker, other) if m.start_ns is not None), default=None)
            ends = [(m.start_ns or 0) + m.span_ns for m in (marker, other) if m.span_ns is not None]
            marker = marker._replace(start_ns=start, span_ns=max(ends) - (start or 0) if ends else None)
        of_devices[line.device] = marker
    return found


def _unclaimed(events: Events, rows: Ints, executions: Ints, work: dict[int, Extent]) -> list[Extent]:
    """Return an extent for each step, up to the last end of earlier executions that belong to no step."""
    if not len(rows):
        return []
    edges = sorted(start for start, _ in work.values())
    ends, firsts = filled(len(edges) + 1, UNKNOWN), scratch.ints(events.size, is_sparse=len(rows) < 512)
    _last_ends(
        rows,
        executions,
        events.exact_starts,
        events.exact_lengths,
        firsts,
        counting(0, len(edges)),
        longs_of(edges),
        ends,
    )
    return [(edge - 1, end) for edge, end in zip(edges, ends, strict=False) if end != UNKNOWN]


@compiled
def _last_ends(
    rows: Ints,
    executions: Ints,
    starts: Longs,
    lengths: Longs,
    firsts: IntsOut,
    order: Ints,
    edges: Longs,
    ends: LongsOut,
) -> None:
    """Set `ends[i]` to the last end among executions that began before `edges[i]`, but not before the previous edge.

    `firsts` is scratch space for each execution's earliest row. A row without an execution counts as one by itself.
    """
    place = 0
    for turn in range(2):
        for at in range(len(rows)):
            row, execution = rows[at], executions[rows[at]] or rows[at]
            if starts[row] == UNKNOWN or lengths[row] == UNKNOWN:
                continue
            if turn:
                place = near_bound(order, edges, starts[firsts[execution]] + 1, place)
                ends[place] = max(ends[place], starts[row] + lengths[row])
            elif not firsts[execution] or starts[row] < starts[firsts[execution]]:
                firsts[execution] = row


def _cut_off(marked: dict[int, Extent], work: dict[int, Extent], dispatching: set[int]) -> set[int]:
    """Return the last steps, if the host dispatched their work and the profile stopped before the device got to it."""
    with_work = [step for step in marked if step in work]
    if not with_work:
        return set()
    last = max(with_work, key=marked.__getitem__)
    later = {step: end for step, (start, end) in marked.items() if start >= marked[last][1] and step != last}
    is_cut = any(step in dispatching and end < work[last][1] for step, end in later.items())
    return {last, *(dispatching & later.keys())} if is_cut else set()
