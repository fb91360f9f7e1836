"""Write Riegeli files."""

import io
import struct

import pyarrow as pa

from exporter.protobuf import wire
from exporter.sources.riegeli.highway import highway_hash

BLOCK = 2**16
_CODES = {None: b"\0", "brotli": b"b", "zstd": b"z", "snappy": b"s"}


def _hashed(data):
    return struct.pack("<Q", highway_hash(data)) + data


class RiegeliWriter:
    def __init__(self, file):
        self._file = file
        self.chunk(b"s", b"")

    def chunk(self, kind, data, count=0, decoded_size=0):
        header = _hashed(struct.pack("<4Q", len(data), highway_hash(data), kind[0] | count << 8, decoded_size))
        start, left = self._file.tell(), memoryview(header + data + bytes(max(0, count - 40 - len(data))))
        end = start + len(left) + 24 * len(range(-(-start // BLOCK) * BLOCK, start + len(left), BLOCK - 24))
        while left:
            if (at := self._file.tell()) % BLOCK == 0:
                self._file.write(_hashed(struct.pack("<2Q", at - start, end - at)))
            room = BLOCK - self._file.tell() % BLOCK
            self._file.write(left[:room])
            left = left[room:]

    def add(self, *records, codec=None):
        def packed(data):
            return wire.varint(len(data)) + pa.compress(data, codec, asbytes=True) if codec else data

        sizes, values = packed(b"".join(wire.varint(len(record)) for record in records)), b"".join(records)
        self.chunk(b"r", _CODES[codec] + wire.varint(len(sizes)) + sizes + packed(values), len(records), len(values))


def riegeli(records, codec=None):
    """A file with a chunk for each record."""
    writer = RiegeliWriter(file := io.BytesIO())
    for record in records:
        writer.add(record if isinstance(record, bytes) else record.SerializeToString(), codec=codec)
    return file.getvalue()
