"""Move all of a TPU's events onto the device clock, which only its ops record.

Host-clock offsets may be 200 ms off within one program, and several ops may share one offset. Programs, copies and
other events are moved by the ops at their edges. `xplane_events.offset_ps` stays as recorded.
"""

from exporter.base.loops import Ints, Longs, LongsOut, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.lookup import near_bound
from exporter.families.xspace.op_facts import core_op_name
from exporter.tables.columns import UNKNOWN, in_order, ints_of

_ROUNDING_NS = 2
_MOST_AT_ONE_TIME = 64


def follow_the_ops(events: Events) -> None:
    """Set the exact times of the device events that lack the device clock, from the ops at their edges.

    An asynchronous copy begins with the op of the same name, and ends with the op named in its `hlo_op`.
    """
    kinds, numbers = events.kinds, dict[str | None, int]()
    on_device, has_clock = kinds.on_device & kinds.has_place, kinds.has_device_clock
    if not (on_device & has_clock and on_device & ~has_clock):
        return
    names = ints_of(numbers.setdefault(core_op_name(kind.name, None), len(numbers)) for kind in kinds.all)
    last_ops = ints_of(numbers.get(kind.stats.get("hlo_op", ""), -1) for kind in kinds.all)
    of_planes: dict[int, tuple[list[int], list[int]]] = {}
    is_timed = kinds.flags(has_clock)
    for number in kinds.numbers(on_device):
        of_planes.setdefault(kinds.all[number].line.plane_index, ([], []))[is_timed[number]].append(number)
    for others, timed in filter(all, of_planes.values()):
        ops = in_order(events.rows(kinds.mask_of(timed)), events.starts, events.lengths)
        times = events.starts, events.lengths, events.exact_starts, events.exact_lengths
        _move(events.rows(kinds.mask_of(others)), ops, events.of_kinds, names, last_ops, *times)


@compiled
def _move(
    rows: Ints,
    ops: Ints,
    kinds: Ints,
    names: Ints,
    last_ops: Ints,
    starts: Longs,
    lengths: Longs,
    exact_starts: LongsOut,
    exact_lengths: LongsOut,
) -> None:
    place = 0
    for at in range(len(rows)):
        row, began = rows[at], 0
        for is_end in range(2):
            time = starts[row] + lengths[row] * is_end
            place = near_bound(ops, starts, time - _ROUNDING_NS, place)
            moved = _moved(time, is_end, place, ops, starts, lengths, exact_starts, exact_lengths)
            wanted = last_ops[kinds[row]] if is_end else names[kinds[row]]
            for near in range(max(0, place - is_end), min(len(ops), place + _MOST_AT_ONE_TIME)):
                op = ops[near]
                if starts[op] > time + _ROUNDING_NS:
                    break
                if names[kinds[op]] == wanted and abs(starts[op] + lengths[op] * is_end - time) <= _ROUNDING_NS:
                    moved = exact_starts[op] + max(0, exact_lengths[op]) * is_end
                    break
            if is_end:
                exact_starts[row], exact_lengths[row] = began, max(0, moved - began) if began != UNKNOWN else UNKNOWN
            began = moved


@compiled
def _moved(
    time: int,
    is_end: int,
    place: int,
    ops: Ints,
    starts: Longs,
    lengths: Longs,
    exact_starts: LongsOut,
    exact_lengths: LongsOut,
) -> int:
    """Return `time` shifted like the nearest op start or end, but not past the op edge on its other side."""
    before, after = ops[max(0, place - 1)], ops[min(place, len(ops) - 1)]
    if exact_starts[before] == UNKNOWN or exact_starts[after] == UNKNOWN:
        return time
    low, exact_low, high, exact_high = starts[before], exact_starts[before], starts[after], exact_starts[after]
    end, exact_end = low + lengths[before], exact_low + max(0, exact_lengths[before])
    if not place:
        return time + exact_high - high
    if time < end - _ROUNDING_NS:
        high, exact_high = end, exact_end
    elif place == len(ops):
        return time + exact_end - end
    else:
        low, exact_low = end, exact_end
    if time - low < high - time or (is_end and time - low <= _ROUNDING_NS):
        return min(time + exact_low - low, max(exact_low, exact_high))
    return max(time + exact_high - high, min(exact_low, exact_high))
