"""Convert messages of any family to the declared tables.

`trace_id` is the 8-byte BLAKE2b, read as a little-endian signed integer, of the JSON list `[run, step, kind, digest]`,
with the file's stem added for a profile that names no host. `digest` is the decoder's hash of the content, defined in
`exporter/protobuf/decode/digest.py`. It covers only a family's `hashed` fields. That list never changes, so a release
that declares more fields gives the same ids. Map order and zero values do not affect the digest.

A continuous profile's `digest` comes from the SHA-256 of its records, each prefixed with its length as a varint. The
digest is the second 8 bytes as a little-endian integer, or the first 8 if a read error follows those records. The ids
that the profile would have had after each earlier record are committed too, so that a truncated copy is recognised.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from exporter.base import limits
from exporter.families.copies import Copies
from exporter.families.definition import ConvertingFamily, Family, TraceFacts
from exporter.families.derived import derive_all, joined, with_trace_facts
from exporter.families.message import Message
from exporter.families.registry import FAMILIES
from exporter.protobuf.decode import decode
from exporter.protobuf.decode.result import Decoded
from exporter.tables import declarations
from exporter.tables.arrays import from_columns, rows_by_trace
from exporter.tables.builder import Builder


@dataclass
class Flattened:
    tables: dict[str, pa.Table] = field(default_factory=dict)
    trace_ids: list[int] = field(default_factory=list)
    duplicates: int = 0
    refusals: list[tuple[str, str]] = field(default_factory=list)  # source and reason
    warnings: list[tuple[str, str]] = field(default_factory=list)  # source and message
    # The remaining rows of large traces. Each iterable makes its rows lazily, and may run in parallel with the others.
    pieces: list[Iterable[dict[str, pa.Table]]] = field(default_factory=list)
    copies: Copies = field(default_factory=Copies)
    steps_of_pieces: set[int] = field(default_factory=set)

    def refuse(self, family: Family, message: Message, reason: str) -> None:
        where = f"the {family.root.rpartition('.')[2]} at byte {message.offset:,}"
        self.refusals.append((message.source, f"{where} cannot be read: {reason}"))

    def add(self, family: Family, tables: dict[str, pa.Table], by_id: dict[int, Message]) -> None:
        self.tables = joined([self.tables, tables])
        if problems := tables.get("trace_problems"):
            found = zip(problems["trace_id"].to_pylist(), problems["message"].to_pylist(), strict=True)
            self.warnings += ((by_id[trace].source, said) for trace, said in found)
        self.copies.learn(family, tables)
        self.trace_ids += by_id

    def add_traces(self, traces: pa.Table) -> None:
        self.tables["traces"] = traces
        for family in FAMILIES.values():
            self.copies.learn(family, {"traces": traces})


def flatten(run: str, messages: list[Message], known: Container[int]) -> Flattened:
    """Turn messages into tables, leaving out corrupt ones and traces that are known or repeated."""
    result = Flattened()
    kept, facts = list[Message](), dict[int, TraceFacts]()
    for family in FAMILIES.values():
        if batch := sorted((m for m in messages if m.family == family.name), key=lambda m: m.step or 0):
            kept += _add_family(result, run, family, batch, known, facts)
    if kept:
        result.add_traces(traces_table(run, kept, result.trace_ids, facts, fact_rows(result.tables)))
    return result


def _add_family(
    result: Flattened,
    run: str,
    family: Family,
    batch: list[Message],
    known: Container[int],
    facts: dict[int, TraceFacts],
) -> list[Message]:
    """Add the tables of one family's messages, and return the messages that were new."""
    for message in batch:
        if len(message.payload) > limits.MESSAGE_BYTES:
            result.refuse(family, message, "past 2 GiB it needs the C decoder")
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
        converted = {trace_id: message for trace_id, message in by_id.items() if message.is_converted}
        if converted and isinstance(family, ConvertingFamily):
            tables[family.converted_table] = family.converted_rows(run, converted)
        derived, found = derive_all(family, run, tables)
        facts |= found
        result.add(family, tables | derived, by_id)
    return new


def trace_ids_of(run: str, family: Family, messages: list[Message], decoded: Decoded) -> list[list[int]]:
    """Return each message's trace ids: first those of its truncated versions, then its own."""
    ids = []
    for message, digest, more in zip(messages, decoded.digests, family.identities(decoded, messages), strict=True):
        ids.append([trace_id_of(run, message, one, more) for one in message.stages or [digest]])
    return ids


def trace_id_of(run: str, message: Message, digest: int, more: Iterable[str] = ()) -> int:
    identity = json.dumps([run, message.step, message.family, digest, *more])
    return int.from_bytes(hashlib.blake2b(identity.encode(), digest_size=8).digest(), "little", signed=True)


def fact_rows(tables: dict[str, pa.Table]) -> Counter[int]:
    counts = Counter[int]()
    for name in filter(declarations.holds_facts, tables):
        counts.update(rows_by_trace(tables[name]))
    return counts


def traces_table(
    run: str, messages: list[Message], trace_ids: list[int], facts: dict[int, TraceFacts], rows: Counter[int]
) -> pa.Table:
    fields = {"kind": "family", "source_offset": "offset"}
    names = ("step", "kind", "step_origin", "tag", "wall_time", "source", "source_offset")
    columns = {name: [getattr(message, fields.get(name, name)) for message in messages] for name in names}
    columns["fact_rows"] = [rows[trace_id] for trace_id in trace_ids]
    return with_trace_facts(from_columns("traces", len(messages), run=run, trace_id=trace_ids, **columns), facts)
