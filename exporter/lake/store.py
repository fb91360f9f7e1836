"""The few file operations that a lake needs, on paths relative to its root."""

import os
import posixpath
import re
import secrets
from contextlib import suppress

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from exporter.errors import MissingFileError, StorageError
from exporter.lake.layout import SHARED_OWNER, STAGING
from exporter.storage import Storage
from exporter.threads import map_all

_UNSUPPORTED = re.compile(r"not ?(implemented|supported|permitted)|unexpected keyword", re.IGNORECASE)


class Store:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._is_exclusive: bool | None = None
        self._on_disk = isinstance(storage.fs, LocalFileSystem)

    def full_path(self, path: str) -> str:
        return posixpath.join(self.storage.path, path)

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        return self.storage.read(self.full_path(path), start, end)

    def exists(self, path: str) -> bool:
        return self.storage.file(self.full_path(path)) is not None

    def sizes_under(self, folder: str) -> dict[str, int]:
        root = self.full_path("").lstrip("/")
        found = self.storage.files_under(self.full_path(folder).rstrip("/"))
        return {info.path.lstrip("/").removeprefix(root): info.size for info in found}

    def put(self, path: str, data: bytes, staged_as: str = SHARED_OWNER) -> None:
        """Publish a file whole. On disk it waits under `staged_as`, by which a sweep knows its owner."""
        self._write(path, data, staged_as, exclusive=False)

    def create(self, path: str, data: bytes, staged_as: str = SHARED_OWNER) -> None:
        """Publish a file unless it exists. Backends report a lost race in different ways, so on any
        StorageError the caller must look at what is there."""
        if not self.has_exclusive_create and self.exists(path):
            raise StorageError(f"{path} exists")
        self._write(path, data, staged_as, self.has_exclusive_create)

    @property
    def has_exclusive_create(self) -> bool:
        if self._is_exclusive is None:
            self._is_exclusive = self._probe()
        return self._is_exclusive

    def _probe(self) -> bool:
        """Create one file twice. A passing error must never be taken for "no", or commits would overwrite."""
        fs, probe = self.storage.fs, f"{STAGING}/probe"
        if not self._on_disk and not fs.async_impl and type(fs).pipe_file is AbstractFileSystem.pipe_file:
            return False  # fsspec's default only looks before it writes
        try:
            for _ in range(2):
                self._write(probe, b"", SHARED_OWNER, exclusive=True)
        except StorageError as error:
            if _UNSUPPORTED.search(str(error).removeprefix(self.storage.url(self.full_path(probe)))):
                return False
            if self.exists(probe):
                return True
            raise
        return False

    def delete(self, paths: list[str]) -> None:
        map_all(self._delete, paths, self.storage.threads)

    def _delete(self, path: str) -> None:
        full = self.full_path(path)
        with suppress(MissingFileError):
            self.storage.call(full, lambda: self.storage.fs.rm_file(full))
        if self._on_disk:
            with suppress(OSError):
                while "/" in (path := posixpath.dirname(path)) and not path.startswith("_"):
                    os.rmdir(self.full_path(path))

    def _write(self, path: str, data: bytes, staged_as: str, exclusive: bool) -> None:
        full, fs = self.full_path(path), self.storage.fs

        def upload() -> None:
            if not fs.async_impl:  # object stores have no folders, and would make a bucket instead
                fs.makedirs(posixpath.dirname(full), exist_ok=True)
            fs.pipe_file(full, data, **({"mode": "create"} if exclusive else {}))

        staged = self.full_path(f"{STAGING}/{staged_as}.{secrets.token_hex(6)}.tmp")
        self.storage.call(full, lambda: _publish(staged, full, data, exclusive) if self._on_disk else upload())


def _publish(staged: str, path: str, data: bytes, exclusive: bool) -> None:
    """Write outside the table folders, sync, then move in, so that no reader sees half a file."""
    try:
        for attempts_left in (2, 1, 0):
            os.makedirs(os.path.dirname(staged), exist_ok=True)
            with open(staged, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                (os.link if exclusive else os.replace)(staged, path)
                break
            except FileNotFoundError:  # another job has just swept the staged file, or the empty folder
                if not attempts_left:
                    raise
        if exclusive and os.name == "posix":
            folder = os.open(os.path.dirname(path), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(staged)
