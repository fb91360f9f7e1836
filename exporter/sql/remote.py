"""A read-only view of a lake's committed files, through which DuckDB reads any fsspec filesystem."""

import secrets
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from exporter.base.errors import MissingFileError, SteplakeError
from exporter.lake import checksums
from exporter.lake.records import DataFile
from exporter.sql.script import literals
from exporter.storage.filesystem import Storage

GONE = "the lake was compacted or changed since connect(); connect again"

_TAIL_BYTES = checksums.BLOCK_BYTES
_MOST_TAILS = 8192
_NEVER_MODIFIED = datetime(2000, 1, 1, tzinfo=UTC)  # a committed file never changes


class SnapshotFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """A snapshot's files. Sizes and checksums come from the log, so opening a file needs no request."""

    cachable = False

    def __init__(self, storage: Storage, files: dict[str, DataFile]) -> None:
        super().__init__()
        self.protocol = f"steplake{secrets.token_hex(4)}"
        self._storage, self._files = storage, files
        self._sizes = {path: file.size for path, file in files.items()}
        self._blocks = {path: file.blocks for path, file in files.items()}
        self._tails: dict[str, Future[bytes]] = {}
        self._failure: SteplakeError | None = None
        self._lock = threading.Lock()

    def sql_for(self, paths: list[str]) -> str:
        return literals(f"{self.protocol}://{path}" for path in paths)

    def begin_queries(self) -> None:
        pass

    def take_failure(self) -> SteplakeError | None:
        failure, self._failure = self._failure, None
        return failure

    def _relative(self, url: str) -> str:
        return url.rpartition("://")[2]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if self._relative(path) not in self._sizes:
            raise FileNotFoundError(path)
        return {"name": path, "type": "file", "size": self._sizes[self._relative(path)]}

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        return [self._relative(path)]

    def modified(self, path: str) -> datetime:
        return _NEVER_MODIFIED

    def open(self, path: str, mode: str = "rb", *_: Any, **__: Any) -> "_File":
        if mode != "rb":
            raise PermissionError("a lake is read-only through SQL")
        return _File(self, self._relative(path), self.info(path)["size"])

    def read_range(self, path: str, start: int, end: int) -> bytes:
        tail_start = max(0, self._sizes[path] - _TAIL_BYTES)
        if start >= tail_start and (tail := self._tail(path)):
            return tail.result()[start - tail_start : end - tail_start]
        try:
            return self._fetch(path, start, end)
        except SteplakeError as error:
            self._failure = error
            if isinstance(error, MissingFileError):
                raise MissingFileError(error.url, GONE) from None
            raise

    def _fetch(self, path: str, start: int, end: int) -> bytes:
        file = self._files[path]
        if not (blocks := self._blocks[path]):  # the log has only the whole file's checksum
            data = checksums.read_checked(self._storage, file)
            self._blocks[path] = checksums.of_blocks(data)
            return data[start:end]
        first, last = checksums.whole_blocks(file.size, start, end)
        data = self._storage.read(path, first, last)
        checksums.check_blocks(file, blocks, data, first, last)
        return data[start - first : end - first]

    def _tail(self, path: str) -> Future[bytes] | None:
        """Return a file's footer fetch. DuckDB reads footers one by one, so a table's second prefetches the rest."""
        with self._lock:
            if path not in self._tails and len(self._tails) < _MOST_TAILS:
                table = path.partition("run_key=")[0]
                is_scanning = any(known.startswith(table) for known in self._tails)
                others = [p for p in self._sizes if p.startswith(table) and p not in self._tails] if is_scanning else []
                pool = ThreadPoolExecutor(self._storage.threads)
                for wanted in dict.fromkeys([path, *others[: _MOST_TAILS - len(self._tails)]]):
                    size = self._sizes[wanted]
                    self._tails[wanted] = pool.submit(self._fetch, wanted, max(0, size - _TAIL_BYTES), size)
                pool.shutdown(wait=False)
            tail = self._tails.get(path)
        return tail if tail and tail.exception() is None else None


class _File:
    """An open file with a position per thread, since DuckDB 2.0.1 seeks and reads one file from several threads."""

    def __init__(self, fs: SnapshotFileSystem, path: str, size: int) -> None:
        self._fs, self._path, self.size = fs, path, size
        self._local = threading.local()

    def tell(self) -> int:
        return getattr(self._local, "position", 0)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._local.position = offset + (0, self.tell(), self.size)[whence]
        return self.tell()

    def read(self, length: int = -1) -> bytes:
        start = self.tell()
        end = self.size if length < 0 else min(self.size, start + length)
        self._local.position = max(start, end)
        return self._fs.read_range(self._path, start, end) if start < end else b""

    def close(self) -> None:
        pass
