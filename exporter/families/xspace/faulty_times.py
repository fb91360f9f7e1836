"""Find times that cannot be true."""

from itertools import accumulate

from exporter.base import scratch
from exporter.base.loops import Bytes, Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.xspace.events import Events
from exporter.tables.columns import MOST, UNKNOWN, in_order, lacking, longs_of

FAULTS = (None, "other_clock", "late_end", "bad_length")
OTHER_CLOCK, LATE_END, BAD_LENGTH = 1, 2, 3

DAY_NS = 86_400 * 10**9
_HOUR_NS = DAY_NS // 24
_LONGEST_OVERLAP_NS = 1_000_000  # neighbours on a stream overlap by microseconds at most


def find_faults(events: Events) -> Ints:
    """Return a column with each event's time fault, as an index into FAULTS."""
    kinds, starts, lengths = events.kinds, events.exact_starts, events.exact_lengths
    hour = _median_hour(events, events.rows(kinds.on_host)) or _median_hour(events, events.all) or [0]
    faults = scratch.ints(events.size, is_sparse=True)  # at worst 4 bytes an event, if faults are many
    _mark_faults(events.rows(kinds.has_start), starts, lengths, hour[0], faults)
    has_launch = kinds.flags(kinds.has("correlation_id"))
    for _, _, kernels in events.by_line(lacking(events.rows(kinds.is_kernel & kinds.has_start), faults)):
        kernels = in_order(kernels, starts, lengths)
        _mark_late_ends(kernels, starts, lengths, events.of_kinds, has_launch, events.numbers("correlation_id"), faults)
    return faults


def _median_hour(events: Events, rows: Ints) -> list[int]:
    """Return the hour of the median start as a one-item list, or [] if no row has a start."""
    bounds = longs_of([MOST, UNKNOWN])
    _bound_starts(rows, events.exact_starts, bounds)
    first, last = bounds[0] // _HOUR_NS, bounds[1] // _HOUR_NS
    if first >= last:
        return [first] if first == last else []
    counts = scratch.ints(last - first + 1)
    _count_hours(rows, events.exact_starts, first, counts)
    half = (sum(counts) + 1) // 2
    return [next(hour for hour, so_far in enumerate(accumulate(counts), first) if so_far >= half)]


@compiled
def _bound_starts(rows: Ints, starts: Longs, bounds: LongsOut) -> None:
    for at in range(len(rows)):
        if starts[rows[at]] != UNKNOWN:
            bounds[0], bounds[1] = min(bounds[0], starts[rows[at]]), max(bounds[1], starts[rows[at]])


@compiled
def _count_hours(rows: Ints, starts: Longs, first: int, counts: IntsOut) -> None:
    for at in range(len(rows)):
        if starts[rows[at]] != UNKNOWN:
            counts[starts[rows[at]] // _HOUR_NS - first] += 1


@compiled
def _mark_faults(rows: Ints, starts: Longs, lengths: Longs, hour: int, faults: IntsOut) -> None:
    for at in range(len(rows)):
        if not (hour - 24) * _HOUR_NS <= starts[rows[at]] < (hour + 25) * _HOUR_NS:
            faults[rows[at]] = OTHER_CLOCK
        elif lengths[rows[at]] == UNKNOWN:
            faults[rows[at]] = BAD_LENGTH


@compiled
def _mark_late_ends(
    rows: Ints, starts: Longs, lengths: Longs, kinds: Ints, has_launch: Bytes, launches: Longs, faults: IntsOut
) -> None:
    """Mark kernels that end long after the next kernel on their stream.

    A stream runs its kernels in order, except for the branches of one CUDA graph, which share a launch.
    """
    for at in range(1, len(rows)):
        row, following = rows[at - 1], rows[at]
        is_one_launch = has_launch[kinds[row]] and has_launch[kinds[following]] and launches[row] == launches[following]
        if (
            starts[row] + lengths[row] - starts[following] - lengths[following] > _LONGEST_OVERLAP_NS
            and not is_one_launch
        ):
            faults[row] = LATE_END


@compiled
def correct_times(faults: Ints, awaited: Longs, starts: LongsOut, lengths: LongsOut) -> None:
    """Set impossible times to UNKNOWN, and extend each op by the time that it ran after its own event."""
    for row in range(len(faults)):
        if faults[row] == OTHER_CLOCK:
            starts[row] = UNKNOWN
        elif faults[row] == LATE_END:
            lengths[row] = UNKNOWN
        if awaited[row] and lengths[row] != UNKNOWN:
            lengths[row] += awaited[row]
