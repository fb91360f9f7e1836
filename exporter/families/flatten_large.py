"""One large message to the declared tables, with only a few pieces of it decoded at any time."""

from collections.abc import Collection, Container, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from exporter.base.errors import DamagedInputError
from exporter.families.definition import Family, Pieces
from exporter.families.derived import blank_tables
from exporter.families.flatten import Flattened, flatten, trace_ids_of, traces_table
from exporter.families.message import Message
from exporter.families.registry import FAMILIES
from exporter.protobuf.decode import decoder_name
from exporter.protobuf.decode.result import Decoded
from exporter.tables import declarations
from exporter.tables.builder import Builder

if TYPE_CHECKING:
    from exporter.protobuf.decode.pieces import CutMessage

LARGE_BYTES = 24 * 2**20
PIECE_BYTES = 3 * 2**20  # a piece takes about 20 times this while it is worked on
_PIECES_TIMES_INTERVAL = 2400  # of trims: found by trying profiles of 0.3 and 1.9 GB
_SHORTEST_INTERVAL = 4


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
    source = _Source(run, family, message, cut, threads)
    survey = family.survey_pieces(*source.of_trace(0))  # whose id is known only when all pieces have been read
    ((*earlier, trace_id),) = trace_ids_of(run, family, [message], cut.outline())
    if trace_id in known:
        return Flattened(duplicates=1)
    facts, pieces = source.of_trace(trace_id)
    derived = family.derive_in_pieces(facts, pieces, survey)

    def piece(index: int) -> dict[str, pa.Table]:
        return _with_rows(derived.piece(index))

    result = Flattened()
    result.copies.outgrown.update(earlier)
    result.add(family, source.builder(trace_id), _with_rows(facts | derived.tables), {trace_id: message})
    result.tables["traces"] = traces_table(run, [message], [trace_id])
    result.pieces, result.steps_of_pieces = [partial(piece, index) for index in range(len(cut))], derived.steps
    return result


@dataclass
class _Source:
    run: str
    family: Family
    message: Message
    cut: "CutMessage"
    threads: int
    remembered: dict[Hashable, Any] = field(default_factory=dict)

    def builder(self, trace_id: int, piece: int | None = None) -> Builder:
        decoded = Decoded(self.cut.levels, [], {}) if piece is None else self.cut.piece(piece)
        builder = Builder(decoded, self.run, [self.message.step], [trace_id], self.remembered)
        self.family.provide(builder, [self.message])
        return builder

    def of_trace(self, trace_id: int) -> tuple[dict[str, pa.Table], Pieces]:
        declared, blank = declarations.tables_of(self.family.name), blank_tables(self.family)

        def load(index: int, columns: Mapping[str, Collection[str]] | None) -> dict[str, pa.Table]:
            if (index + 1) % _pieces_between_trims(len(self.cut), is_whole=not columns) == 0:
                pa.default_memory_pool().release_unused()
            wanted = [
                replace(table, columns=tuple(c for c in table.columns if not columns or c.name in columns[table.name]))
                for table in declared
                if table.cut_by and table.rows
            ]
            none = {table.name: blank[table.name].select([c.name for c in table.columns]) for table in wanted}
            return none | self.builder(trace_id, index).build(wanted)

        return blank | self.builder(trace_id).build(declared), Pieces(range(len(self.cut)), load, self.threads)


def _pieces_between_trims(pieces: int, is_whole: bool) -> int:
    """Arrow's aligned buffers leave holes in glibc's heap, which grows by the piece unless it is trimmed.

    Each trim costs page faults. A message of few pieces keeps little between passes, so it has room for more holes.
    A piece with all its columns leaves the most.
    """
    interval = max(_SHORTEST_INTERVAL, _PIECES_TIMES_INTERVAL // pieces)
    return interval // 2 if is_whole else interval


def _with_rows(tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
    return {name: table for name, table in tables.items() if table.num_rows}
