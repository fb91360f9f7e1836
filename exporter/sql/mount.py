"""How DuckDB reaches a snapshot's files."""

import os
import re
import secrets
from typing import Any, Protocol

import duckdb
from fsspec import AbstractFileSystem

from exporter.base.errors import StorageError
from exporter.lake.records import StoredFile
from exporter.sql.remote import GONE, SnapshotFileSystem
from exporter.sql.script import literal, literals
from exporter.storage.filesystem import Storage


class Mount(Protocol):
    def sql_for(self, paths: list[str]) -> str:
        """Return the argument for read_parquet."""

    def take_failure(self) -> StorageError | None:
        """Return what the store said, since DuckDB passes on only a traceback."""


def mount(db: duckdb.DuckDBPyConnection, storage: Storage, files: list[StoredFile], for_user: bool) -> Mount:
    is_native = storage.is_local and "\\" not in storage.root
    if is_native and not for_user:
        return _Disk(storage)
    found = _WatchedDisk(storage) if is_native else SnapshotFileSystem(storage, {f.path: f.size for f in files})
    db.register_filesystem(found)
    return found


class _Disk:
    def __init__(self, storage: Storage) -> None:
        self._root = re.sub(r"[\[*?]", r"[\g<0>]", storage.root.rstrip("/") + "/")  # or it is taken for a glob

    def sql_for(self, paths: list[str]) -> str:
        return literals(self._root + path for path in paths)

    def take_failure(self) -> None:
        return None


class _WatchedDisk(AbstractFileSystem):  # type: ignore[misc]
    """Expands a pattern into local paths, which DuckDB then reads by itself.

    No code of ours stands between a user's connection and its errors. But DuckDB quotes a pattern that
    matches nothing, so the pattern holds the explanation.
    """

    cachable = False

    def __init__(self, storage: Storage) -> None:
        super().__init__()
        self.protocol = f"steplake{secrets.token_hex(4)}"
        self._storage = storage
        self._groups: list[list[str]] = []

    def sql_for(self, paths: list[str]) -> str:
        self._groups.append([self._storage.full_path(path) for path in paths])
        return literal(f"{self.protocol}://{len(self._groups) - 1}/* ({GONE})")

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        paths = self._groups[int(path.partition("://")[2].partition("/")[0])]
        return paths if all(map(os.path.exists, paths)) else []

    def unstrip_protocol(self, name: str) -> str:
        return name

    def take_failure(self) -> None:
        return None
