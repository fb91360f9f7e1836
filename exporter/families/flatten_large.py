"""One large message to the declared tables, with only a few pieces of it decoded at any time."""

from collections.abc import Collection, Container, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from exporter.base.errors import DamagedInputError
from exporter.base.threads import map_all
from exporter.families.definition import Family, Pieces
from exporter.families.derived import blank_tables
from exporter.families.flatten import Flattened, flatten, trace_ids_of, traces_table
from exporter.families.message import Message
from exporter.families.registry import FAMILIES
from exporter.protobuf.decode import decoder_name
from exporter.protobuf.decode.result import Decoded
from exporter.tables import declarations
from exporter.tables.builder import Builder

LARGE_BYTES = 24 * 2**20
PIECE_BYTES = 4 * 2**20  # a piece takes about 20 times this while it is worked on


def is_large(message: Message) -> bool:
    """The decoder's twin reads a message only whole."""
    return len(message.payload) > LARGE_BYTES and FAMILIES[message.family].bulk is not None and decoder_name() == "c"


def flatten_batch(run: str, messages: list[Message], known: Container[int], threads: int) -> Flattened:
    """A large message must be a batch by itself."""
    return flatten_large(run, messages[0], known, threads) if is_large(messages[0]) else flatten(run, messages, known)


def flatten_large(run: str, message: Message, known: Container[int], threads: int) -> Flattened:
    """Like `flatten`, but most rows are left to the result's `pieces`."""
    family = FAMILIES[message.family]
    try:
        return _in_pieces(run, family, message, known, threads)
    except DamagedInputError as error:
        (refused := Flattened()).refuse(family, message, str(error))
        return refused


def _in_pieces(run: str, family: Family, message: Message, known: Container[int], threads: int) -> Flattened:
    from exporter.protobuf.decode.pieces import CutMessage  # late: it needs the C decoder

    cut = CutMessage(family.plan, family.bulk or "", message.payload, PIECE_BYTES)
    if not len(cut):
        return flatten(run, [message], known)
    outline = cut.outline(partial(map_all, threads=threads))
    (trace_id,) = trace_ids_of(run, family, [message], outline)
    if trace_id in known:
        return Flattened(duplicates=1)
    remembered: dict[Hashable, Any] = {}
    declared, blank = declarations.tables_of(family.name), blank_tables(family)

    def builder_of(decoded: Decoded) -> Builder:
        builder = Builder(decoded, run, [message.step], [trace_id], remembered)
        family.provide(builder, [message])
        return builder

    def load(index: int, columns: Mapping[str, Collection[str]] | None) -> dict[str, pa.Table]:
        wanted = [
            replace(table, columns=tuple(c for c in table.columns if columns is None or c.name in columns[table.name]))
            for table in declared
            if table.cut_by and table.rows
        ]
        none = {table.name: blank[table.name].select([column.name for column in table.columns]) for table in wanted}
        return none | builder_of(cut.piece(index)).build(wanted)

    builder = builder_of(outline)
    facts = builder.build(declared)
    derived = family.derive_in_pieces(blank | facts, Pieces(range(len(cut)), load, threads))

    def piece(index: int) -> dict[str, pa.Table]:
        return _with_rows(derived.piece(index))

    result = Flattened()
    result.add(family, builder, facts | _with_rows(derived.tables), {trace_id: message})
    result.tables["traces"] = traces_table(run, [message], [trace_id])
    result.pieces, result.steps_of_pieces = [partial(piece, index) for index in range(len(cut))], derived.steps
    return result


def _with_rows(tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
    return {name: table for name, table in tables.items() if table.num_rows}
