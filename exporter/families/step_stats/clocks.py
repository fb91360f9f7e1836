"""Convert a node's times to nanoseconds, whichever unit was recorded. A time from a broken clock is UNKNOWN."""

from statistics import median_low

from exporter.base.loops import Ints, Longs, LongsOut, compiled
from exporter.tables.columns import UNKNOWN

# Within these, a start plus a length fits 64 bits.
_LATEST_NS, _LONGEST_NS = 9 * 10**18, 10**17
_LONGEST_QUEUE_NS = 10**13  # no op waits for a thread for three hours
_DAY_NS = 86_400 * 10**9
_FIRST_DATE_NS, _LAST_DATE_NS = 1_262_304_000 * 10**9, 4 * 10**18  # other times are not Unix times
_HALF = 2**32


@compiled
def _nanos(micros: int) -> int:
    return micros * 1000 if 0 <= micros <= _LATEST_NS // 1000 else UNKNOWN


@compiled
def find_times(
    start_micros: Longs,
    length_micros: Longs,
    start_nanos: Longs,
    length_nanos: Longs,
    starts: LongsOut,
    lengths: LongsOut,
) -> None:
    for row in range(len(starts)):
        if start_nanos[row] == 0 or start_nanos[row] == UNKNOWN:
            starts[row] = _nanos(start_micros[row])
            lengths[row] = _nanos(length_micros[row]) if length_micros[row] < _LONGEST_NS // 1000 else UNKNOWN
        else:
            starts[row] = start_nanos[row] if 0 < start_nanos[row] <= _LATEST_NS else UNKNOWN
            lengths[row] = length_nanos[row] if 0 <= length_nanos[row] <= _LONGEST_NS else UNKNOWN


@compiled
def find_overheads(
    rows: Ints,
    lengths: Longs,
    start_nanos: Longs,
    begin_micros: Longs,
    end_micros: Longs,
    begin_nanos: Longs,
    end_nanos: Longs,
    overheads: LongsOut,
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        begin = _nanos(begin_micros[row]) if start_nanos[row] == 0 else begin_nanos[row]
        end = _nanos(end_micros[row]) if start_nanos[row] == 0 else end_nanos[row]
        if 0 <= begin <= _LATEST_NS and end >= 0 and lengths[row] != UNKNOWN:
            overheads[row] = lengths[row] - (end - begin)


@compiled
def find_queues(rows: Ints, starts: Longs, ready_micros: Longs, ready_nanos: Longs, queues: LongsOut) -> None:
    for at in range(len(rows)):
        row = rows[at]
        start, ready = starts[row], ready_nanos[row] or (_nanos(ready_micros[row]) if ready_micros[row] else UNKNOWN)
        if start == UNKNOWN or ready == UNKNOWN:
            continue
        if start - _LONGEST_QUEUE_NS <= ready <= start:
            queues[row] = start - ready
        elif ready_nanos[row]:
            # Older executors multiplied nanoseconds by 1000 again, which wrapped at 64 bits.
            low = start % _HALF * 1000 - ready % _HALF
            high = (start // _HALF * 1000 - ready // _HALF + low // _HALF) % _HALF
            if high <= _LONGEST_QUEUE_NS * 1000 // _HALF and (high * _HALF + low % _HALF) // 1000 < _LONGEST_QUEUE_NS:
                queues[row] = (high * _HALF + low % _HALF) // 1000


@compiled
def bound_times(starts: Longs, bounds: LongsOut) -> None:
    """Set `bounds` to the first and last start, then the first and last start that is a plausible Unix time."""
    for row in range(len(starts)):
        if starts[row] != UNKNOWN:
            bounds[0], bounds[1] = min(bounds[0], starts[row]), max(bounds[1], starts[row])
        if _FIRST_DATE_NS <= starts[row] <= _LAST_DATE_NS:
            bounds[2], bounds[3] = min(bounds[2], starts[row]), max(bounds[3], starts[row])


def forget_other_clocks(starts: LongsOut, of_executor: Ints, bounds: Longs) -> None:
    """Set starts over a day from the median to UNKNOWN. The median is of the executors' rows, if there are any."""
    if bounds[1] - bounds[0] >= _DAY_NS:
        timed = [
            (start, by_executor) for start, by_executor in zip(starts, of_executor, strict=True) if start != UNKNOWN
        ]
        typical = median_low([start for start, by_executor in timed if by_executor] or [start for start, _ in timed])
        for row, start in enumerate(starts):
            starts[row] = start if abs(start - typical) < _DAY_NS else UNKNOWN
