"""Integer columns for the compiled loops, and their conversion from and to Arrow.

In a column that refers to a trace's events or steps, indices start at 1, and 0 means none. `Work` counts from 0.
"""

import secrets
from array import array
from collections.abc import Iterable, Sequence
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import scratch
from exporter.base.loops import Bytes, Ints, IntsOut, Longs, LongsOut, compiled
from exporter.tables.arrays import null_unless, values_of

UNKNOWN = -(2**63)  # stands for NULL among times and other 64-bit values
MOST = 2**63 - 1
_LOW_BITS = 2**32 - 1


def ints_of(values: Iterable[int]) -> IntsOut:
    return memoryview(array("i", values))


def longs_of(values: Iterable[int | None]) -> LongsOut:
    return memoryview(array("q", [UNKNOWN if value is None else value for value in values]))


def known(value: int) -> int | None:
    return None if value == UNKNOWN else value


def from_arrow(values: pa.Array, null: int = UNKNOWN) -> Ints:
    """Return a 32- or 64-bit array as a column, with `null` in place of NULL. The two may share memory."""
    return unmasked(values.fill_null(null) if values.null_count else values)


def unmasked(values: pa.Array) -> Ints:
    """Like `from_arrow`, but NULL entries have arbitrary values."""
    code: Literal["i", "q"] = "i" if values.type.byte_width == 4 else "q"
    return memoryview(values_of(values)).cast(code) if len(values) else memoryview(array(code))


def validity(values: pa.Array) -> Bytes:
    """Return the validity bitmap: one bit for each row, set if the row is not NULL."""
    return memoryview(pa.concat_arrays([values.is_valid()]).buffers()[1]).cast("B")  # the copy has offset 0


def to_arrow(column: Ints, null: int | None = None) -> pa.Array:
    kind = {1: pa.int8(), 4: pa.int32(), 8: pa.int64()}[column.itemsize]
    values = pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(column)])
    return values if null is None else null_unless(pc.not_equal(values, pa.scalar(null, kind)), values)


def counting(first: int, end: int) -> IntsOut:
    rows = scratch.ints(end - first)
    _count_from(first, rows)
    return rows


@compiled
def _count_from(first: int, rows: IntsOut) -> None:
    for at in range(len(rows)):
        rows[at] = first + at


def filled(count: int, value: int) -> LongsOut:
    column = scratch.longs(count)
    _fill_with(value, column)
    return column


@compiled
def _fill_with(value: int, column: LongsOut) -> None:
    for at in range(len(column)):
        column[at] = value


@compiled
def capped_sum(total: int, more: int) -> int:
    """Return `total + more`, capped at MOST. An UNKNOWN total counts as 0, and `more` must not be negative."""
    return min(max(total, 0), MOST - more) + more


def sort(rows: IntsOut, major: Longs, minor: Longs | None = None, minor_falls: bool = False) -> IntsOut:
    """Sort rows by one or two columns, in place and stably. Rows that are nearly in order take one pass."""
    keys = major, major if minor is None else minor, minor_falls
    if not _is_sorted(rows, *keys):
        edges = scratch.ints(_find_sorted_runs(rows, *keys, ints_of([])) + 1)
        _find_sorted_runs(rows, *keys, edges)
        _merge_runs(rows, *keys, edges, scratch.ints(len(rows)))
    return rows


def in_order(rows: Ints, major: Longs, minor: Longs | None = None, minor_falls: bool = False) -> Ints:
    """Like `sort`, but leaves `rows` unchanged, and copies them only if they are not yet sorted."""
    is_sorted = _is_sorted(rows, major, major if minor is None else minor, minor_falls)
    return rows if is_sorted else sort(joined(rows), major, minor, minor_falls)


@compiled
def _comes_before(row: int, other: int, major: Longs, minor: Longs, minor_falls: bool) -> bool:
    if major[row] != major[other]:
        return major[row] < major[other]
    return minor[row] > minor[other] if minor_falls else minor[row] < minor[other]


@compiled
def _is_sorted(rows: Ints, major: Longs, minor: Longs, minor_falls: bool) -> bool:
    at = 1
    while at < len(rows) and not _comes_before(rows[at], rows[at - 1], major, minor, minor_falls):
        at += 1
    return at >= len(rows)


