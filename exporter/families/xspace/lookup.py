"""Ways to relate all the events of a profile at once. A column has a value for each row, and 0 where it has none."""

from exporter.base import scratch
from exporter.base.loops import BytesOut, Ints, IntsOut, Longs, LongsOut, compiled
from exporter.tables.columns import UNKNOWN, in_order, lower_bound


@compiled
def put(column: IntsOut, rows: Ints, value: int) -> None:
    for at in range(len(rows)):
        column[rows[at]] = value


@compiled
def fill(column: IntsOut, rows: Ints, source: Ints, via: Ints) -> None:
    """Set each of `rows` that is still 0 in `column` to `source[via[row]]`."""
    for at in range(len(rows)):
        row = rows[at]
        if not column[row] and source[via[row]]:
            column[row] = source[via[row]]


def inherit(column: IntsOut, pointers: Ints) -> IntsOut:
    """Give each row the first value that following its pointers leads to."""
    _inherit(column, pointers, scratch.flags(len(column)))
    return column


@compiled
def _inherit(column: IntsOut, pointers: Ints, seen: BytesOut) -> None:
    for row in range(1, len(column)):
        at = row
        while not column[at] and not seen[at]:  # in a damaged profile, pointers may form a cycle
            seen[at] = 1
            at = pointers[at]
        value, at = column[at], row
        while value and not column[at]:
            column[at] = value
            at = pointers[at]


def first_with_key(rows: Ints, among: Ints, keys: Longs) -> IntsOut:
    """Return a column that points from each of the rows to the first of `among` that has its key."""
    found = scratch.ints(len(keys), is_sparse=len(rows) < 512 or not len(among))
    _find_first(rows, in_order(among, keys), keys, found)
    return found


@compiled
def near_bound(rows: Ints, column: Longs, value: int, guess: int) -> int:
    """Return `lower_bound`, searching outward from `guess`. This is fast when consecutive lookups are close."""
    low, high, reach = guess, guess, 1
    while low > 0 and column[rows[low - 1]] >= value:
        high, low, reach = low - 1, max(0, low - reach), 2 * reach
    while high < len(rows) and column[rows[high]] < value:
        low, high, reach = high + 1, min(len(rows), high + reach), 2 * reach
    return lower_bound(rows, column, value, low, high)


@compiled
def _find_first(rows: Ints, among: Ints, keys: Longs, found: IntsOut) -> None:
    place = 0
    for at in range(len(rows)):
        place = near_bound(among, keys, keys[rows[at]], place)
        if place < len(among) and keys[among[place]] == keys[rows[at]]:
            found[rows[at]] = among[place]


def by_time(rows: Ints, times: Longs, spans: Ints, starts: Longs, lengths: Longs, found: IntsOut) -> None:
    """Set `found` to the span that contains each row's time. Of overlapping spans, the last to start is taken."""
    if len(spans) and len(rows):
        edges, owners = scratch.longs(2 * len(spans) + 1), scratch.ints(2 * len(spans) + 1)
        order = in_order(spans, starts, lengths, minor_falls=True)
        count = _lay_out(order, starts, lengths, scratch.ints(len(spans)), edges, owners)
        _find_owners(rows, times, edges[:count], owners, found)


@compiled
def _lay_out(spans: Ints, starts: Longs, lengths: Longs, stack: IntsOut, edges: LongsOut, owners: IntsOut) -> int:
    edges[0], count, held = UNKNOWN, 1, 0
    for at in range(len(spans) + 1):
        while held:
            end = starts[stack[held - 1]] + lengths[stack[held - 1]]
            if at < len(spans) and end > starts[spans[at]]:
                break
            held -= 1
            edges[count], owners[count] = max(end, edges[count - 1]), stack[held - 1] if held else 0
            count += 1
        if at < len(spans):
            stack[held], edges[count], owners[count] = spans[at], starts[spans[at]], spans[at]
            held += 1
            count += 1
    return count


@compiled
def _find_owners(rows: Ints, times: Longs, edges: Longs, owners: Ints, found: IntsOut) -> None:
    low = 0
    for at in range(len(rows)):
        time = times[rows[at]]
        if edges[low] > time or (low + 1 < len(edges) and edges[low + 1] <= time):
            low, high = 0, len(edges)
            while low + 1 < high:
                middle = (low + high) >> 1
                if edges[middle] <= time:
                    low = middle
                else:
                    high = middle
        if owners[low]:
            found[rows[at]] = owners[low]
