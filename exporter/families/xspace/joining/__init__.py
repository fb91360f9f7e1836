"""Join the records of a continuous profile. Each is a whole XSpace, with ids of its own for its metadata.

The records are joined into one trace: planes by name, lines by id, and metadata by content, under new ids. A line's
events stay in the order of the records.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, NamedTuple

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.base.spool import Spool
from exporter.families.xspace.joining.renumber import Ids, renumber_line, renumber_stat
from exporter.families.xspace.problems import FILE_FAULT
from exporter.protobuf import wire
from exporter.protobuf.pool import literal_class
from exporter.protobuf.split import ElementSpan, SplitMessage

_PLANES, _LINES = 1, 3
_FURTHEST_NS = 10**15  # parts of a line further apart than this use different clocks, and are not joined


class _Stretch(NamedTuple):
    elements: int
    start: int  # in the spool
    end: int


@dataclass
class _Line:
    head: Any
    base_ns: int  # the first timestamp that was seen, from which its stored offsets count
    end_ps: int = 0
    stretches: list[_Stretch] = field(default_factory=list)


class _Metadata:
    """One of a plane's metadata maps. Equal entries are merged; id 0 is reserved for ids that a record omits."""

    def __init__(self, entries: Any) -> None:
        self._entries, self._ids = entries, dict[bytes, int]()

    def id_of(self, value: Any, identity: bytes) -> tuple[int, Any]:
        """Return an entry's new id, and the stored entry if this call added it (otherwise None)."""
        if identity in self._ids:
            return self._ids[identity], None
        value.id = self._ids[identity] = len(self._ids) + 1
        return value.id, self._entries.add(key=value.id, value=value).value


class _Plane:
    def __init__(self, head: Any) -> None:
        self.head, self.lines = head, dict[Hashable, list[_Line]]()
        self._events, self._stats = _Metadata(head.event_metadata), _Metadata(head.stat_metadata)
        self._stated: set[int] = set()

    @property
    def entries(self) -> int:
        return len(self.head.event_metadata) + len(self.head.stat_metadata) + len(self.head.stats)

    def learn(self, plane: Any) -> tuple[Ids, Ids]:
        """Merge a record's metadata into this plane. Return the maps from old to new ids, for events and for stats."""
        stats, events, added = Ids(), Ids(), []
        for entry in sorted(plane.stat_metadata, key=lambda entry: entry.key):
            stats[entry.key], _ = self._stats.id_of(entry.value, entry.value.name)
        names = {entry.key: entry.value.name for entry in plane.event_metadata}
        for entry in sorted(plane.event_metadata, key=lambda entry: entry.key):
            value, children = entry.value, list(entry.value.child_id)
            value.ClearField("id"), value.ClearField("child_id")
            for stat in value.stats:
                renumber_stat(stat, stats)
            # Not by name alone: the ops of two programs may differ only in their stats.
            identity = b"\0".join([value.SerializeToString(), *(names.get(child, b"") for child in children)])
            events[entry.key], stored = self._events.id_of(value, identity)
            if stored is not None:
                added.append((stored, children))
        for stored, children in added:
            stored.child_id.extend(events.get(child, 0) for child in children)
        for stat in plane.stats:
            renumber_stat(stat, stats)
        self.head.stats.extend(stat for stat in plane.stats if stat.metadata_id not in self._stated)
        self._stated.update(stat.metadata_id for stat in plane.stats)
        return events, stats

    def line_for(self, line: Any, seen: Counter[Hashable]) -> _Line:
        """Return the joined line for a record's line. `seen` counts ids, to keep one record's equal ids apart."""
        seen[key := line.id or line.name] += 1
        alike = self.lines.setdefault((key, seen[key]), [])
        for known in alike[-8:]:
            if abs(known.base_ns - line.timestamp_ns) < _FURTHEST_NS:
                return known
        head = type(line)(id=line.id, display_id=line.display_id, timestamp_ns=line.timestamp_ns)
        alike.append(_Line(head, line.timestamp_ns))
        return alike[-1]


def _fields(data: memoryview, most: int, what: str) -> list[tuple[int, memoryview]]:
    found = list(islice(wire.fields(data), most + 1))
    _check(len(found), most, what)
    return [(number, value) for number, value in found if isinstance(value, memoryview)]


