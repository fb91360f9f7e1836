"""When each step began and how long it took. The rules are in docs/profiles.md."""

from bisect import bisect_left
from itertools import accumulate, pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events
from exporter.families.xspace.lookup import all_of
from exporter.families.xspace.steps import Steps
from exporter.families.xspace.vocabulary import Name

Extent = tuple[int, int]  # start and end


class Window(NamedTuple):
    step: int
    start_ns: int | None
    wall_ns: int | None
    period_ns: int | None


class Timed(NamedTuple):
    """The events' times, NULL where they cannot be true."""

    starts: pa.Array
    ends: pa.Array

    def extents(self, wanted: pa.Array, *keys: pa.Array) -> dict[tuple[int, ...], Extent]:
        """Return the first start and the last end of the wanted events, for each key."""
        names = [str(number) for number in range(len(keys))]
        table = pa.table([*keys, *self], [*names, "start", "end"])
        table = table.filter(all_of(wanted, self.starts.is_valid(), self.ends.is_valid()))
        found = table.group_by(names, use_threads=False).aggregate([("start", "min"), ("end", "max")])
        columns = (found[name].to_pylist() for name in (*names, "start_min", "end_max"))
        return {tuple(key): (start, end) for *key, start, end in zip(*columns, strict=True)}


def find_windows(events: Events, steps: Steps, timed: Timed, is_queued: pa.Array, executions: pa.Array) -> list[Window]:
    """`is_queued` tells the work that may run after the host has moved on."""
    if not steps.numbers:
        return []
    of_events, has_step = steps.of_events, steps.of_events.is_valid()
    marked = {
        step: span for (step,), span in timed.extents(pc.and_(steps.is_marker, events.on_host), of_events).items()
    }
    work = {step: span for (step,), span in timed.extents(pc.and_(is_queued, has_step), of_events).items()}
    unclaimed = timed.extents(pc.and_not(is_queued, has_step), pc.coalesce(executions, events.rows))

    spans = _with_queued_work(marked, work, list(unclaimed.values()))
    on_devices = timed.extents(pc.and_(steps.is_marker, events.on_device), of_events, events.planes)
    spans |= {step: span for (step, _), span in sorted(on_devices.items(), key=lambda pair: pair[1][1] - pair[1][0])}
    if len(spans) < len(steps.numbers):
        of_ops = timed.extents(pc.and_(events.is_op, has_step), of_events)
        spans = {step: span for (step,), span in of_ops.items()} | spans

    periods = _periods(spans)
    is_dispatch = pc.or_(events.is_launch, events.named(Name.DISPATCH))
    unknown = _cut_off(marked, work, set(pc.unique(of_events.filter(is_dispatch)).to_pylist()))
    return [
        Window(step, None, None, None)
        if step in unknown and step not in work
        else Window(step, start, None if step in unknown else end - start, None if step in unknown else periods[step])
        for step, (start, end) in spans.items()
    ]


def _in_order(spans: dict[int, Extent]) -> list[tuple[int, Extent]]:
    return sorted(spans.items(), key=lambda pair: (pair[1][0], -pair[1][1]))


def _with_queued_work(marked: dict[int, Extent], work: dict[int, Extent], unclaimed: list[Extent]) -> dict[int, Extent]:
    """Stretch each marker to the end of its work, and leave out the time spent behind earlier work."""
    ordered = _in_order(marked)
    outer = {step for (step, (_, end)), (_, inner) in pairwise(ordered) if inner[1] <= end}
    queue = sorted([*unclaimed, *(span for step, span in work.items() if step not in outer)])
    busy_until = list(accumulate((end for _, end in queue), max))
    spans = dict(marked)
    for step, (start, end) in marked.items():
        if step in work:
            first, last = work[step]
            if earlier := bisect_left(queue, (first,)):
                start = max(start, min(first, busy_until[earlier - 1]))
            spans[step] = start, max(end, last)
    return spans


def _periods(spans: dict[int, Extent]) -> dict[int, int | None]:
    """The next step is the next to begin, other than one that lies inside this one."""
    ordered = _in_order(spans)
    starts = [start for _, (start, _) in ordered]
    periods = {}
    for place, (step, (start, end)) in enumerate(ordered, 1):
        if place < len(ordered) and ordered[place][1][1] <= end:
            place = bisect_left(starts, end, place)
        periods[step] = starts[place] - start if place < len(ordered) else None
    return periods


def _cut_off(marked: dict[int, Extent], work: dict[int, Extent], dispatching: set[int]) -> set[int]:
    """Return the last steps, if the host dispatched their work and the profile stopped before the device got to it."""
    with_work = [step for step in marked if step in work]
    if not with_work:
        return set()
    last = max(with_work, key=marked.__getitem__)
    later = {step: end for step, (start, end) in marked.items() if start >= marked[last][1] and step != last}
    is_cut = any(step in dispatching and end < work[last][1] for step, end in later.items())
    return {last, *(dispatching & later.keys())} if is_cut else set()
