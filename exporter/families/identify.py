"""Work out a message's trace id without building its tables."""

from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import replace

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.families import flatten_large
from exporter.families.definition import ParsingFamily, StreamedFamily
from exporter.families.flatten import trace_id_of, trace_ids_of
from exporter.families.message import Message
from exporter.families.registry import FAMILIES
from exporter.protobuf.decode import decode
from exporter.protobuf.decode.result import Decoded


def identify(message: Message) -> Callable[[str], list[int]]:
    """Return a function that maps a run to the message's `trace_ids_of` ids, or to [] if the message is corrupt."""
    family = FAMILIES[message.family]
    if isinstance(family, ParsingFamily):
        digests = []
        with suppress(DamagedInputError):
            digests.append(family.load(message.whole).digest)
        return lambda run: [trace_id_of(run, message, digest) for digest in digests]
    decoded = _decoded(message)
    return lambda run: trace_ids_of(run, family, [message], decoded)[0] if decoded else []


def completed_traces(run: str, messages: Iterable[Message], known: Container[int]) -> set[int]:
    """Return the ids of known traces that were exported from these messages' files while they were half written."""
    found = set()
    for message in messages:
        for half in identify(replace(message, payload=message.shorter))(run) if message.shorter else ():
            if half in known and identify(message)(run) not in ([], [half]):
                found.add(half)
    return found


def _decoded(message: Message) -> Decoded | None:
    family = FAMILIES[message.family]
    if not isinstance(family, StreamedFamily) or not flatten_large.is_large(message):
        decoded = decode(family.plan, [message.whole]) if len(message.payload) <= limits.MESSAGE_BYTES else None
        return None if decoded is None or decoded.refusals else decoded
    from exporter.protobuf.decode.pieces import CutMessage  # imported late: it needs the C decoder

    try:
        cut = CutMessage(family.plan, family.events_field, message.payload, flatten_large.PIECE_BYTES)
        for index in range(len(cut)):
            cut.piece(index)
        return cut.outline()
    except DamagedInputError:
        return None