def _check(count: int, most: int, what: str) -> None:
    if count > most:
        raise DamagedInputError(f"it is past the limit of {most:,} {what}")


class Joiner:
    def __init__(self) -> None:
        space_class = literal_class("profiler.XSpace", True, without=("XLine", "events"))
        self._space, self._plane_class = space_class(), type(space_class().planes.add())
        self._planes, self._spool = dict[bytes, _Plane](), Spool()
        self._said: set[tuple[str, bytes]] = set()
        self._lines = self._entries = 0

    def add(self, record: memoryview) -> bool:
        fields = _fields(record, limits.JOINED_LINES, "planes and messages")
        found = [one for number, plane in fields if number == _PLANES for one in self._add_plane(plane)]
        for line, stretch in found:
            line.stretches.append(stretch)
        for number, value in fields:
            known = self._space.DESCRIPTOR.fields_by_number.get(number)
            if known and number != _PLANES:
                if (known.name, text := bytes(value)) not in self._said:
                    getattr(self._space, known.name).append(text)
                self._said.add((known.name, text))
        return bool(found)

    def _add_plane(self, data: memoryview) -> Iterator[tuple[_Line, _Stretch]]:
        lines = [line for number, line in _fields(data, limits.JOINED_ENTRIES, "entries") if number == _LINES]
        _check(len(lines), limits.JOINED_LINES, "lines")
        plane = self._plane_class.FromString(data)
        _check(sum(len(entry.value.stats) for entry in plane.event_metadata), limits.JOINED_ENTRIES, "entries")
        if plane.name not in self._planes:
            self._planes[plane.name] = _Plane(self._space.planes.add(id=plane.id, name=plane.name))
        joined, seen = self._planes[plane.name], Counter[Hashable]()
        lines_before, entries_before = len(joined.lines), joined.entries
        events, stats = joined.learn(plane)
        self._entries += joined.entries - entries_before
        _check(self._entries, limits.JOINED_ENTRIES, "entries")
        for line, line_data in zip(plane.lines, lines, strict=True):
            known = joined.line_for(line, seen)
            head, shift_ps = known.head, (line.timestamp_ns - known.base_ns) * 1000
            head.name, head.display_name = head.name or line.name, head.display_name or line.display_name
            head.timestamp_ns = min(head.timestamp_ns, line.timestamp_ns)
            known.end_ps = max(known.end_ps, shift_ps + line.duration_ps if line.duration_ps > 0 else 0)
            yield from ((known, one) for one in self._store(renumber_line(line_data, events, stats, shift_ps)))

        self._lines += len(joined.lines) - lines_before
        _check(self._lines + len(self._planes), limits.JOINED_LINES, "lines")

    def _store(self, runs: Iterator[tuple[int, bytes]]) -> Iterator[_Stretch]:
        for elements, data in runs:
            start = self._spool.append(data)
            yield _Stretch(elements, start, start + len(data))

    def finish(self, fault: str = "") -> SplitMessage:
        if fault:
            self._space.warnings.append(f"{FILE_FAULT}{fault}".encode())
        runs, parents = [], count()
        for plane in self._planes.values():
            for line in (line for alike in plane.lines.values() for line in alike):
                parent, ordinal, shift_ps = next(parents), 0, (line.base_ns - line.head.timestamp_ns) * 1000
                line.head.duration_ps = line.end_ps and min(line.end_ps + shift_ps, 2**63 - 1)
                plane.head.lines.append(line.head)
                for stretch in self._shifted(line.stretches, shift_ps) if shift_ps else line.stretches:
                    runs.append(ElementSpan(parent, ordinal, stretch.elements, stretch.start, stretch.end))
                    ordinal += stretch.elements
        return SplitMessage(self._space.SerializeToString(), (_PLANES, _LINES), runs, self._spool)

    def _shifted(self, stretches: list[_Stretch], shift_ps: int) -> Iterator[_Stretch]:
        """Yield the stretches with shifted offsets, for a line whose start was moved back by a later record."""
        for old in stretches:
            yield from self._store(
                renumber_line(memoryview(self._spool.read(old.start, old.end)), None, None, shift_ps)
            )
