"""A trace's events as columns, with how they nest and which launch each kernel belongs to."""

from collections.abc import Callable

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.kineto.gather import Gathered
from exporter.families.kineto.kinds import (
    ANNOTATION,
    FRAME,
    GRAPH_LAUNCH,
    HOST_COLLECTIVE,
    KERNEL,
    LAUNCH,
    MARKER,
    MEMORY,
    MODULE,
    EventKind,
)
from exporter.tables.columns import (
    UNKNOWN,
    Numbering,
    counting,
    having,
    ints_of,
    joined,
    longs_of,
    number_of,
    slot_of,
    sort,
    take,
    take_longs,
)

_DAY_NS = 86_400 * 10**9


class Events:
    """A trace's events as columns, with rows numbered from 1. In a column of row numbers, 0 means no event."""

    def __init__(self, gathered: Gathered, host: str) -> None:
        self.size, self.host, self.kinds, self.details = gathered.size, host, gathered.kinds, gathered.details
        self.of_kinds, self.of_details, self.links = gathered.of_kinds, gathered.of_details, gathered.links
        self.starts, self.lengths = gathered.starts, gathered.lengths
        self.changes, self.levels = gathered.changes, gathered.levels
        self.all, self.types = counting(1, self.size), self.column_of(lambda kind: kind.event_type)
        self.faulty = self._drop_faulty_times()
        self.kernels = self.rows(KERNEL)
        self.order = self._host_order()
        self.parents, self.frames, self.depths = (scratch.ints(self.size) for _ in range(3))
        self.nested = scratch.longs(self.size)
        threads = take_longs(self._thread_numbers(), self.of_kinds)
        sort(self.order, threads)
        for first, last, found in ((ANNOTATION, HOST_COLLECTIVE, self.parents), (FRAME, MODULE, self.frames)):
            stack = scratch.ints(len(self.order) + 1)
            _find_enclosing(self.order, threads, self.types, first, last, self.starts, self.lengths, stack, found)
        _measure_nesting(
            self.order, self.types, self.parents, self.frames, self.starts, self.lengths, self.depths, self.nested
        )
        self.launches, self.has_kernels = scratch.ints(self.size), scratch.ints(self.size)
        ids = Numbering(len(calls := self.rows(LAUNCH, GRAPH_LAUNCH)))
        by_id = ids.slots, ids.pairs, scratch.ints(len(calls) + 1)
        _match_launches(calls, self.kernels, self.links, *by_id, self.launches, self.has_kernels)

    def column_of(self, value: Callable[[EventKind], int]) -> IntsOut:
        return take(ints_of(map(value, self.kinds)), self.of_kinds)

    def rows(self, first: int, last: int | None = None, among: Ints | None = None) -> Ints:
        """Return the events of one type, or of a range of types."""
        rows = self.all if among is None else among
        is_wanted = ints_of(first <= event_type <= (last or first) for event_type in range(HOST_COLLECTIVE + 1))
        return having(rows, take(is_wanted, self.types))

    def name(self, row: int) -> str:
        return self.kinds[self.of_kinds[row]].name or ""

    def device(self, kind: EventKind) -> str:
        """Return the name of a kind's device. For GPU events, Kineto stores the GPU's number as the process id."""
        return f"{self.host}/GPU:{kind.pid}" if kind.event_type == KERNEL else f"{self.host}/CPU:0"

    def _drop_faulty_times(self) -> int:
        """Discard impossible times and return their count. CUPTI may give a start of 0, or an end before the start."""
        timed = self.rows(KERNEL, HOST_COLLECTIVE)
        some = sorted(self.starts[row] for row in timed[:: len(timed) // 101 + 1] if self.starts[row] != UNKNOWN)
        middle = some[len(some) // 2] if some else 0
        return _drop_faults(timed, middle - _DAY_NS, middle + _DAY_NS, _DAY_NS, self.starts, self.lengths, self.types)

    def _host_order(self) -> IntsOut:
        """Return the host's events in time order. On a tie, the event that could enclose the other comes first."""
        types = ((MARKER, MARKER), (FRAME, HOST_COLLECTIVE), (LAUNCH, GRAPH_LAUNCH), (MEMORY, MEMORY))
        return sort(joined(*(self.rows(*some) for some in types)), self.starts, self.lengths, minor_falls=True)

    def _thread_numbers(self) -> Longs:
        numbers: dict[tuple[str | None, str | None], int] = {}
        return longs_of(numbers.setdefault((kind.pid, kind.tid), len(numbers)) for kind in self.kinds)


@compiled
def _drop_faults(
    rows: Ints, earliest: int, latest: int, longest: int, starts: LongsOut, lengths: LongsOut, types: IntsOut
) -> int:
    """Count events with impossible times and set their type to 0. A kernel with only a bad start keeps its length."""
    count = 0
    for at in range(len(rows)):
        row = rows[at]
        if types[row] == MEMORY:
            lengths[row] = 0
        has_length = 0 <= lengths[row] <= longest
        if not (has_length and earliest <= starts[row] <= latest):
            count += 1
            starts[row] = UNKNOWN
            if types[row] != KERNEL or not has_length:
                types[row] = 0
    return count


@compiled
def _find_enclosing(
    order: Ints,
    threads: Longs,
    types: Ints,
    first: int,
    last: int,
    starts: Longs,
    lengths: Longs,
    stack: IntsOut,
    enclosing: IntsOut,
) -> None:
    """Set `enclosing` to the innermost event of types `first` to `last` open on each event's thread at its start."""
    held = 0
    for at in range(len(order)):
        row = order[at]
        while held:
            top = stack[held]
            end = starts[top] + lengths[top]
            # Rounding to whole microseconds can put a short event at the very end of the event that encloses it.
            is_at_end = starts[row] == end and not lengths[row] and not first <= types[row] <= last
            if threads[top] == threads[row] and (starts[row] < end or is_at_end):
                break
            held -= 1
        enclosing[row] = stack[held]
        if first <= types[row] <= last:
            held += 1
            stack[held] = row


@compiled
def _measure_nesting(
    order: Ints,
    types: Ints,
    parents: Ints,
    frames: Ints,
    starts: Longs,
    lengths: Longs,
    depths: IntsOut,
    nested: LongsOut,
) -> None:
    for at in range(len(order)):
        row = order[at]
        outer = frames[row] if FRAME <= types[row] <= MODULE else parents[row]
        if outer and types[row] != MARKER:
            depths[row] = depths[outer] + 1
            nested[outer] += min(lengths[row], starts[outer] + lengths[outer] - starts[row])


@compiled
def _match_launches(
    calls: Ints,
    kernels: Ints,
    links: Longs,
    slots: IntsOut,
    pairs: LongsOut,
    by_number: IntsOut,
    launches: IntsOut,
    has_kernels: IntsOut,
) -> None:
    for at in range(len(calls)):
        if links[calls[at]] != UNKNOWN:
            by_number[number_of(links[calls[at]], 0, slots, pairs)] = calls[at]
    for at in range(len(kernels)):
        launches[kernels[at]] = by_number[slots[slot_of(links[kernels[at]], 0, slots, pairs)]]
        has_kernels[launches[kernels[at]]] = 1
