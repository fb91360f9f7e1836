"""Find the RunMetadata in a TensorBoard event."""

import struct
from collections.abc import Iterator

from exporter.families.inputs import Envelope, Item, Shape
from exporter.protobuf import wire
from exporter.protobuf.pool import message_class
from exporter.protobuf.survey import Survey

_PLUGIN = "graph_run_metadata"
_WALL_TIME, _STEP, _SUMMARY, _TAGGED = 1, 2, 5, 8


def run_metadata_in(record: bytes) -> Iterator[Item]:
    # Walked rather than parsed, which would copy each trace twice.
    event = dict(wire.fields(memoryview(record)))
    tagged, summary = event.get(_TAGGED), event.get(_SUMMARY)
    found: list[tuple[str, bytes | memoryview]] = []
    if isinstance(tagged, memoryview):
        tag, data = (next(wire.children(tagged, number), b"") for number in (1, 2))
        found.append((str(tag, "utf-8", "replace"), data))
    elif isinstance(summary, memoryview) and _PLUGIN.encode() in record:
        for value in message_class("Summary").FromString(bytes(summary)).value:
            if value.metadata.plugin_data.plugin_name.startswith(_PLUGIN):
                found.append((value.tag, next(iter(value.tensor.string_val), b"")))
    for name, data in found:
        step, time = event.get(_STEP), event.get(_WALL_TIME)
        signed_step = (step + 2**63) % 2**64 - 2**63 if isinstance(step, int) else 0
        wall_time = struct.unpack("<d", time)[0] if isinstance(time, memoryview) and len(time) == 8 else None
        yield Item(data, signed_step, name, wall_time)


def _is_event(found: Survey) -> bool:
    return any(map(found.has, ("wall_time", "tagged_run_metadata.tag", "summary.value.tag")))


EVENT_FILE = Envelope("events", "events.out.tfevents.", "tfevents", Shape("Event", _is_event), run_metadata_in)
