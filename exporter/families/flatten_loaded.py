"""Convert a message that is not protobuf to the declared tables."""

from collections import Counter
from collections.abc import Container, Iterator

from exporter.base.errors import DamagedInputError
from exporter.families.definition import ParsingFamily
from exporter.families.derived import blank_tables, joined, small_tables
from exporter.families.flatten import Flattened, fact_rows, trace_id_of, traces_table
from exporter.families.message import Message
from exporter.timings.tables import Tables


def add_loaded(result: Flattened, run: str, family: ParsingFamily, message: Message, known: Container[int]) -> None:
    """Parse a message into `result`. A small trace joins the batch's tables; a large one goes to `result.pieces`."""
    try:
        loaded = family.load(message.whole)
    except DamagedInputError as error:
        result.refusals.append((message.source, str(error)))
        return
    trace_id = trace_id_of(run, message, loaded.digest)
    if trace_id in known or trace_id in result.trace_ids:
        result.duplicates += 1
        return
    outline, gathering = loaded.outline(run, trace_id), family.gathering(loaded.elements)
    for index in range(len(loaded)):
        gathering.add(loaded.piece(run, trace_id, index))
    found = family.interpret(blank_tables(family) | outline, gathering)

    def piece(index: int) -> Iterator[Tables]:
        yield found.complete(loaded.piece(run, trace_id, index))

    rows = fact_rows(outline) + Counter({trace_id: loaded.elements})
    parts = [
        outline,
        small_tables(run, found),
        {"traces": traces_table(run, [message], [trace_id], found.traces, rows)},
    ]
    pieces = [(joined([tables]) for tables in found.tables), *map(piece, range(len(loaded)))]
    if len(loaded) > 1:
        result.pieces += pieces
        result.steps_of_pieces |= found.steps
    else:
        parts += (tables for some in pieces for tables in some)
    result.add(family, joined(parts), {trace_id: message})
