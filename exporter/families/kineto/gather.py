"""Keep what the rules need of each event: its kind, its times and a few of its arguments."""

import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.kineto import kinds
from exporter.families.kineto.kinds import EventKind
from exporter.tables.arrays import as_one_array
from exporter.tables.columns import UNKNOWN, from_arrow, ints_of, numbered_rows, to_arrow

_Number = Annotated[int, msgspec.Meta(ge=-(2**63) + 1, le=2**63 - 1)]
_Sizes = tuple[int, ...]
_NO_JSON = msgspec.Raw(b"null")


class Arguments(msgspec.Struct, gc=False):
    """The event arguments that the rules read."""

    correlation: _Number = UNKNOWN
    sequence: _Number = msgspec.field(name="Sequence number", default=UNKNOWN)
    shapes: msgspec.Raw = msgspec.field(name="Input Dims", default=_NO_JSON)
    types: msgspec.Raw = msgspec.field(name="Input type", default=_NO_JSON)
    values: msgspec.Raw = msgspec.field(name="Concrete Inputs", default=_NO_JSON)
    call_stack: str | None = msgspec.field(name="Call stack", default=None)
    grid: _Sizes | None = None
    block: _Sizes | None = None
    copied: int | None = msgspec.field(name="bytes", default=None)
    elements_in: int | None = msgspec.field(name="In msg nelems", default=None)
    elements_out: int | None = msgspec.field(name="Out msg nelems", default=None)
    group_size: _Number | None = msgspec.field(name="Group size", default=None)
    collective: str | None = msgspec.field(name="Collective name", default=None)
    dtype: str | None = None
    change: _Number = msgspec.field(name="Bytes", default=UNKNOWN)
    address: _Number = msgspec.field(name="Addr", default=UNKNOWN)
    level: _Number = msgspec.field(name="Total Allocated", default=UNKNOWN)
    device_type: int | None = msgspec.field(name="Device Type", default=None)
    device_id: int | None = msgspec.field(name="Device Id", default=None)


_COLLECTIVE = ("elements_in", "elements_out", "group_size", "collective", "dtype")
_Key = Callable[[Arguments], Hashable]
# By event type: the argument that links an event to others, and a function that extracts the event's detail.
_READ: dict[tuple[int, ...], tuple[str, _Key | None]] = {
    (kinds.KERNEL,): ("correlation", attrgetter("grid", "block", "copied", *_COLLECTIVE)),
    (kinds.LAUNCH, kinds.GRAPH_LAUNCH): ("correlation", None),
    (kinds.MEMORY,): ("address", attrgetter("device_type", "device_id")),
    (kinds.ENGINE, kinds.NODE, kinds.WRAPPER, kinds.OP): ("sequence", attrgetter("call_stack")),
    (kinds.COLLECTIVE_SIZES,): ("sequence", attrgetter(*_COLLECTIVE)),
    (kinds.PRODUCT, kinds.COLLECTIVE, kinds.HOST_COLLECTIVE): (
        "sequence",
        lambda args: (bytes(args.shapes), bytes(args.types), bytes(args.values), args.call_stack),
    ),
}
_TEXTS = ("ph", "category", "name", "pid", "tid")
_MANY, _ONE = msgspec.json.Decoder(list[Arguments]), msgspec.json.Decoder(Arguments)


class Gathered:
    """The collected event columns. An event's row is its id plus 1. Kinds and details count from 1; 0 means none."""

    @property
    def reads(self) -> Mapping[str, tuple[str, ...]]:
        return {"kineto_events": ("event_id", *_TEXTS, "start_ns", "duration_ns", "args")}

    def __init__(self, events: int) -> None:
        self.size = size = events + 1
        self.of_kinds, self.of_details = scratch.ints(size), scratch.ints(size)
        self.starts, self.lengths, self.links = scratch.longs(size), scratch.longs(size), scratch.longs(size)
        self.changes, self.levels = scratch.longs(size), scratch.longs(size)  # of memory
        self._kinds = defaultdict[EventKind, int](count(1).__next__)
        self._details = defaultdict[Hashable, int](count(1).__next__)
        self._lock = threading.Lock()

    @property
    def kinds(self) -> list[EventKind]:
        return [EventKind(None, None, None, None, None), *self._kinds]

    @property
    def details(self) -> list[Any]:
        return [None, *self._details]

    def add(self, piece: Mapping[str, pa.Table]) -> None:
        if not (events := piece.get("kineto_events")):
            return
        ids, args, texts = (
            as_one_array(events["event_id"]),
            as_one_array(events["args"]),
            [as_one_array(events[name]) for name in _TEXTS],
        )
        local, codes = numbered_rows([from_arrow(text.indices.cast(pa.int32()), -1) for text in texts])
        values = [[*text.dictionary.to_pylist(), None] for text in texts]
        found = [EventKind(*(some[code] for some, code in zip(values, one, strict=True))) for one in codes[1:]]
        with self._lock:
            numbers = ints_of([0, *map(self._kinds.__getitem__, found)])
        _put_ints(from_arrow(ids), from_arrow(to_arrow(numbers).take(to_arrow(local))), self.of_kinds)
        _put_longs(from_arrow(ids), from_arrow(as_one_array(events["start_ns"])), self.starts)
        _put_longs(from_arrow(ids), from_arrow(as_one_array(events["duration_ns"])), self.lengths)
        _put_longs(from_arrow(ids), memoryview(array("q", [UNKNOWN]) * len(ids)), self.links)
        types = [kinds.NOTHING, *(kind.event_type for kind in found)]
        for some, (link, key) in _READ.items():
            is_wanted = pa.array([event_type in some for event_type in types]).take(to_arrow(local))
            if len(chosen := from_arrow(ids.filter(is_wanted))):
                decoded = _decode(args.filter(is_wanted))
                _put_longs(chosen, _numbers("q", map(attrgetter(link), decoded)), self.links)
                if key:
                    with self._lock:
                        details = _numbers("i", map(self._details.__getitem__, map(key, decoded)))
                    _put_ints(chosen, details, self.of_details)
                if kinds.MEMORY in some:
                    _put_longs(chosen, _numbers("q", map(attrgetter("change"), decoded)), self.changes)
                    _put_longs(chosen, _numbers("q", map(attrgetter("level"), decoded)), self.levels)


def _numbers(code: str, values: Iterable[int]) -> memoryview:
    return memoryview(array(code, values))


def _decode(args: pa.Array) -> list[Arguments]:
    texts = args.dictionary_decode().fill_null("{}")
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ",")[0].as_buffer()
    with suppress(msgspec.ValidationError):
        return _MANY.decode(b"".join([b"[", joined, b"]"]))
    return [*map(_decode_one, texts.to_pylist())]


def _decode_one(text: str) -> Arguments:
    """Decode one event's arguments, ignoring any of an unexpected type."""
    kept = {}
    with suppress(msgspec.ValidationError):
        return _ONE.decode(text)
    with suppress(msgspec.ValidationError):
        for key, value in msgspec.json.decode(text, type=dict[str, msgspec.Raw]).items():
            with suppress(msgspec.ValidationError):
                _ONE.decode(msgspec.json.encode({key: value}))
                kept[key] = value
    return _ONE.decode(msgspec.json.encode(kept))


@compiled
def _put_ints(ids: Ints, values: Ints, column: IntsOut) -> None:
    for at in range(len(ids)):
        column[ids[at] + 1] = values[at]


@compiled
def _put_longs(ids: Ints, values: Longs, column: LongsOut) -> None:
    for at in range(len(ids)):
        column[ids[at] + 1] = values[at]
