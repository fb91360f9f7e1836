"""Cut a Riegeli file into records, a chunk at a time."""

import struct
from collections.abc import Iterator

from exporter.base import limits
from exporter.base.errors import DamagedInputError, IncompleteInputError
from exporter.protobuf import wire
from exporter.sources.cursor import Cursor
from exporter.sources.framing import check_claim
from exporter.sources.riegeli.highway import highway_hash

SIGNATURE = bytes.fromhex("83af70d10d884a3f")

_BLOCK_BYTES, _BLOCK_HEADER_BYTES = 2**16, 24
_HEADER = struct.Struct("<QQQQQ")
_WITHOUT_RECORDS = b"smp"  # signature, metadata and padding
_CODECS = {ord("b"): "brotli", ord("z"): "zstd", ord("s"): "snappy"}


def records(cursor: Cursor) -> Iterator[tuple[int, memoryview]]:
    """Yield each record with the offset of its chunk."""
    while not cursor.is_at_end(but_for_blanks=False):
        start = cursor.offset
        header = _read(cursor, _HEADER.size, start)
        header_hash, size, data_hash, type_and_count, decoded_size = _HEADER.unpack(header)
        kind, count = type_and_count & 0xFF, type_and_count >> 8
        is_hashed = bool(header_hash or data_hash)  # no real hash is 0, but a simple writer may leave both out
        if is_hashed and header_hash != highway_hash(header[8:]):
            raise DamagedInputError(f"the header of the chunk at byte {start:,} has a bad checksum")
        check_claim(size, cursor.most_record_bytes, "chunk", start)
        check_claim(decoded_size, limits.most_record_bytes(size), "chunk", start)
        data = _read(cursor, size, start)
        if is_hashed and data_hash != highway_hash(data):
            raise DamagedInputError(f"the chunk at byte {start:,} has a bad checksum")
        try:
            found = [] if kind in _WITHOUT_RECORDS else _unpack(kind, count, decoded_size, memoryview(data))
        except (ValueError, OSError, wire.WireError) as error:
            raise DamagedInputError(f"the chunk at byte {start:,} cannot be read: {error}") from None
        del data
        yield from ((start, record) for record in found)
        cursor.read(max(0, _least_end(start + len(found)) - cursor.offset))


def _read(cursor: Cursor, size: int, start: int) -> bytearray:
    """Read `size` bytes of a chunk, skipping the header that begins each block."""
    data = bytearray()
    while len(data) < size:
        if cursor.offset % _BLOCK_BYTES == 0:
            cursor.read(_BLOCK_HEADER_BYTES)
        if not (piece := cursor.read(min(size - len(data), _BLOCK_BYTES - cursor.offset % _BLOCK_BYTES))):
            raise IncompleteInputError(
                f"the chunk at byte {start:,} is incomplete; the file may still be being written"
            )
        data += piece
    return data


def _least_end(offset: int) -> int:
    """Return the first offset from `offset` on where a chunk may end: not within a block's header or just after it.

    A chunk is padded to at least one byte for each record.
    """
    within = offset % _BLOCK_BYTES
    return offset + (max(0, _BLOCK_HEADER_BYTES + 1 - within) if within else 0)


def _unpack(kind: int, count: int, decoded_size: int, data: memoryview) -> list[memoryview]:
    if kind != ord("r"):
        raise ValueError("it is transposed, which XLA does not do" if kind == ord("t") else "its type is unknown")
    if count > limits.JOINED_RECORDS:
        raise ValueError(f"it is past the limit of {limits.JOINED_RECORDS:,} records")
    length, at = wire.read_varint(data, 1)
    sizes = _decompressed(data[0], data[at : at + length], 10 * count)
    values = _decompressed(data[0], data[at + length :], decoded_size)
    found, at, end = [], 0, 0
    for _ in range(count):
        size, at = wire.read_varint(sizes, at)
        found.append(values[end : (end := end + size)])
    if (at, end, decoded_size) != (len(sizes), len(values), len(values)):
        raise ValueError("its sizes do not add up")
    return found


def _decompressed(compression: int, data: memoryview, most: int) -> memoryview:
    if not compression:
        return data
    import pyarrow as pa  # late: an export with nothing new never needs it

    size, at = wire.read_varint(data, 0)
    if compression not in _CODECS:
        raise ValueError("its compression is unknown")
    if size > most or (_CODECS[compression] == "snappy" and wire.read_varint(data, at)[0] != size):
        raise ValueError("its sizes do not add up")
    if _CODECS[compression] == "snappy":
        return memoryview(pa.decompress(data[at:], size, "snappy")).cast("B")
    # Read as a stream, since `decompress` does not report when it produces fewer bytes than requested.
    stream = pa.CompressedInputStream(pa.py_buffer(data[at:]), _CODECS[compression])
    return memoryview(stream.read_buffer(size)).cast("B") if size else memoryview(b"")
