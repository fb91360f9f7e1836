"""Decide which step each event belongs to, and how long each step took."""

from collections import Counter
from typing import NamedTuple

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, compiled
from exporter.families.kineto.events import Events
from exporter.families.kineto.kinds import ENGINE, HOST_COLLECTIVE, KERNEL, MARKER
from exporter.tables.columns import UNKNOWN, extents, having, joined, lacking, lower_bound, sort, sums_by
from exporter.timings.roles import kernel_role
from exporter.timings.windows import Extent, periods_of, with_queued_work
from exporter.timings.work import Step, Window


class Steps(NamedTuple):
    all: list[Step]  # index 0 is a placeholder for no step
    of_events: Ints  # each event's index in `all`
    markers: Ints


def find_steps(events: Events, trace_id: int) -> Steps:
    """Return the trace's steps. A host event is assigned by its start time, and a kernel to its launch's step."""
    markers = sort(joined(events.rows(MARKER)), events.starts)
    of_events = _by_clock(events, markers)
    if len(markers) > 1 and _is_stub(events, markers[-1]):
        of_events = _by_clock(events, markers := markers[:-1])
    marked = {
        step: (events.starts[row], events.starts[row] + events.lengths[row]) for step, row in enumerate(markers, 1)
    }
    # Work on other streams, such as prefetching, runs ahead, so only the main streams define a step's GPU time.
    kernels = _on_main_streams(events)
    firsts, lasts = extents(kernels, of_events, len(markers) + 1, events.starts, events.lengths)
    work = {step: (firsts[step], lasts[step]) for step in marked if lasts[step] != UNKNOWN}
    spans = with_queued_work(marked, work, _queued_before(events, lacking(kernels, of_events), work))
    periods, uses, found = periods_of(spans), Counter[int](), [Step(trace_id, None)]
    for step, (start, end) in spans.items():
        uses[number := int(events.name(markers[step - 1]).rpartition("#")[2])] += 1
        found.append(Step(trace_id, number, uses[number], Window(start, end - start, periods[step])))
    return Steps(found, of_events, markers)


def _on_main_streams(events: Events) -> Ints:
    """Return the kernels and copies on each GPU's main stream: the stream with the most compute time."""
    totals = Counter[tuple[str | None, str | None]]()
    for kind, ns in zip(
        events.kinds, sums_by(events.kernels, events.of_kinds, len(events.kinds), events.lengths), strict=True
    ):
        if ns and (kind.category or "").lower() == "kernel" and kernel_role(kind.name, None) == "compute":
            totals[kind.pid, kind.tid] += ns
    main = dict(stream for stream, _ in reversed(totals.most_common()))
    return having(events.kernels, events.column_of(lambda kind: kind.pid in main and main[kind.pid] == kind.tid))


def _is_stub(events: Events, marker: int) -> bool:
    """Return whether the last marker has no op, as when the profiler stops just after `step()`."""
    ops = events.rows(ENGINE, HOST_COLLECTIVE)
    ((first,), (last,)) = extents(ops, scratch.ints(events.size), 1, events.starts, scratch.longs(events.size))
    return first <= last < events.starts[marker]


def _by_clock(events: Events, markers: Ints) -> Ints:
    gpus = {kind.pid for kind in events.kinds if kind.event_type == KERNEL}
    on_host = events.column_of(
        lambda kind: kind.event_type != KERNEL and (kind.event_type > 0 or (kind.pid not in gpus and kind.ph != "M"))
    )
    found = scratch.ints(events.size)
    _assign(having(events.all, on_host), markers, events.kernels, events.launches, events.starts, events.lengths, found)
    return found


def _queued_before(events: Events, rows: Ints, work: dict[int, Extent]) -> list[Extent]:
    """Return the extent of the kernels launched before the recording, which may have delayed the first step."""
    if not work:
        return []
    first = min(start for start, _ in work.values())
    earlier = sort(joined(rows), events.starts)
    earlier = earlier[: lower_bound(earlier, events.starts, first, 0, len(earlier))]
    ((start,), (end,)) = extents(earlier, scratch.ints(events.size), 1, events.starts, events.lengths)
    return [] if end == UNKNOWN else [(start, end)]


@compiled
def _assign(
    rows: Ints, markers: Ints, kernels: Ints, launches: Ints, starts: Longs, lengths: Longs, steps: IntsOut
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        step = lower_bound(markers, starts, starts[row] + 1, 0, len(markers))
        if step and starts[row] < starts[markers[step - 1]] + lengths[markers[step - 1]]:
            steps[row] = step
    for at in range(len(kernels)):
        steps[kernels[at]] = steps[launches[kernels[at]]]
