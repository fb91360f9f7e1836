"""Keep what the rules need of a profile's events: a few numbers for each, and its kind.

Events are of one kind if they agree on their line, their name and the stats in vocabulary.py. A profile has thousands
of kinds, and millions of events. An event's row is its event_id plus 1, so that row 0 can stand for no event.
"""

import threading
from collections.abc import Mapping
from typing import Any, get_args

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.xspace.vocabulary import OwnNumber, SharedNumber, Stat, Text, last_number
from exporter.tables.arrays import only, used_text, whole
from exporter.timings.columns import MOST, UNKNOWN, Numbering, from_arrow, number_of

EVENTS, STATS = "xplane_events", "xplane_event_stats"
READS = {
    EVENTS: ("event_id", "plane_index", "line_index", "metadata_id", "offset_ps", "duration_ps", "num_occurrences"),
    STATS: ("event_id", "name", "int64_value", "uint64_value", "str_value", "ref_name"),
}

MENDED = "\ufffd"
LONGEST_PS = 10**18
# What an event's own times say of it. An aggregated event has no start, and a placed one lies somewhere on its line.
HAS_START, IS_PLACED, LASTS, TIME_BITS = 1, 2, 4, 3

_STATS: tuple[Stat, ...] = (*get_args(Text), *get_args(SharedNumber), *get_args(OwnNumber))
_FIRST_NUMBER, _FIRST_OWN = len(get_args(Text)), len(_STATS) - len(get_args(OwnNumber))
_STAT_BITS = 6


