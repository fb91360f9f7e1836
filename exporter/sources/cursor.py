"""Read a file's content in order."""

import io
from typing import Any

from exporter.base import limits
from exporter.base.errors import DamagedInputError, IncompleteInputError

BLOCK_BYTES = 8 * 2**20
ANCHOR_BYTES = 32


class Raw(io.RawIOBase):
    consumed = 0

    def readable(self) -> bool:
        return True


class Cursor:
    """Reads a stream in order, and tracks its offset and the last bytes read."""

    def __init__(
        self, stream: "io.BufferedReader[Any]", offset: int, most_record_bytes: int = limits.MESSAGE_BYTES
    ) -> None:
        self._stream, self.most_record_bytes = stream, most_record_bytes
        self.offset = offset
        self.recent = b""

    def _passed(self, data: bytes) -> bytes:
        self.offset += len(data)
        self.recent = (self.recent + data[-ANCHOR_BYTES:])[-ANCHOR_BYTES:]
        return data

    def read(self, size: int) -> bytes:
        """Return `size` bytes, or fewer at the end. Memory use depends on the bytes present, not on `size`."""
        if size <= BLOCK_BYTES:
            return self._passed(self._stream.read(size))
        collected = io.BytesIO()
        while piece := self._stream.read(min(size - collected.tell(), BLOCK_BYTES)):
            collected.write(piece)
        return self._passed(collected.getvalue())

    def is_at_end(self, but_for_blanks: bool) -> bool:
        try:
            while but_for_blanks and (ahead := self._stream.peek(1)).isspace():
                self.read(len(ahead))
            return not self._stream.peek(1)
        except (IncompleteInputError, DamagedInputError):
            return False

    def read_line(self, most: int) -> bytes:
        return self._passed(self._stream.readline(most))

    def read_what_there_is(self, size: int) -> bytes:
        """Like `read`, but return what was read before an error, if anything. A later full read reports the error."""
        data = b""
        try:
            while piece := self._stream.read1(size - len(data)):
                data += piece
        except (IncompleteInputError, DamagedInputError):
            if not data:
                raise
        return data
