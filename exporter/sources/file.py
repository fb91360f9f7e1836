"""The bytes of one source file: fetched ahead, decompressed and read in order."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from exporter.base import limits
from exporter.base.errors import StorageError
from exporter.base.threads import look_ahead
from exporter.lake.records import SourceRecord, fingerprint
from exporter.sources.compression import Codec, Decompressed, find_codec
from exporter.sources.cursor import BLOCK_BYTES, Cursor, Raw
from exporter.storage.filesystem import FileInfo, Storage

HEAD_BYTES = 64 * 1024  # a file's content is recognised from this many first bytes
FINGERPRINT_BYTES = 256
_BLOCKS_AHEAD = 4


class ChangedWhileReadError(StorageError):
    """The file is being rewritten. The next export will read it."""

    def __init__(self, url: str, reason: str = "it changed while it was being read", errno: int | None = None) -> None:
        super().__init__(url, reason, errno)


@dataclass
class SourceFile:
    storage: Storage
    info: FileInfo
    url: str
    named: bool  # given by the user, not found in a folder
    is_beside_original: bool = False  # its folder has a profile, of which it may be a JSON copy
    has_original: bool = False  # its name shows that it is such a copy
    bytes_read: int = 0
    _fetched: dict[int, bytes] = field(default_factory=dict)  # by offset
    _whole: bytes = b""  # from a web server that ignores ranges

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def is_pipe(self) -> bool:
        return self.url.startswith("<")

    @property
    def is_on_disk(self) -> bool:
        return self.storage.is_local

    @property
    def is_in_object_store(self) -> bool:
        """Whether the file is in an object store, where its URL means the same on every machine."""
        return bool(self.storage.fs.async_impl)

    def fetch(self, start: int, size: int) -> bytes:
        """Return a range of the file, and keep it for `open`."""
        end = min(start + size, self.info.size)
        have = self._held(start)
        if start + len(have) < end:
            self._fetched[start] = have = have + self.read_range(start + len(have), end)
        return have[: max(0, end - start)]

    def begins_like(self, record: SourceRecord) -> bool:
        return record.size > 0 and record.head == fingerprint(self.fetch(0, min(record.size, FINGERPRINT_BYTES)))

    def is_unchanged(self, record: SourceRecord, kind_option: str | None) -> bool:
        """Say whether reading the file again would find nothing new."""
        if (record.size, record.version) != (self.info.size, self.info.version) or record.status == "partial":
            return False
        if record.is_due_again or (record.status == "skipped" and self.named):
            return False
        return record.kind_option == kind_option or record.status in ("ok", "incomplete")

    def check_unchanged(self) -> None:
        """Raise if the file has changed since it was listed, since parts of two versions might parse as one message.

        A small remote file is not checked, since it was fetched in one request.
        """
        if (self.is_on_disk or self.info.size > HEAD_BYTES) and self.storage.file(self.info.path) != self.info:
            raise ChangedWhileReadError(self.url)

    def release(self) -> None:
        self._fetched.clear()
        self._whole = b""

    def _held(self, start: int) -> bytes:
        return max((data[start - at :] for at, data in self._fetched.items() if at <= start), key=len, default=b"")

    def read_range(self, start: int, end: int) -> bytes:
        if not self._whole:
            data = self.storage.read_as_stored(self.info, start, end)
            self.bytes_read += len(data)
            if len(data) <= end - start:
                return data
            self._whole = data
        return self._whole[start:end]

    def _blocks(self, start: int) -> Generator[bytes, None, None]:
        if held := self._held(start):
            yield held
        size, start = self.info.size, start + len(held)
        starts = range(start, size, BLOCK_BYTES)
        ahead = min(_BLOCKS_AHEAD, self.storage.threads, len(starts))
        yield from look_ahead(lambda at: self.read_range(at, min(at + BLOCK_BYTES, size)), starts, ahead)

    @property
    def codec(self) -> Codec | None:
        return find_codec(lambda size: self.fetch(0, size))

    def head(self) -> bytes:
        """Return the first bytes, decompressed."""
        data = self.fetch(0, HEAD_BYTES)
        if self.codec is None:
            return data
        with self.open() as cursor:
            return cursor.read_what_there_is(HEAD_BYTES)

    @contextmanager
    def open(self, start: int = 0, is_checked: bool = False) -> Iterator[Cursor]:
        """Read from `start`, which must be 0 for a compressed file, up to the size that was listed.

        `is_checked` promises that the reader verifies checksums, and holds only one record at a time.
        """
        codec = self.codec
        raw = _LocalRaw(self, start) if self.is_on_disk else _BlockRaw(self._blocks(start))
        with closing(raw):
            if codec is None:
                yield Cursor(io.BufferedReader(raw, HEAD_BYTES), start)
            else:
                stream = io.BufferedReader(Decompressed(codec, raw, is_checked), HEAD_BYTES)
                yield Cursor(stream, 0, limits.most_record_bytes(self.info.size))


class _LocalRaw(Raw):
    def __init__(self, file: SourceFile, start: int) -> None:
        self._file, self._left = file, file.info.size - start
        self._handle = file.storage.call(file.info.path, io.FileIO)
        self._handle.seek(start)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: self._left - self.consumed]
        count = self._file.storage.call(self._file.info.path, lambda _: self._handle.readinto(view))
        self.consumed += count
        self._file.bytes_read += count
        return count

    def close(self) -> None:
        if hasattr(self, "_handle"):
            self._handle.close()


class _BlockRaw(Raw):
    def __init__(self, blocks: Generator[bytes, None, None]) -> None:
        self._blocks, self._block = blocks, memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        self._block = self._block or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._block))
        buffer[:count], self._block = self._block[:count], self._block[count:]
        self.consumed += count
        return count

    def close(self) -> None:
        self._blocks.close()