@compiled
def _find_sorted_runs(rows: Ints, major: Longs, minor: Longs, minor_falls: bool, edges: IntsOut) -> int:
    """Return the number of sorted runs, and store each run's end in `edges` unless that is empty."""
    count = 0
    for at in range(1, len(rows) + 1):
        if at == len(rows) or _comes_before(rows[at], rows[at - 1], major, minor, minor_falls):
            count += 1
            if len(edges):
                edges[count] = at
    return count


@compiled
def _merge_runs(rows: IntsOut, major: Longs, minor: Longs, minor_falls: bool, edges: Ints, spare: IntsOut) -> None:
    width, runs = 1, len(edges) - 1
    while width < runs:
        run = width
        while run < runs:
            low, right, high = edges[run - width], edges[run], edges[min(run + width, runs)]
            at, moved = right, 0
            while at > low and _comes_before(rows[right], rows[at - 1], major, minor, minor_falls):
                at -= 1
                spare[moved] = rows[at]
                moved += 1
            while moved:
                if right < high and _comes_before(rows[right], spare[moved - 1], major, minor, minor_falls):
                    rows[at] = rows[right]
                    right += 1
                else:
                    moved -= 1
                    rows[at] = spare[moved]
                at += 1
            run += 2 * width
        width *= 2


@compiled
def lower_bound(rows: Ints, column: Longs, value: int, low: int, high: int) -> int:
    """Return the first index from `low` to `high` whose row has at least `value`. `rows` must be sorted by `column`."""
    while low < high:
        middle = (low + high) >> 1
        if column[rows[middle]] < value:
            low = middle + 1
        else:
            high = middle
    return low


def extents(rows: Ints, keys: Ints, count: int, starts: Longs, lengths: Longs) -> tuple[Longs, Longs]:
    """Return the first start and last end of each key's timed rows. A key with no timed rows ends at UNKNOWN."""
    firsts, lasts = filled(count, MOST), filled(count, UNKNOWN)
    _extend(rows, keys, starts, lengths, firsts, lasts)
    return firsts, lasts


@compiled
def _extend(rows: Ints, keys: Ints, starts: Longs, lengths: Longs, firsts: LongsOut, lasts: LongsOut) -> None:
    for at in range(len(rows)):
        row = rows[at]
        if starts[row] != UNKNOWN and lengths[row] != UNKNOWN:
            firsts[keys[row]] = min(firsts[keys[row]], starts[row])
            lasts[keys[row]] = max(lasts[keys[row]], starts[row] + lengths[row])


def sums_by(rows: Ints, keys: Ints, count: int, lengths: Longs) -> Longs:
    """Return the sum of the known lengths of each key's rows."""
    _sum_by_key(rows, keys, lengths, sums := scratch.longs(count))
    return sums


@compiled
def _sum_by_key(rows: Ints, keys: Ints, lengths: Longs, sums: LongsOut) -> None:
    for at in range(len(rows)):
        sums[keys[rows[at]]] = capped_sum(sums[keys[rows[at]]], max(0, lengths[rows[at]]))


class Numbering:
    """A hash table that numbers integer pairs from 1, in order of insertion. Call `make_room` before `number_of`."""

    def __init__(self, room: int = 0) -> None:
        self.slots, self.pairs = ints_of([]), longs_of([0, secrets.randbits(30) | 2**30 | 1])  # a count and a seed
        self.make_room(room)

    def __len__(self) -> int:
        return self.pairs[0]

    def __iter__(self) -> "zip[tuple[int, int]]":
        end = 2 * len(self) + 2
        return zip(self.pairs[2:end:2].tolist(), self.pairs[3:end:2].tolist(), strict=True)

    def make_room(self, more: int) -> None:
        if (needed := 2 * (len(self) + more) + 2) > len(self.slots):
            old, size = self.pairs, 1 << (needed - 1).bit_length()
            self.slots, self.pairs = scratch.ints(size), scratch.longs(size)
            self.pairs[1] = old[1]
            _number_again(old, self.slots, self.pairs)


@compiled
def slot_of(first: int, second: int, slots: Ints, pairs: Longs) -> int:
    """Return the slot that has this pair's number, or else the free one for it."""
    mixed = ((first ^ first >> 32) & _LOW_BITS) * pairs[1] >> 16
    mixed = ((mixed ^ mixed >> 23) + (second ^ second >> 32) & _LOW_BITS) * pairs[1]
    at = (mixed >> 16 ^ mixed >> 35) & len(slots) - 1
    while slots[at] and (pairs[2 * slots[at]] != first or pairs[2 * slots[at] + 1] != second):
        at = at + 1 & len(slots) - 1
    return at


