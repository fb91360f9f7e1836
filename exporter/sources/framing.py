"""Cut streams into records: TFRecord, varint-delimited and JSON Lines."""

import json
import struct
from collections.abc import Iterator

import google_crc32c

from exporter.base import limits
from exporter.base.errors import DamagedInputError, IncompleteInputError
from exporter.base.spool import Spool
from exporter.base.text import decode_text
from exporter.protobuf import wire
from exporter.protobuf.json_format import check_density
from exporter.sources.cursor import Cursor

TFRECORD_HEADER = struct.Struct("<QI")

Record = tuple[int, bytes]  # offset and content


def masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_tfrecord(head: bytes) -> bool:
    return len(head) >= TFRECORD_HEADER.size and TFRECORD_HEADER.unpack_from(head)[1] == masked_crc(head[:8])


def incomplete_tail(start: int) -> IncompleteInputError:
    return IncompleteInputError(f"the record at byte {start:,} is incomplete; the file may still be being written")


def check_claim(size: int, most: int, what: str, start: int) -> None:
    if size > most:
        limit = "2 GiB" if size > limits.MESSAGE_BYTES else f"{most:,} for so little compressed data"
        raise DamagedInputError(f"the {what} at byte {start:,} claims {size:,} bytes, past the limit of {limit}")


def _read_exactly(cursor: Cursor, size: int, start: int) -> bytes:
    check_claim(size, cursor.most_record_bytes, "record", start)
    data = cursor.read(size)
    if len(data) < size:
        raise incomplete_tail(start)
    return data


def tfrecords(cursor: Cursor) -> Iterator[Record]:
    while header := cursor.read(TFRECORD_HEADER.size):
        start = cursor.offset - len(header)
        if len(header) < TFRECORD_HEADER.size:
            raise incomplete_tail(start)
        if not is_tfrecord(header):
            raise DamagedInputError(f"the length of the record at byte {start:,} has a bad checksum")
        data = _read_exactly(cursor, TFRECORD_HEADER.unpack(header)[0], start)
        if int.from_bytes(_read_exactly(cursor, 4, start), "little") != masked_crc(data):
            raise DamagedInputError(f"the record at byte {start:,} has a bad checksum")
        yield start, data


def delimited(cursor: Cursor) -> Iterator[Record]:
    """Read what Java's writeDelimitedTo writes: a varint size, then the message."""
    while prefix := cursor.read(1):
        start = cursor.offset - 1
        while prefix[-1] >= 0x80:
            if len(prefix) == 5:
                raise DamagedInputError(f"the record at byte {start:,} has an invalid length")
            prefix += _read_exactly(cursor, 1, start)
        yield start, _read_exactly(cursor, wire.read_varint(prefix, 0)[0], start)


def is_line_of_json(line: bytes) -> bool:
    if not line.endswith(b"\n") or b"\0" in line:  # UTF-16 cannot be cut at the byte of a newline
        return False
    text = decode_text(line, errors="replace")
    check_density(text)
    try:
        return isinstance(json.loads(text), dict | str)
    except (ValueError, RecursionError):
        return False


def json_lines(cursor: Cursor) -> Iterator[Record]:
    while line := cursor.read_line(limits.TEXT_BYTES + 1):
        start = cursor.offset - len(line)
        check_size(len(line), limits.TEXT_BYTES)
        if not line.strip():
            continue
        if not line.endswith(b"\n") and not is_line_of_json(line + b"\n"):
            raise incomplete_tail(start)
        yield start, line


def read_whole(cursor: Cursor, most: int) -> wire.Payload:
    """Return the rest of the stream. A large one is copied to a temporary file and mapped from there.

    Mapping the source itself would kill the process if the source were rewritten meanwhile.
    """
    spool = Spool()
    try:
        while block := cursor.read(2**20):
            check_size(spool.append(block) + len(block), most)
    except IncompleteInputError as error:
        raise DamagedInputError(str(error)) from None
    return spool.whole()


def check_size(size: int, most: int) -> None:
    if size > most:
        raise DamagedInputError(f"it is larger than the limit of {round(most / 2**30)} GiB for one message")
