"""Turn a record, or a whole file, into root messages."""

import hashlib
import struct
from collections.abc import Iterator
from typing import cast

from google.protobuf.message import DecodeError

from exporter.base import limits
from exporter.base.errors import DamagedInputError, IncompleteInputError, SteplakeError
from exporter.base.text import decode_text
from exporter.base.units import counted
from exporter.families.inputs import InputKind, Item
from exporter.protobuf import wire
from exporter.protobuf.json_format import parse_json
from exporter.protobuf.text_format import parse_text
from exporter.protobuf.wire import Payload
from exporter.sources.content import BINARY, JSON, JSON_LINES, PRINTED, Content

_JOINED_LIMITS = f"{limits.JOINED_RECORDS:,} records and {limits.JOINED_BYTES >> 30} GiB"


def in_record(record: bytes, content: Content) -> list[Item]:
    container, kind = content
    if container == JSON_LINES:
        return [Item(kind.root_of(message)) for message in parse_json(decode_text(record), kind.dialect)]
    items = kind.envelope.unwrap(record) if kind.envelope and content.is_enveloped else [Item(record)]
    return [item._replace(data=kind.to_root(memoryview(cast(Payload, item.data)))) for item in items]


def in_file(data: Payload, content: Content) -> Iterator[Payload]:
    container, kind = content
    if container == BINARY:
        try:
            yield kind.to_root(memoryview(data))
        except wire.WireError as error:
            raise DamagedInputError(f"the {kind.title} is cut short or damaged: {error}") from None
    elif container == JSON:
        yield from map(kind.root_of, parse_json(decode_text(bytes(data)), kind.dialect))
    elif container == PRINTED and kind.printout:
        yield from kind.printout.read(decode_text(bytes(data)))
    elif kind.read_text:
        yield from kind.read_text(decode_text(bytes(data)))
    else:
        yield kind.root_of(parse_text(decode_text(bytes(data)), kind.dialect))


def joined(records: Iterator[tuple[int, memoryview]], kind: InputKind) -> tuple[Item, int, SteplakeError | None]:
    """Join the records before any error into one message. Return it, the number of records, and the error or None."""
    assert kind.joining
    joining, digest, stages, count, size = kind.joining(), hashlib.sha256(), list[int](), 0, 0
    fault: SteplakeError | None = None
    try:
        for start, record in records:
            size += len(record)
            try:
                if count == limits.JOINED_RECORDS or size > limits.JOINED_BYTES:
                    raise DamagedInputError(f"it is past the limit of {_JOINED_LIMITS}")
                has_timings = joining.add(record)
            except (DamagedInputError, DecodeError, wire.WireError) as error:
                raise DamagedInputError(f"record {count + 1:,}, in the chunk at byte {start:,}: {error}") from None
            count += 1
            digest.update(wire.varint(len(record)))
            digest.update(record)
            if has_timings or stages:
                stages += struct.unpack_from("<2Q", digest.digest())  # with an error after this record, and without
    except (DamagedInputError, IncompleteInputError) as error:
        fault = type(error)(f"{error}; only the {counted(count, 'record')} before that can be read") if count else error
        del stages[-1:]
    return Item(joining.finish(str(fault or "")), stages=tuple(stages)), count, fault
