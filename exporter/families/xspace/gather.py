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
from exporter.base.loops import Bytes, Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.xspace.vocabulary import OwnNumber, SharedNumber, Stat, Text, stated_number
from exporter.tables.arrays import as_one_array, texts_with
from exporter.tables.columns import MOST, UNKNOWN, Numbering, filled, from_arrow, ints_of, number_of, unmasked, validity

EVENTS, STATS = "xplane_events", "xplane_event_stats"
READS = {
    EVENTS: ("event_id", "plane_index", "line_index", "metadata_id", "offset_ps", "duration_ps", "num_occurrences"),
    STATS: ("event_id", "name", "int64_value", "uint64_value", "str_value", "ref_name"),
}

MENDED = "\ufffd"
LONGEST_PS = 10**18
# Flags for an event's times. HAS_START: not aggregated. IS_PLACED: valid start and length. LASTS: at least 1 ns.
HAS_START, IS_PLACED, LASTS, TIME_BITS = 1, 2, 4, 3

_STATS: tuple[Stat, ...] = (*get_args(Text), *get_args(SharedNumber), *get_args(OwnNumber))
_FIRST_NUMBER, _FIRST_OWN = len(get_args(Text)), len(_STATS) - len(get_args(OwnNumber))
_STAT_BITS = 6


class Gathered:
    """Collects the rows of xplane_events and xplane_event_stats, in any order and from any thread."""

    reads = READS

    def __init__(self, count: int) -> None:
        self.size = count + 1
        self.offsets, self.lengths = scratch.longs(self.size), scratch.longs(self.size)  # in picoseconds
        self.numbers: dict[Stat, LongsOut] = {}
        # A header is (line, time flags, metadata id). A stat list is a linked list: (shorter list, stat, value).
        self.headers, self.of_headers = Numbering(), scratch.ints(self.size)
        self._lists, self.of_lists = Numbering(), scratch.ints(self.size)
        self._texts: dict[str, int] = {}
        self.mended: set[str] = set()  # some of the stats' texts that were not UTF-8
        self._lock = threading.Lock()

    def add(self, piece: Mapping[str, pa.Table]) -> None:
        if events := piece.get(EVENTS):
            *columns, calls = (as_one_array(events[name]) for name in READS[EVENTS])
            ids, *others = map(from_arrow, columns)
            with self._lock:
                self.headers.make_room(len(ids))
                _add_events(
                    ids, *others, self.offsets, self.lengths, self.of_headers, self.headers.slots, self.headers.pairs
                )  # type: ignore[call-arg]
            if calls.null_count < len(calls):
                self._add_values(ids, ints_of([_STATS.index("num_occurrences")] * len(ids)), from_arrow(calls))
        if stats := piece.get(STATS):
            self._add_stats(*(as_one_array(stats[name]) for name in READS[STATS]))

    def _add_stats(
        self, ids: pa.Array, names: pa.Array, signed: pa.Array, unsigned: pa.Array, *texts: pa.Array
    ) -> None:
        """Collect stats. Numbers are taken modulo 2^64, since their signedness varies, and may be given as text."""
        of_names = from_arrow(pc.index_in(names.dictionary, pa.array(_STATS)), -1)
        codes, values = scratch.ints(len(ids)), filled(len(ids), UNKNOWN)
        _find_codes(from_arrow(names.indices, -1), of_names, codes)
        for numbers in (some for some in (signed, unsigned) if some.null_count < len(some)):
            _copy_numbers(codes, validity(numbers), unmasked(numbers), _FIRST_NUMBER, values)
        if mended := texts_with(MENDED, texts[:1]):
            self.mended.add(min(mended))
        for some in (some for some in texts if some.null_count < len(some)):
            columns = codes, validity(some), unmasked(some.indices), _FIRST_NUMBER, _STATS.index("addr")
            meanings, used = scratch.longs(2 * len(some.dictionary)), scratch.ints(2 * len(some.dictionary))
            uses = used[: _find_uses(*columns, meanings, used)].tolist()
            found = some.dictionary.take(pa.array([use >> 1 for use in uses], pa.int32())).to_pylist()
            with self._lock:
                for use, text in zip(uses, found, strict=True):
                    meaning = stated_number(text) if use & 1 else self._text_id(text)
                    meanings[use] = UNKNOWN if meaning is None else meaning
            _copy_meanings(*columns, meanings, values)
        self._add_values(from_arrow(ids), codes, values)

    def _text_id(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _add_values(self, ids: Ints, codes: Ints, values: Longs) -> None:
        columns, seen = (ids, codes, values), scratch.ints(len(_STATS))
        with self._lock:
            self._lists.make_room(len(codes))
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
    of_headers: IntsOut,
    slots: IntsOut,
    pairs: LongsOut,
) -> None:
    for at in range(len(ids)):
        row, offset, length, plane = ids[at] + 1, offsets[at], lengths[at], planes[at]
        all_offsets[row], all_lengths[row] = offset, length
        bits = HAS_START if offset != UNKNOWN else 0
        if bits and 0 <= length <= LONGEST_PS and offset <= MOST - LONGEST_PS:
            bits |= IS_PLACED | (LASTS if length >= 2000 or whole_ns(offset, length) else 0)
        of_headers[row] = number_of((plane << 31 | lines[at]) << TIME_BITS | bits, metadata_ids[at], slots, pairs)


@compiled
def whole_ns(offset_ps: int, length_ps: int) -> int:
    """Return a length in ns as the difference of the rounded start and end, so that rounding preserves nesting."""
    rest = 0 if offset_ps == UNKNOWN else offset_ps % 1000 if offset_ps >= 0 else -(-offset_ps % 1000)
    return max(0, rest + length_ps) // 1000


@compiled
def _find_codes(names: Ints, of_names: Ints, codes: IntsOut) -> None:
    for at in range(len(names)):
        codes[at] = of_names[names[at]] if names[at] >= 0 else -1


@compiled
def _copy_numbers(codes: Ints, is_valid: Bytes, numbers: Longs, first_number: int, values: LongsOut) -> None:
    for at in range(len(codes)):
        if codes[at] >= first_number and is_valid[at >> 3] >> (at & 7) & 1:
            values[at] = numbers[at]


@compiled
def _use_of(code: int, entry: int, first_number: int, address: int) -> int:
    """Return twice a string's dictionary index, plus 1 if the string is to be parsed as a number."""
    return 2 * entry + (code >= first_number and code != address)


@compiled
def _find_uses(
    codes: Ints, is_valid: Bytes, entries: Ints, first_number: int, address: int, seen: LongsOut, used: IntsOut
) -> int:
    count = 0
    for at in range(len(codes)):
        if codes[at] >= 0 and is_valid[at >> 3] >> (at & 7) & 1:
            use = _use_of(codes[at], entries[at], first_number, address)
            if not seen[use]:
                seen[use], used[count] = 1, use
                count += 1
    return count


@compiled
def _copy_meanings(
    codes: Ints, is_valid: Bytes, entries: Ints, first_number: int, address: int, meanings: Longs, values: LongsOut
) -> None:
    for at in range(len(codes)):
        if codes[at] >= 0 and is_valid[at >> 3] >> (at & 7) & 1:
            values[at] = meanings[_use_of(codes[at], entries[at], first_number, address)]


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
