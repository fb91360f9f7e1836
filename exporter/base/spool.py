"""Bytes that are put aside until a whole file has been read."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from exporter.base.errors import StorageError

_IN_MEMORY_BYTES = 32 * 2**20


class Spool:
    """Beyond a few megabytes they go to a temporary file, which has no name and so cannot be left behind."""

    def __init__(self, content: bytes = b"") -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, _close, self._file)
        self._lock, self.size = threading.Lock(), 0
        self.append(content)

    def append(self, data: bytes) -> int:
        """Return where the data begins."""
        with self._at(self.size):
            self._file.write(data)
            self.size += len(data)
            return self.size - len(data)

    def read(self, start: int, end: int) -> bytes:
        with self._at(start):
            return self._file.read(end - start)

    @contextmanager
    def _at(self, offset: int) -> Iterator[None]:
        try:
            with self._lock:
                self._file.seek(offset)
                yield
        except OSError as error:
            reason = f"a temporary file cannot be written ({error.strerror}); set TMPDIR to a folder with more room"
            raise StorageError(tempfile.tempdir or "TMPDIR", reason, error.errno) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self.read(0, self.size),)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # what could not be flushed is no longer needed
        file.close()
