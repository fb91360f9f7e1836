"""One profile's events as columns, and ways to select rows. Selected rows are always in ascending order."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from exporter.base import scratch
from exporter.base.loops import Bytes, Ints, IntsOut, Longs, LongsOut, compiled
from exporter.base.threads import map_all
from exporter.families.xspace import nesting
from exporter.families.xspace.gather import LONGEST_PS, Gathered, whole_ns
from exporter.families.xspace.kinds import EventKind, Kinds, Mask
from exporter.families.xspace.lookup import by_time, fill, first_with_key
from exporter.families.xspace.outline import Line, Outline
from exporter.families.xspace.vocabulary import Name, OwnNumber
from exporter.tables.columns import UNKNOWN, capped_sum, counting, known, longs_of, sort

_FEW_ROWS = 2**19


class Span(NamedTuple):
    start: int
    end: int
    row: int


class Events:
    """One profile's events as columns.

    `starts` and `lengths` are in nanoseconds on the host's clock, which every line shares. `exact_starts` and
    `exact_lengths` use a TPU's own clock where that is recorded.
    """

    def __init__(self, gathered: Gathered, outline: Outline, threads: int) -> None:
        self.outline, self.kinds, self.size = outline, Kinds(gathered, outline), gathered.size
        self.of_kinds, self._numbers = self.kinds.of_events, gathered.numbers
        self.itself = counting(0, self.size)
        self.all, self._chosen = self.itself[1:], dict[Mask, Ints]()
        self._firsts, self._ends, self.counts = (scratch.ints(len(self.kinds.all)) for _ in range(3))
        _bound_kinds(self.of_kinds, self._firsts, self._ends, self.counts)
        lines: dict[Line, range] = {}
        for kind, first, end in zip(self.kinds.all[1:], self._firsts[1:], self._ends[1:], strict=True):
            so_far = lines.get(kind.line, range(first, end))
            lines[kind.line] = range(min(first, so_far.start), max(end, so_far.stop))
        self.lines = sorted(lines.items(), key=lambda pair: pair[1].start)
        self._line_starts = [rows.start for _, rows in self.lines]

        self.starts, self.lengths = gathered.offsets, gathered.lengths  # still in picoseconds
        has_place = self.kinds.flags(self.kinds.has_place)
        nested = [
            rows for rows in lines.values() if not nesting.is_flat(rows.start, rows.stop, self.starts, self.lengths)
        ]
        is_sparse = sum(map(len, nested)) < _FEW_ROWS
        self.order = self.itself if not nested else counting(0, self.size)
        self.parents, self.depths = scratch.ints(self.size, is_sparse), scratch.ints(self.size, is_sparse)
        self.nested_ps = scratch.longs(self.size, is_sparse)
        map_all(lambda rows: self._nest(rows, has_place), nested, threads)
        self._nested = range(min((r.start for r in nested), default=0), max((r.stop for r in nested), default=0))
        self.enclosing_ops = self._enclosing_ops()
        self._count_in_nanoseconds()

    def _nest(self, rows: range, has_place: Bytes) -> None:
        order = sort(self.order[rows.start : rows.stop], self.starts, self.lengths, minor_falls=True)
        stack = scratch.ints(len(order))
        nesting.nest_line(
            order, self.of_kinds, has_place, self.starts, self.lengths, stack, self.parents, self.depths, self.nested_ps
        )

    def _enclosing_ops(self) -> Ints:
        """Return a column with the op that encloses each op, wait for XLA or compilation.

        Kernels of one stream may overlap, but only the event of a whole CUDA graph encloses others. A function that
        TensorFlow compiled is one op, which blocks while its XLA ops run on other threads.
        """
        kinds = self.kinds
        order, found = self._ancestors(self.rows(kinds.is_op & ~(kinds.is_kernel & ~kinds.has("cuda_graph_exec_id"))))
        waits = kinds.on_host & kinds.named(Name.WAIT_FOR_XLA) if kinds.is_cpu_xla_op else 0
        wanted = kinds.flags(kinds.is_op | waits | kinds.named(Name.XLA_COMPILER))
        nesting.keep_enclosed(order, self.of_kinds, wanted, self.starts, self.lengths, found)
        return found

    def _count_in_nanoseconds(self) -> None:
        line_starts = longs_of(kind.line.start_ns for kind in self.kinds.all)
        self.exact_starts, self.exact_lengths = self.starts, self.lengths
        if has_clock := self.kinds.has_device_clock:
            exact = self.exact_starts, self.exact_lengths = (
                self._numbers["device_offset_ps"],
                self._numbers["device_duration_ps"],
            )
            _copy_times(self.rows(self.kinds.any & ~has_clock), self.starts, self.lengths, *exact)
            _to_nanoseconds(self.of_kinds, line_starts, *exact)
        _to_nanoseconds(self.of_kinds, line_starts, self.starts, self.lengths)

    def column(self, *written: Ints) -> IntsOut:
        """Return a column of zeros, sparse if `written`, the only rows that will get values, are few."""
        rows = sum(min(1024 * len(some), some[-1] - some[0]) for some in written if len(some))
        return scratch.ints(self.size, is_sparse=rows < _FEW_ROWS)

    def flagged(self, *chosen: Ints, room: Ints | None = None) -> IntsOut:
        """Return a column with each chosen row set to its own number. The rows of `room` may get values later."""
        column = self.column(*chosen, *[] if room is None else [room])
        for rows in chosen:
            fill(column, rows, self.itself, self.itself)
        return column

    def rows(self, mask: Mask) -> Ints:
        if mask not in self._chosen:
            numbers = self.kinds.numbers(mask)
            first, end = (
                min((self._firsts[n] for n in numbers), default=0),
                max((self._ends[n] for n in numbers), default=0),
            )
            if (count := sum(self.counts[number] for number in numbers)) == end - first:
                self._chosen[mask] = self.itself[first:end]
            else:
                self._chosen[mask] = rows = scratch.ints(count)
                _choose(first, end, self.of_kinds, self.kinds.flags(mask), rows)
        return self._chosen[mask]

    def kind(self, row: int) -> EventKind:
        return self.kinds.all[self.of_kinds[row]]

    def numbers(self, stat: OwnNumber) -> Longs:
        """Return a stat's column. Its values are meaningless for events that lack the stat."""
        return self._numbers.get(stat, self.starts)

    def number(self, stat: OwnNumber, row: int) -> int | None:
        return self._numbers[stat][row] if stat in self.kind(row).stats else None

    def span(self, row: int) -> Span:
        """Return an event's start, end and row. An unknown time becomes 0."""
        start, length = known(self.starts[row]), known(self.lengths[row])
        return Span(start or 0, 0 if start is None or length is None else start + length, row)

    def by_line(self, rows: Ints) -> Iterator[tuple[Line, range, Ints]]:
        """Yield each line that has some of `rows`, with the range of all its rows and its part of `rows`."""
        at = 0
        while at < len(rows):
            line, its_rows = self.lines[bisect_right(self._line_starts, rows[at]) - 1]
            yield line, its_rows, rows[at : (at := bisect_left(rows, its_rows.stop, at + 1))]

    def _ancestors(self, *chosen: Ints) -> tuple[Ints, IntsOut]:
        first = end = 0
        if chosen := tuple(rows for rows in chosen if len(rows)):
            ends = min(rows[0] for rows in chosen), max(rows[-1] for rows in chosen)
            lowest, highest = (self.lines[bisect_right(self._line_starts, row) - 1][1] for row in ends)
            first, end = max(lowest.start, self._nested.start), min(highest.stop, self._nested.stop)
        order, found = self.order[first:end], self.column(self.itself[first:end])
        if len(order):
            nesting.find_ancestors(order, self.parents, self.flagged(*chosen), found)
        return order, found

    def nearest(self, *chosen: Ints) -> IntsOut:
        """Return a column with the innermost chosen row that each event starts in, other than the event itself."""
        order, found = self._ancestors(*chosen)
        nesting.drop_ended(order, self.starts, self.lengths, found)
        return found

    def in_spans_of_plane(self, mask: Mask, room: Ints | None = None) -> IntsOut:
        """Return a column with the `mask` event that each event starts in, on any line of the same plane."""
        spans, planes = self.rows(mask & self.kinds.lasts), dict[int, range]()
        found = self.column(self.rows(self.kinds.on_device if len(spans) else 0), room or spans)
        for line, rows in self.lines if len(spans) else ():
            planes[line.plane_index] = range(planes.get(line.plane_index, rows).start, rows.stop)
        for rows in planes.values():
            some = spans[bisect_left(spans, rows.start) : bisect_left(spans, rows.stop)]
            by_time(self.itself[rows.start : rows.stop], self.starts, some, self.starts, self.lengths, found)
        return found

    @cached_property
    def launches(self) -> Ints:
        """A column with the host's launch call of each kernel."""
        kernels = self.rows(self.kinds.on_device & self.kinds.has("correlation_id"))
        return first_with_key(kernels, self.rows(self.kinds.is_launch), self.numbers("correlation_id"))

    def forget_relations(self) -> None:
        """Free the columns that are needed only to nest and link events."""
        self.starts, self.lengths = self.exact_starts, self.exact_lengths
        self._chosen.clear()
        vars(self).pop("launches", None)
        del self.order, self.parents
        for stat in ("_p", "_c", "run_id", "group_id", "step_num", "step_name", "id", "parent_id", "element_id"):
            self._numbers.pop(stat, None)

    def time_by_kind(self, rows: Ints, via: Ints) -> Longs:
        """Sum the lengths of `rows`, grouped by the kind of the event `via[row]`."""
        sums = scratch.longs(len(self.kinds.all))
        _sum_lengths(rows, via, self.of_kinds, self.exact_lengths, sums)
        return sums


