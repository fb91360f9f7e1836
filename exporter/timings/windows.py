"""Compute each step's start and duration, where a device may run a step's work after the host's marker has ended."""

from bisect import bisect_left
from itertools import accumulate, pairwise

Extent = tuple[int, int]  # start and end


def _in_order(spans: dict[int, Extent]) -> list[tuple[int, Extent]]:
    return sorted(spans.items(), key=lambda pair: (pair[1][0], -pair[1][1]))


def with_queued_work(marked: dict[int, Extent], work: dict[int, Extent], unclaimed: list[Extent]) -> dict[int, Extent]:
    """Extend each marker to the end of its step's work, and exclude the time that it was queued behind earlier work."""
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


def periods_of(spans: dict[int, Extent]) -> dict[int, int | None]:
    """Return the time from each step's start to the next step's start. Steps nested in a step are skipped."""
    ordered = _in_order(spans)
    starts = [start for _, (start, _) in ordered]
    periods = {}
    for place, (step, (start, end)) in enumerate(ordered, 1):
        if place < len(ordered) and ordered[place][1][1] <= end:
            place = bisect_left(starts, end, place)
        periods[step] = starts[place] - start if place < len(ordered) else None
    return periods
