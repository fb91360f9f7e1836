"""A trace's JSON as the rows of kineto_traces and kineto_events."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, count
from operator import attrgetter

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.base.spool import Spool
from exporter.families.kineto.header import Header
from exporter.families.trace_json import Event, TraceJson
from exporter.protobuf.wire import Payload
from exporter.tables.arrays import from_columns, spread
from exporter.tables.columns import UNKNOWN, counting, to_arrow
from exporter.timings.tables import Tables

# These fields have few distinct combinations, so they are dictionary-encoded together.
_FIELDS = {
    "ph": "ph",
    "category": "cat",
    "name": "name",
    "pid": "pid",
    "tid": "tid",
    "binding_point": "bp",
    "scope": "s",
}
_of_kind = attrgetter(*_FIELDS.values())


class LoadedTrace:
    """A trace parsed once. Its events are spooled to a temporary file, since steps are known only at the end."""

    def __init__(self, payload: Payload) -> None:
        self.elements = 0
        self._places: list[tuple[int, int]] = []  # of each piece: its first event, and where it begins in the spool
        trace, spool = TraceJson(payload), Spool()
        # The trace id must not depend on the file's indentation, or on the chunk boundaries.
        digests = {name: hashlib.sha256() for name in ("start_ns", "duration_ns")}
        names = set[str | None]()
        for events in filter(None, trace.chunks()):
            times = [trace.nanoseconds([*map(attrgetter(field), events)]) for field in ("ts", "dur")]
            columns = _texts(events) | {
                name: to_arrow(some, UNKNOWN) for name, some in zip(digests, times, strict=True)
            }
            for digest, some in zip(digests.values(), times, strict=True):
                digest.update(some)
            names.update(columns["name"].dictionary.to_pylist())
            self._places.append((self.elements, spool.append(_serialized(pa.record_batch(columns)))))
            self.elements += len(events)
            if self.elements > min(limits.EVENTS, limits.ROWS_FREE + len(payload) // limits.BYTES_PER_JSON_OBJECT):
                raise DamagedInputError("it holds more events than the limit allows for its size")
        self._text = msgspec.json.format(msgspec.json.encode(trace.header), indent=-1).decode()
        self._header, self._spooled = Header(self._text), pa.py_buffer(spool.whole())
        content = [self._header.host, self._header.base_ns, sorted(filter(None, names))]
        whole = hashlib.sha256(b"".join([ascii(content).encode(), *(one.digest() for one in digests.values())]))
        self.digest = int.from_bytes(whole.digest()[:8], "little")

    def __len__(self) -> int:
        return len(self._places)

    def outline(self, run: str, trace_id: int) -> Tables:
        columns = {"host": self._header.host, "header": self._text}
        return {"kineto_traces": from_columns("kineto_traces", 1, run=run, trace_id=trace_id, **columns)}

    def piece(self, run: str, trace_id: int, index: int) -> Tables:
        first, start = self._places[index]
        batch = pa.ipc.open_stream(self._spooled[start:]).read_next_batch()
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns["start_ns"] = pc.add(columns["start_ns"], pa.scalar(self._header.base_ns, pa.int64()))
        columns["event_id"] = to_arrow(counting(first, first + len(batch)))
        return {"kineto_events": from_columns("kineto_events", len(batch), run=run, trace_id=trace_id, **columns)}


def _texts(events: list[Event]) -> dict[str, pa.Array]:
    kinds = defaultdict[tuple[object, ...], int](count().__next__)
    of_events = to_arrow(memoryview(array("i", map(kinds.__getitem__, map(_of_kind, events)))))
    columns = {
        name: spread([None if value is None else str(value) for value in values], of_events)
        for name, values in zip(_FIELDS, zip(*kinds, strict=True), strict=True)
    }
    return columns | {
        "args": _as_text([event.args for event in events]),
        "flow_id": _as_text([event.id for event in events]),
    }


def _as_text(values: Sequence[msgspec.Raw]) -> pa.Array:
    offsets = array("i", accumulate(map(len, values), initial=0))
    texts = pa.Array.from_buffers(
        pa.string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))]
    )
    is_there = pc.greater(pc.binary_length(texts), 0)
    return pa.Array.from_buffers(
        pa.string(), len(values), [is_there.buffers()[1], *texts.buffers()[1:]]
    ).dictionary_encode()


def _serialized(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()  # type: ignore[no-any-return]
