"""Compute how the events of a line nest.

Each instant of a line is the self time of the running event that began last.
"""

from exporter.base.loops import Bytes, Ints, IntsOut, Longs, LongsOut, compiled
from exporter.tables.columns import MOST


@compiled
def is_flat(first: int, end: int, starts: Longs, lengths: Longs) -> bool:
    """Return whether each event begins after the previous one has ended."""
    row = first + 1
    if starts[first] < 0:
        return False
    while row < end and starts[row - 1] < starts[row] and lengths[row - 1] <= starts[row] - starts[row - 1]:
        row += 1
    return row >= end


@compiled
def nest_line(
    order: Ints,
    kinds: Ints,
    has_place: Bytes,
    starts: Longs,
    lengths: Longs,
    stack: IntsOut,
    parents: IntsOut,
    depths: IntsOut,
    nested: LongsOut,
) -> None:
    """Set each event's parent, depth and nested time (its length minus its self time).

    The parent is the last to start of the events open at an event's start. Each instant is self time of the open event
    that started last, so self times never add up to more than the line's length.
    """
    held = clock = 0
    for at in range(len(order) + 1):
        row = order[at] if at < len(order) else 0
        if row and not has_place[kinds[row]]:
            continue
        until = starts[row] if row else MOST
        while held:
            top = stack[held - 1]
            end = starts[top] + lengths[top]
            if min(end, until) > clock:
                nested[top] -= min(end, until) - clock
                clock = min(end, until)
            if end > until:
                break
            held -= 1
        if row:
            if held:
                parents[row], depths[row] = stack[held - 1], depths[stack[held - 1]] + 1
            clock, stack[held], nested[row] = until, row, lengths[row]
            held += 1


@compiled
def find_ancestors(order: Ints, parents: Ints, wanted: Ints, found: IntsOut) -> None:
    for at in range(len(order)):
        parent = parents[order[at]]
        if parent:
            found[order[at]] = parent if wanted[parent] else found[parent]


@compiled
def drop_ended(order: Ints, starts: Longs, lengths: Longs, found: IntsOut) -> None:
    """Clear ancestors that ended before the event began. The Python tracer's calls can partly overlap others."""
    for at in range(len(order)):
        row = order[at]
        if found[row] and starts[found[row]] + lengths[found[row]] < starts[row]:
            found[row] = 0


@compiled
def keep_enclosed(order: Ints, kinds: Ints, wanted: Bytes, starts: Longs, lengths: Longs, found: IntsOut) -> None:
    for at in range(len(order)):
        row, outer = order[at], found[order[at]]
        if outer and (not wanted[kinds[row]] or starts[row] + lengths[row] > starts[outer] + lengths[outer]):
            found[row] = 0
