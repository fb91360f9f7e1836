"""The *.trace.json.gz that JAX and TensorFlow 2 save beside a profile, read back into an XSpace."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from exporter.base.errors import DamagedInputError
from exporter.base.spool import Spool, spooled_text
from exporter.families.inputs import Item
from exporter.families.trace_json import Event, TraceJson
from exporter.families.xspace.problems import FILE_FAULT
from exporter.protobuf.pool import message_class
from exporter.protobuf.split import ElementSpan, SplitMessage
from exporter.protobuf.wire import varint, wrap

MOST_EVENTS = 1_000_000  # the number of events that XLA keeps by default
_CUT = f"the JSON keeps only the first {MOST_EVENTS:,} events; export the .xplane.pb instead"
_PLANES, _LINES, _EVENTS, _STATS = 1, 3, 4, 4  # field numbers
# XLA writes a profile's signed 64-bit picoseconds as unsigned, and `_number` turns them back. 8 ns allow for rounding.
_EARLIEST_NS, _LATEST_NS = -(2**63 // 1000), 2**64 // 1000 + 8
# The JSON mixes an event's own stats with its metadata's. A TPU profile keeps these stats in the metadata.
_OF_METADATA = ("hlo_category", "flops", "bytes_accessed", "source", "shape_with_layout", "tf_op", "program_id")
_INTEGER = re.compile(r"-?[1-9]\d{0,19}|0")
_ARGUMENTS = msgspec.json.Decoder(dict[str, Any])


def read_profile(blocks: Iterable[bytes]) -> tuple[int, Iterator[Item]]:
    trace, planes, spool, count = TraceJson(spooled_text(blocks)), defaultdict[object, _Plane](_Plane), Spool(), 0
    for events in trace.chunks():
        starts, lengths = (trace.nanoseconds(times) for times in ([e.ts for e in events], [e.dur for e in events]))
        for index, (event, start, length) in enumerate(zip(events, starts, lengths, strict=True)):
            if event.ph == "M":
                planes[event.pid].name(event)
            elif event.ph == "X":
                if not (_EARLIEST_NS <= start <= _LATEST_NS and _EARLIEST_NS <= length <= _LATEST_NS):
                    number = trace.events_read + index + 1
                    raise DamagedInputError(f"event {number:,} has a ts or dur that is missing, or too large")
                planes[event.pid].add(event, start, length)
                count += 1
        for plane in planes.values():
            plane.put_aside(spool)
    space, runs = message_class("profiler.XSpace")(warnings=[FILE_FAULT + _CUT] if count == MOST_EVENTS else []), []
    space.planes.extend(plane.head for plane in planes.values())
    for parent, stretches in enumerate(line for plane in planes.values() for line in plane.stretches.values()):
        ordinal = 0
        for elements, start, end in stretches:
            runs.append(ElementSpan(parent, ordinal, elements, start, end))
            ordinal += elements
    return 1, iter([Item(SplitMessage(space.SerializeToString(), (_PLANES, _LINES), runs, spool), is_converted=True)])


def _arguments(event: Event) -> dict[str, str]:
    with suppress(msgspec.DecodeError):
        return {key: str(value) for key, value in _ARGUMENTS.decode(event.args).items()}
    return {}


class _Plane:
    def __init__(self) -> None:
        self.head = message_class("profiler.XPlane")()
        self.stretches: dict[object, list[tuple[int, int, int]]] = {}  # per line: event count, spool start and end
        self._lines: dict[object, Any] = {}
        self._waiting = defaultdict[int | str | None, list[bytes]](list)
        self._event_ids: dict[tuple[object, ...], int] = {}
        self._stat_ids: dict[str, int] = {}

    def name(self, event: Event) -> None:
        name = _arguments(event).get("name", "")
        if event.name == "process_name":
            self.head.name = found[0] if (found := re.search(r"/(host|device):[^(]*?(?= \(|$)", name)) else name
        elif event.name == "thread_name":
            self._line(event.tid).name = name

    def _line(self, tid: int | str | None) -> Any:
        if tid not in self._lines:
            self._lines[tid] = self.head.lines.add(id=tid if isinstance(tid, int) and 0 <= tid < 2**63 else 0)
            self.stretches[tid] = []
        return self._lines[tid]

    def add(self, event: Event, start_ns: int, length_ns: int) -> None:
        own = _arguments(event)
        long_name = own.pop("long_name", None)
        shared = [(key, own.pop(key)) for key in _OF_METADATA if key in own] if "hlo_category" in own else []
        if (key := (event.name, long_name, *shared)) not in self._event_ids:
            self._event_ids[key] = number = len(self._event_ids) + 1
            entry = self.head.event_metadata[number]
            entry.id, entry.name, entry.display_name = (
                number,
                long_name or event.name or "",
                event.name or "" if long_name else "",
            )
            for stat in shared:
                entry.stats.add().MergeFromString(self._stat(*stat))
        # A CPU op may end on another thread. The JSON lacks that link, so link each end to the latest op of its name.
        if "hlo_op" in own:
            own |= {"_pt": "0", "_p": str(zlib.crc32(own["hlo_op"].encode()))}
        elif (event.name or "").startswith("end: "):
            own |= {"_ct": "0", "_c": str(zlib.crc32((event.name or "").removeprefix("end: ").encode()))}
        numbers = _number(1, self._event_ids[key]), _number(2, 1000 * start_ns), _number(3, 1000 * length_ns)
        stats = (wrap(_STATS, self._stat(*stat)) for stat in own.items())
        self._waiting[event.tid].append(wrap(_EVENTS, b"".join([*numbers, *stats])))

    def _stat(self, name: str, text: str) -> bytes:
        """Return a serialized XStat. The JSON has every value as text, so integers are parsed back."""
        if name not in self._stat_ids:
            self._stat_ids[name] = number = len(self._stat_ids) + 1
            self.head.stat_metadata[number].id, self.head.stat_metadata[number].name = number, name
        if _INTEGER.fullmatch(text) and -(2**63) <= (value := int(text)) < 2**64:
            return _number(1, self._stat_ids[name]) + _number(4 if value < 2**63 else 3, value)
        return _number(1, self._stat_ids[name]) + wrap(5, text.encode())

    def put_aside(self, spool: Spool) -> None:
        for tid, events in self._waiting.items():
            self._line(tid)
            start = spool.append(data := b"".join(events))
            self.stretches[tid].append((len(events), start, start + len(data)))
        self._waiting.clear()


def _number(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value % 2**64)
