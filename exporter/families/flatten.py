"""Messages of any family to the declared tables."""

import hashlib
import json
from collections.abc import Callable, Container
from dataclasses import dataclass, field

import pyarrow as pa

from exporter.base import limits
from exporter.families.copies import Copies
from exporter.families.definition import Family
from exporter.families.derived import derive_all
from exporter.families.message import Message
from exporter.families.registry import FAMILIES
from exporter.protobuf.decode import decode
from exporter.protobuf.decode.result import Decoded
from exporter.tables import declarations
from exporter.tables.arrays import assemble, constant
from exporter.tables.builder import Builder


@dataclass
class Flattened:
    tables: dict[str, pa.Table] = field(default_factory=dict)
    trace_ids: list[int] = field(default_factory=list)
    duplicates: int = 0
    refusals: list[tuple[str, str]] = field(default_factory=list)  # source and reason
    warnings: list[str] = field(default_factory=list)
    pieces: list[Callable[[], dict[str, pa.Table]]] = field(default_factory=list)  # further rows, of a large trace
    copies: Copies = field(default_factory=Copies)
    steps_of_pieces: set[int] = field(default_factory=set)

    def refuse(self, family: Family, message: Message, reason: str) -> None:
        where = f"the {family.root.rpartition('.')[2]} at byte {message.offset:,}"
        self.refusals.append((message.source, f"{where} cannot be read: {reason}"))

    def add(self, family: Family, builder: Builder, tables: dict[str, pa.Table], by_id: dict[int, Message]) -> None:
        self.tables |= tables
        self.warnings += family.warnings(builder)
        if problems := tables.get(family.problem_table or ""):
            found = zip(problems["trace_id"].to_pylist(), problems["message"].to_pylist(), strict=True)
            self.warnings += (f"{by_id[trace].source.rpartition('/')[2]}: {said}" for trace, said in found if said)
        self.copies.learn(family, tables)
        self.trace_ids += by_id


def flatten(run: str, messages: list[Message], known: Container[int]) -> Flattened:
    """Turn messages into tables, leaving out corrupt ones and traces that are known or repeated."""
    result = Flattened()
    kept: list[Message] = []
    for family in FAMILIES.values():
        if batch := sorted((m for m in messages if m.family == family.name), key=lambda m: m.step or 0):
            kept += _add_family(result, run, family, batch, known)
    if kept:
        result.tables["traces"] = traces_table(run, kept, result.trace_ids)
    return result


def _add_family(
    result: Flattened, run: str, family: Family, batch: list[Message], known: Container[int]
) -> list[Message]:
    """Add the tables of one family's messages, and return the messages that were new."""
    for message in batch:
        if len(message.payload) > limits.MESSAGE_BYTES:
            result.refuse(family, message, "past 2 GiB it can only be exported to a lake, and only with the C decoder")
    batch = [message for message in batch if len(message.payload) <= limits.MESSAGE_BYTES]
    decoded = decode(family.plan, [m.whole for m in batch])
    for index, reason in decoded.refusals.items():
        result.refuse(family, batch[index], reason)
    batch = [m for index, m in enumerate(batch) if index not in decoded.refusals]
    by_id: dict[int, Message] = {}
    for (*earlier, trace_id), message in zip(trace_ids_of(run, family, batch, decoded), batch, strict=True):
        if trace_id not in known:
            by_id.setdefault(trace_id, message)
            result.copies.outgrown.update(earlier)
    new = list(by_id.values())
    result.duplicates += len(batch) - len(new)
    if new:
        if len(new) < len(batch):
            decoded = decode(family.plan, [m.whole for m in new])
        builder = Builder(decoded, run, [m.step for m in new], list(by_id))
        family.provide(builder, new)
        tables = builder.build(declarations.tables_of(family.name))
        if family.rule_version:
            tables |= derive_all(family, tables, list(by_id))
        if renderings := {trace_id: message for trace_id, message in by_id.items() if message.is_rendering}:
            tables[family.rendering_table or ""] = family.rendering_rows(run, renderings)
        result.add(family, builder, tables, by_id)
    return new


def trace_ids_of(run: str, family: Family, messages: list[Message], decoded: Decoded) -> list[list[int]]:
    """Each message's own id comes last, after those that it would have had if its file had been cut short."""
    ids = []
    for message, digest, more in zip(messages, decoded.digests, family.identities(decoded, messages), strict=True):
        identities = (json.dumps([run, message.step, family.name, one, *more]) for one in message.stages or [digest])
        hashes = (hashlib.blake2b(identity.encode(), digest_size=8).digest() for identity in identities)
        ids.append([int.from_bytes(one, "little", signed=True) for one in hashes])
    return ids


def traces_table(run: str, messages: list[Message], trace_ids: list[int]) -> pa.Table:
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
    return assemble(declarations.table("traces"), columns)