@compiled
def number_of(first: int, second: int, slots: IntsOut, pairs: LongsOut) -> int:
    at = slot_of(first, second, slots, pairs)
    if not slots[at]:
        pairs[0] += 1
        slots[at], pairs[2 * pairs[0]], pairs[2 * pairs[0] + 1] = pairs[0], first, second
    return slots[at]


@compiled
def _number_again(old: Longs, slots: IntsOut, pairs: LongsOut) -> None:
    for number in range(1, old[0] + 1):
        number_of(old[2 * number], old[2 * number + 1], slots, pairs)


def numbered(numbering: Numbering, firsts: Ints, seconds: Ints, numbers: IntsOut) -> IntsOut:
    """Write each row's pair number to `numbers`. Distinct pairs are usually few, so the table grows in batches."""
    for start in range(0, len(firsts), 2**16):
        some = slice(start, start + 2**16)
        numbering.make_room(len(firsts[some]))
        _number_rows(firsts[some], seconds[some], numbers[some], numbering.slots, numbering.pairs)
    return numbers


def numbered_rows(columns: Sequence[Ints]) -> tuple[IntsOut, list[tuple[int, ...]]]:
    """Number the distinct rows of two or more columns, from 1. Return each row's number, and the values by number."""
    numbers = scratch.ints(len(columns[0]))
    numbered(numbering := Numbering(), columns[0], columns[1], numbers)
    found: list[tuple[int, ...]] = [(), *numbering]
    for column in columns[2:]:
        numbered(numbering := Numbering(), numbers, column, numbers)
        found = [(), *((*found[earlier], value) for earlier, value in numbering)]
    return numbers, found


@compiled
def _number_rows(firsts: Ints, seconds: Ints, numbers: IntsOut, slots: IntsOut, pairs: LongsOut) -> None:
    first, second, number = UNKNOWN, 0, 0
    for row in range(len(firsts)):
        if firsts[row] != first or seconds[row] != second:
            first, second = firsts[row], seconds[row]
            number = number_of(first, second, slots, pairs)
        numbers[row] = number


def take(column: Ints, rows: Ints) -> IntsOut:
    found = scratch.ints(len(rows))
    _take_ints(column, rows, found)
    return found


@compiled
def _take_ints(column: Ints, rows: Ints, found: IntsOut) -> None:
    for at in range(len(rows)):
        found[at] = column[rows[at]]


def take_longs(column: Longs, rows: Ints) -> LongsOut:
    found = scratch.longs(len(rows))
    _take_longs(column, rows, found)
    return found


@compiled
def _take_longs(column: Longs, rows: Ints, found: LongsOut) -> None:
    for at in range(len(rows)):
        found[at] = column[rows[at]]


def distinct(column: Ints, rows: Ints) -> set[int]:
    some = (take(column, rows[start : start + 2**18]) for start in range(0, len(rows), 2**18))
    return {
        value for values in some for value in (values if len(values) < 500 else pc.unique(to_arrow(values)).to_pylist())
    }


def having(rows: Ints, column: Ints, is_set: bool = True) -> Ints:
    """Return the rows whose value in the column is not 0, or is 0 if `is_set` is false."""
    if (count := _count_rows(rows, column, is_set)) in (0, len(rows)):
        return rows[:count]
    _keep_rows(rows, column, is_set, found := scratch.ints(count))
    return found


def lacking(rows: Ints, column: Ints) -> Ints:
    return having(rows, column, False)


@compiled
def _count_rows(rows: Ints, column: Ints, is_set: bool) -> int:
    count = 0
    for at in range(len(rows)):
        count += (column[rows[at]] != 0) == is_set
    return count


@compiled
def _keep_rows(rows: Ints, column: Ints, is_set: bool, found: IntsOut) -> None:
    count = 0
    for at in range(len(rows)):
        if (column[rows[at]] != 0) == is_set:
            found[count] = rows[at]
            count += 1


def joined(*parts: Ints) -> IntsOut:
    whole, at = scratch.ints(sum(map(len, parts))), 0
    for part in parts:
        _copy_ints(part, whole[at : (at := at + len(part))])
    return whole


@compiled
def _copy_ints(source: Ints, target: IntsOut) -> None:
    for at in range(len(source)):
        target[at] = source[at]