class Gathered:
    """Takes the rows of both tables in any order, from any thread."""

    reads = READS

    def __init__(self, count: int) -> None:
        self.size = count + 1
        self.offsets, self.lengths = scratch.longs(self.size), scratch.longs(self.size)  # in picoseconds
        self.numbers: dict[Stat, LongsOut] = {}
        # A sort is a line, TIME_BITS and a metadata id. A list of stats is a shorter list, one more stat and its value.
        self.sorts, self.of_sorts = Numbering(), scratch.ints(self.size)
        self._lists, self.of_lists = Numbering(), scratch.ints(self.size)
        self._texts: dict[str, int] = {}
        self.mended: set[str] = set()  # some of the stats' texts that were not UTF-8
        self._lock = threading.Lock()

    def add(self, piece: Mapping[str, pa.Table]) -> None:
        if events := piece.get(EVENTS):
            *columns, calls = (whole(events[name]) for name in READS[EVENTS])
            ids, *others = map(from_arrow, columns)
            with self._lock:
                self.sorts.make_room(len(ids))
                _add_events(ids, *others, self.offsets, self.lengths, self.of_sorts, self.sorts.slots, self.sorts.pairs)  # type: ignore[call-arg]
            if calls.null_count < len(calls):
                code = pa.scalar(_STATS.index("num_occurrences"), pa.int32())
                self._add_values(ids, pa.repeat(code, len(ids)), calls)
        if stats := piece.get(STATS):
            self._add_stats(*(whole(stats[name]) for name in READS[STATS]))

    def _add_stats(
        self, ids: pa.Array, names: pa.Array, signed: pa.Array, unsigned: pa.Array, *texts: pa.Array
    ) -> None:
        """A number counts modulo 2^64, since its signedness varies. A text may stand in for one."""
        codes = pc.index_in(names.dictionary, pa.array(_STATS)).take(names.indices)
        is_text = pc.less(codes, pa.scalar(_FIRST_NUMBER, pa.int32()))
        values = only(pc.invert(is_text), pc.coalesce(signed, unsigned.view(pa.int64())))
        if len(mended := texts[0].dictionary.filter(pc.match_substring(texts[0].dictionary, MENDED))):
            self.mended.add(pc.min(mended).as_py())
        for some in (some for some in texts if some.null_count < len(some)):
            is_named = pc.or_(is_text, pc.equal(codes, pa.scalar(_STATS.index("addr"), pa.int32())))
            for wanted, convert in ((is_named, self._text_id), (pc.invert(is_named), last_number)):
                if (chosen := only(wanted, some)).null_count < len(chosen):
                    chosen = used_text(chosen)
                    with self._lock:
                        found = pa.array(map(convert, chosen.dictionary.to_pylist()), pa.int64())
                    values = pc.coalesce(values, found.take(chosen.indices))
        self._add_values(from_arrow(ids), codes, values)

    def _text_id(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _add_values(self, ids: Ints, codes: pa.Array, values: pa.Array) -> None:
        columns, seen = (ids, from_arrow(codes, -1), from_arrow(values)), scratch.ints(len(_STATS))
        with self._lock:
            self._lists.make_room(len(codes) - codes.null_count)
            _extend_lists(*columns, _FIRST_OWN, seen, self.of_lists, self._lists.slots, self._lists.pairs)
            own = {code: _STATS[code] for code in range(_FIRST_OWN, len(_STATS)) if seen[code]}
            self.numbers |= {stat: scratch.longs(self.size) for stat in own.values() if stat not in self.numbers}
        for code, stat in own.items():
            _set_numbers(*columns, code, self.numbers[stat])

    def stat_lists(self) -> list[dict[Stat, Any]]:
        """Return each list of stats by its number. If a stat repeats, the first counts."""
        lists, texts = [dict[Stat, Any]()], [*self._texts]
        for key, value in self._lists:
            shorter, code = divmod(key, 1 << _STAT_BITS)
            lists.append({_STATS[code]: texts[value] if code < _FIRST_NUMBER else value} | lists[shorter])
        return lists


@compiled
def _add_events(
    ids: Ints,
    planes: Ints,
    lines: Ints,
    metadata_ids: Longs,
    offsets: Longs,
    lengths: Longs,
    all_offsets: LongsOut,
    all_lengths: LongsOut,
    of_sorts: IntsOut,
    slots: IntsOut,
    pairs: LongsOut,
) -> None:
    for at in range(len(ids)):
        row, offset, length, plane = ids[at] + 1, offsets[at], lengths[at], planes[at]
        all_offsets[row], all_lengths[row] = offset, length
        bits = HAS_START if offset != UNKNOWN else 0
        if bits and 0 <= length <= LONGEST_PS and offset <= MOST - LONGEST_PS:
            bits |= IS_PLACED | (LASTS if length >= 2000 or whole_ns(offset, length) else 0)
        of_sorts[row] = number_of((plane << 31 | lines[at]) << TIME_BITS | bits, metadata_ids[at], slots, pairs)


@compiled
def whole_ns(offset_ps: int, length_ps: int) -> int:
    """A length is the difference of the rounded ends, so that events that nest in picoseconds still do."""
    rest = 0 if offset_ps == UNKNOWN else offset_ps % 1000 if offset_ps >= 0 else -(-offset_ps % 1000)
    return max(0, rest + length_ps) // 1000


@compiled
def _extend_lists(
    ids: Ints,
    codes: Ints,
    values: Longs,
    first_own: int,
    seen: IntsOut,
    of_lists: IntsOut,
    slots: IntsOut,
    pairs: LongsOut,
) -> None:
    for at in range(len(ids)):
        code, row = codes[at], ids[at] + 1
        if code >= 0 and values[at] != UNKNOWN:
            shorter, seen[code] = of_lists[row], 1
            of_lists[row] = number_of(shorter << _STAT_BITS | code, values[at] if code < first_own else 0, slots, pairs)


@compiled
def _set_numbers(ids: Ints, codes: Ints, values: Longs, code: int, numbers: LongsOut) -> None:
    for at in range(len(ids) - 1, -1, -1):
        if codes[at] == code and values[at] != UNKNOWN:
            numbers[ids[at] + 1] = values[at]
