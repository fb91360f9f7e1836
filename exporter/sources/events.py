"""Find the RunMetadata in a TensorBoard event, and the step number in a tag or a name."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from exporter import wire
from exporter.messages import message_class

_PLUGIN = "graph_run_metadata"
_WALL_TIME, _STEP, _SUMMARY, _TAGGED = 1, 2, 5, 8


class Item(NamedTuple):
    """One message in a record, with what an event says about it."""

    data: bytes | memoryview
    step: int = 0
    tag: str | None = None
    wall_time: float | None = None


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


def step_in(text: str) -> int | None:
    """Return the number after "step", or else the last one."""
    numbers = re.findall(r"step[\s_\-:=#./]*([0-9]+)", text, re.IGNORECASE) or re.findall(r"[0-9]+", text)
    return int(numbers[-1]) if numbers and len(numbers[-1]) <= 18 else None
