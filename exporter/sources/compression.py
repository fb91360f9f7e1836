"""Detect a file's compression, and decompress it."""

import gzip
import io
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from exporter.base import limits
from exporter.base.errors import DamagedInputError, IncompleteInputError
from exporter.base.zstd import zstd
from exporter.sources.cursor import Raw
from exporter.sources.framing import TFRECORD_HEADER, is_tfrecord

Codec = Callable[[Any], Any]  # wraps a compressed stream in one that has `read1`

_BY_MAGIC: dict[bytes, Codec] = {b"\x1f\x8b\x08": gzip.open, b"\x28\xb5\x2f\xfd": zstd.open}
_ZLIB_TRIAL_BYTES = 1024  # enough to get past the Huffman table at the start of a zlib stream


def find_codec(fetch: Callable[[int], bytes]) -> Codec | None:
    """Return a file's codec, or None if it is not compressed. `fetch(n)` returns the file's first n bytes."""
    head = fetch(TFRECORD_HEADER.size)
    if is_tfrecord(head):  # a TFRecord starts with a length, which may look like any magic number
        return None
    if head.startswith(b"x"):  # zlib's magic number is too weak alone, and TensorFlow uses zlib only for TFRecords
        with suppress(zlib.error):
            if is_tfrecord(zlib.decompressobj().decompress(fetch(_ZLIB_TRIAL_BYTES), TFRECORD_HEADER.size)):
                return _ZlibStream
    return next((codec for magic, codec in _BY_MAGIC.items() if head.startswith(magic)), None)


class _ZlibStream:
    def __init__(self, raw: Raw) -> None:
        self._raw, self._state = raw, zlib.decompressobj()

    def read1(self, size: int) -> bytes:
        while True:
            if self._state.eof:  # several streams may have been concatenated
                if not (packed := self._state.unused_data or self._raw.read(io.DEFAULT_BUFFER_SIZE)):
                    return b""
                self._state = zlib.decompressobj()
            else:
                packed = self._state.unconsumed_tail or self._raw.read(io.DEFAULT_BUFFER_SIZE) or b""
            if data := self._state.decompress(packed, size):
                return data
            if not packed:
                raise EOFError


class Decompressed(Raw):
    """A decompressed stream. Its size is limited unless `is_checked`: the reader verifies records one at a time."""

    def __init__(self, codec: Codec, raw: Raw, is_checked: bool) -> None:
        self._raw, self._stream, self._is_checked = raw, codec(raw), is_checked

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read1(min(len(buffer), 2**20))
        except EOFError:
            raise IncompleteInputError(f"the compressed data is cut short after byte {self.consumed:,}") from None
        except (gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
            raise DamagedInputError(
                f"the compressed data is damaged at or before byte {self._raw.consumed:,} ({error})"
            ) from None
        self.consumed += len(data)
        if self.consumed > limits.most_decompressed_bytes(self._raw.consumed) and not self._is_checked:
            raise DamagedInputError(limits.EXPANDS_TOO_MUCH)
        buffer[: len(data)] = data
        return len(data)
