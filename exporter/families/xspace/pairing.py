"""Decide whether JAX's calls on one CPU device can be paired reliably with executions by their order.

They can if the device's queue is known to have been empty at some time: at the start, in between or at the end.
"""

from collections import Counter, defaultdict
from itertools import accumulate

from exporter.families.xspace.events import Events
from exporter.families.xspace.executions import Executions
from exporter.families.xspace.lookup import fill
from exporter.tables.columns import UNKNOWN, extents, take


def is_in_doubt(events: Events, executions: Executions) -> bool:
    found = executions.by_order
    if len(found.pairs) + found.has_earlier + found.has_later < 2 or not found.pairs:
        return False
    ops, pairs = events.rows(events.kinds.is_cpu_xla_op), sorted(found.pairs, key=lambda pair: events.span(pair[1]))
    places = events.column(ops)
    for place, (row, _) in enumerate(pairs, 1):
        places[row] = place
    fill(places, ops, places, executions.ids)
    starts, ends = (
        edges[1:] for edges in extents(ops, places, len(pairs) + 1, events.exact_starts, events.exact_lengths)
    )
    calls = [events.span(call) for _, call in pairs]
    if UNKNOWN in ends or any(end <= call.start for end, call in zip(accumulate(ends, max), calls[1:], strict=False)):
        return False

    # The profile may hold only a part of its first execution, or of its last.
    counts, modules = Counter(take(places, ops)), [events.kind(row).stats.get("hlo_module") for row, _ in pairs]
    sizes = defaultdict[str | None, list[int]](list)
    for place, module in enumerate(modules, 1):
        sizes[module].append(counts[place])
    first, last = sizes[modules[0]], sizes[modules[-1]]
    if not found.has_earlier and first[0] < min(first[1:-1], default=0):
        return True
    if not found.has_earlier and starts[0] - calls[0].end <= (ends[0] - starts[0]) / 10:
        return False
    is_cut = found.has_later or last[-1] < min(last[1:-1], default=0)
    return is_cut or not _was_awaited(events, calls[-1].row, starts[-1], ends[-1])


def _was_awaited(events: Events, call: int, start: int, end: int) -> bool:
    """Return whether the calling thread woke when the execution ended.

    Also True if the profile went on after that end for longer than the execution took.
    """
    if events.outline.end_ns is not None and events.outline.end_ns - end > end - start:
        return True
    ((_, rows, _),) = events.by_line(events.itself[call : call + 1])
    woke = min((time for time in events.exact_starts[rows.start : rows.stop] if time > start), default=start)
    return abs(woke - end) <= (end - start) / 10
