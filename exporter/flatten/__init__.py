"""Messages to tables, one module per message family."""

import hashlib
import json
from collections.abc import Callable, Container
from dataclasses import dataclass, field

import pyarrow as pa

from exporter import tables
from exporter.decode import decode
from exporter.decode.result import Decoded
from exporter.flatten import devices, step_stats, xspace
from exporter.flatten.arrays import assemble, constant
from exporter.flatten.builder import Builder
from exporter.message import FAMILY_ROOTS, Message

# tf.data models need no code: all their columns are declared.
_PROVIDERS: dict[str, Callable[[Builder], None]] = {
    "step_stats": step_stats.provide,
    "device_attributes": devices.provide,
    "xspace": xspace.provide,
}


@dataclass
class Flattened:
    tables: dict[str, pa.Table] = field(default_factory=dict)
    trace_ids: list[int] = field(default_factory=list)
    duplicates: int = 0
    launches_only: bool = False  # a GPU ran ops, and no kernel was recorded
    refusals: list[tuple[str, str]] = field(default_factory=list)  # source and reason


def flatten(run: str, messages: list[Message], known: Container[int]) -> Flattened:
    """Turn messages into tables, leaving out corrupt ones and traces that are known or repeated."""
    result = Flattened()
    kept: list[Message] = []
    for family, root in FAMILY_ROOTS.items():
        batch = sorted((m for m in messages if m.family == family), key=lambda m: m.step or 0)
        if not batch:
            continue
        decoded = decode(root, [m.payload for m in batch])
        for index, reason in decoded.refusals.items():
            where = f"the {root.rpartition('.')[2]} at byte {batch[index].offset:,}"
            result.refusals.append((batch[index].source, f"{where} cannot be read: {reason}"))
        batch = [m for index, m in enumerate(batch) if index not in decoded.refusals]
        new: dict[int, Message] = {}
        for trace_id, message in zip(_trace_ids(run, batch, decoded), batch, strict=True):
            if trace_id not in known:
                new.setdefault(trace_id, message)
        result.duplicates += len(batch) - len(new)
        if not new:
            continue
        if len(new) < len(batch):
            decoded = decode(root, [m.payload for m in new.values()])
        builder = Builder(decoded, run, list(new.values()), list(new))
        if family in _PROVIDERS:
            _PROVIDERS[family](builder)
        result.tables |= builder.build(family)
        result.launches_only |= family == "step_stats" and step_stats.has_launches_only(builder)
        result.trace_ids += new
        kept += new.values()
    if kept:
        result.tables["traces"] = _traces_table(run, kept, result.trace_ids)
    return result


def _trace_ids(run: str, messages: list[Message], decoded: Decoded) -> list[int]:
    named_hosts = xspace.named_hosts(decoded) if "hostnames" in decoded.levels else None
    ids = []
    for index, (message, digest) in enumerate(zip(messages, decoded.digests, strict=True)):
        identity = [run, message.step, message.family, digest]
        if named_hosts is not None and index not in named_hosts:
            identity.append(xspace.host_from_file(message.source))
        hashed = hashlib.blake2b(json.dumps(identity).encode(), digest_size=8).digest()
        ids.append(int.from_bytes(hashed, "little", signed=True))
    return ids


def _traces_table(run: str, messages: list[Message], trace_ids: list[int]) -> pa.Table:
    columns = {
        "run": constant(run, len(messages)),
        "step": pa.array([m.step for m in messages], pa.int64()),
        "trace_id": pa.array(trace_ids, pa.int64()),
        "kind": pa.array([m.family for m in messages], pa.string()),
        "step_origin": pa.array([m.step_origin for m in messages], pa.string()),
        "tag": pa.array([m.tag for m in messages], pa.string()),
        "wall_time": pa.array([m.wall_time for m in messages], pa.float64()),
        "source": pa.array([m.source for m in messages], pa.string()),
        "source_offset": pa.array([m.offset for m in messages], pa.int64()),
    }
    return assemble(tables.table("traces"), columns)