@compiled
def _bound_kinds(kinds: Ints, firsts: IntsOut, ends: IntsOut, counts: IntsOut) -> None:
    for row in range(1, len(kinds)):
        if not counts[kinds[row]]:
            firsts[kinds[row]] = row
        ends[kinds[row]] = row + 1
        counts[kinds[row]] += 1


@compiled
def _choose(first: int, end: int, kinds: Ints, wanted: Bytes, rows: IntsOut) -> None:
    count = 0
    for row in range(first, end):
        if wanted[kinds[row]]:
            rows[count] = row
            count += 1


@compiled
def _copy_times(rows: Ints, starts: Longs, lengths: Longs, to_starts: LongsOut, to_lengths: LongsOut) -> None:
    for at in range(len(rows)):
        to_starts[rows[at]], to_lengths[rows[at]] = starts[rows[at]], lengths[rows[at]]


@compiled
def _to_nanoseconds(kinds: Ints, line_starts: Longs, starts: LongsOut, lengths: LongsOut) -> None:
    for row in range(len(kinds)):
        offset, length, origin = starts[row], lengths[row], line_starts[kinds[row]]
        lengths[row] = whole_ns(offset, length) if 0 <= length <= LONGEST_PS else UNKNOWN
        if offset == UNKNOWN or origin == UNKNOWN:
            starts[row] = UNKNOWN
        else:
            starts[row] = origin + (offset // 1000 if offset >= 0 else -(-offset // 1000))


@compiled
def _sum_lengths(rows: Ints, via: Ints, kinds: Ints, lengths: Longs, sums: LongsOut) -> None:
    for at in range(len(rows)):
        kind = kinds[via[rows[at]]]
        sums[kind] = capped_sum(sums[kind], max(0, lengths[rows[at]]))
