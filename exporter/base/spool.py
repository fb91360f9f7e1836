"""Buffer bytes until a whole file has been read."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from exporter.base import limits, scratch
from exporter.base.errors import DamagedInputError
from exporter.base.text import decode_blocks

_IN_MEMORY_BYTES = 8 * 2**20


class Spool:
    """A byte buffer that spills to a temporary file past 8 MiB. The file has no name, so it is never left behind."""

    def __init__(self, content: bytes = b"") -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, _close, self._file)
        self._lock, self.size = threading.Lock(), 0
        self.append(content)

    def append(self, data: bytes) -> int:
        """Append the data and return its start offset."""
        with self._at(0, os.SEEK_END):
            self._file.write(data)
            self.size += len(data)
            return self.size - len(data)

    def read(self, start: int, end: int) -> bytes:
        with self._at(start):
            return self._file.read(end - start)

    def whole(self) -> bytes | memoryview:
        """Return the whole content. Nothing may be appended afterwards."""
        if self.size <= _IN_MEMORY_BYTES:
            return self.read(0, self.size)
        with self._at(0):
            self._file.flush()
            return scratch.mapped(self._file)

    @contextmanager
    def _at(self, offset: int, whence: int = os.SEEK_SET) -> Iterator[None]:
        with scratch.temporary_files(), self._lock:
            self._file.seek(offset, whence)
            yield

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self.read(0, self.size),)


def spooled_text(blocks: Iterable[bytes]) -> bytes | memoryview:
    """Return a whole text as UTF-8. A large text is a memory-mapped temporary file."""
    spool = Spool()
    for text in decode_blocks(blocks):
        if spool.append(text.encode()) > limits.TRACE_JSON_BYTES:
            raise DamagedInputError(f"it is larger than the limit of {limits.TRACE_JSON_BYTES >> 30} GiB")
    return spool.whole()


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # what could not be flushed is no longer needed
        file.close()
