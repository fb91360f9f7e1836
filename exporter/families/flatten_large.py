"""Convert one large message to the declared tables, with only a few pieces decoded at any time."""

from collections.abc import Collection, Container, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from exporter.base.errors import DamagedInputError
from exporter.base.threads import map_all
from exporter.families.definition import ConvertingFamily, Family, ParsingFamily, StreamedFamily
from exporter.families.derived import blank_tables, joined, small_tables
from exporter.families.flatten import Flattened, fact_rows, flatten, trace_ids_of, traces_table
from exporter.families.flatten_loaded import add_loaded
from exporter.families.message import Message
from exporter.families.registry import FAMILIES
from exporter.protobuf.decode import decoder_name
from exporter.protobuf.decode.result import Decoded
from exporter.tables import declarations
from exporter.tables.builder import Builder

if TYPE_CHECKING:
    from exporter.protobuf.decode.pieces import CutMessage

LARGE_BYTES = 4 * 2**20
PIECE_BYTES = 3 * 2**20  # processing a piece needs memory of about 20 times this


def is_large(message: Message) -> bool:
    """Return whether to decode the message in pieces. Only the C decoder can; the Python fallback cannot."""
    family = FAMILIES[message.family]
    can_be_cut = isinstance(family, StreamedFamily) and not isinstance(family, ParsingFamily)
    return len(message.payload) > LARGE_BYTES and can_be_cut and decoder_name() == "c"


def flatten_batch(run: str, messages: list[Message], known: Container[int], threads: int) -> Flattened:
    """Convert a batch of messages to tables. A large message must be alone in its batch."""
    if is_large(messages[0]):
        return flatten_large(run, messages[0], known, threads)
    result = flatten(run, [one for one in messages if not isinstance(FAMILIES[one.family], ParsingFamily)], known)
    for message in messages:
        if isinstance(family := FAMILIES[message.family], ParsingFamily):
            add_loaded(result, run, family, message, known)
    return result


def flatten_large(run: str, message: Message, known: Container[int], threads: int) -> Flattened:
    """Like `flatten`, but most rows are left to the result's `pieces`."""
    family = FAMILIES[message.family]
    assert isinstance(family, StreamedFamily)
    try:
        return _in_pieces(run, family, message, known, threads)
    except DamagedInputError as error:
        (refused := Flattened()).refuse(family, message, str(error))
        return refused


def _in_pieces(run: str, family: StreamedFamily, message: Message, known: Container[int], threads: int) -> Flattened:
    from exporter.protobuf.decode.pieces import CutMessage  # imported late: it needs the C decoder

    cut = CutMessage(family.plan, family.events_field, message.payload, PIECE_BYTES)
    if not len(cut):
        return flatten(run, [message], known)
    source = _Source(run, family, message, cut)
    gathering = family.gathering(cut.elements)

    def gather(index: int) -> int:
        gathering.add(tables := source.piece(0, index, gathering.reads))
        return sum(map(len, tables.values()))

    rows_of_pieces = sum(map_all(gather, range(len(cut)), threads))
    ((*earlier, trace_id),) = trace_ids_of(run, family, [message], cut.outline())  # needs every piece decoded
    if trace_id in known:
        return Flattened(duplicates=1)
    facts = source.builder(trace_id).build(declarations.tables_of(family.name))
    if message.is_converted and isinstance(family, ConvertingFamily):
        facts[family.converted_table] = family.converted_rows(run, {trace_id: message})
    found = family.interpret(blank_tables(family) | facts, gathering, threads)

    def piece(index: int) -> Iterator[dict[str, pa.Table]]:
        yield found.complete(source.piece(trace_id, index))

    result = Flattened()
    result.copies.outgrown.update(earlier)
    result.add(family, facts | small_tables(run, found), {trace_id: message})
    (rows := fact_rows(facts)).update({trace_id: rows_of_pieces})
    result.add_traces(traces_table(run, [message], [trace_id], found.traces, rows))
    result.pieces = [(joined([tables]) for tables in found.tables), *map(piece, range(len(cut)))]
    result.steps_of_pieces = found.steps
    return result


@dataclass
class _Source:
    run: str
    family: Family
    message: Message
    cut: "CutMessage"
    remembered: dict[Hashable, Any] = field(default_factory=dict)

    def builder(self, trace_id: int, piece: int | None = None) -> Builder:
        decoded = Decoded(self.cut.levels, [], {}) if piece is None else self.cut.piece(piece)
        builder = Builder(decoded, self.run, [self.message.step], [trace_id], self.remembered)
        self.family.provide(builder, [self.message])
        return builder

    def piece(
        self, trace_id: int, index: int, columns: Mapping[str, Collection[str]] | None = None
    ) -> dict[str, pa.Table]:
        tables = [table for table in declarations.tables_of(self.family.name) if table.cut_by]
        if columns:
            tables = [replace(t, columns=tuple(c for c in t.columns if c.name in columns[t.name])) for t in tables]
        return self.builder(trace_id, index).build(tables)
