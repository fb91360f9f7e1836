"""Give DuckDB access to a snapshot's files.

Files are verified against the log's checksums, since DuckDB has none for footers and page headers.
"""

import os
import re
import secrets
from contextlib import suppress
from typing import Any, Protocol

import duckdb
from fsspec import AbstractFileSystem

from exporter.base.errors import MissingFileError, SteplakeError
from exporter.lake.checksums import read_checked
from exporter.lake.records import DataFile
from exporter.sql.remote import GONE, SnapshotFileSystem
from exporter.sql.script import literal, literals
from exporter.storage.filesystem import Storage


class Mount(Protocol):
    def sql_for(self, paths: list[str]) -> str:
        """Return the argument for read_parquet."""

    def begin_queries(self) -> None:
        """Signal that the tables are defined. A user's connection defines them all, but may read only a few."""

    def take_failure(self) -> SteplakeError | None:
        """Return and clear the last storage error, since DuckDB passes on only a traceback."""


def mount(db: duckdb.DuckDBPyConnection, storage: Storage, files: list[DataFile], for_user: bool) -> Mount:
    is_native = storage.is_local and "\\" not in storage.root
    by_path = {file.path: file for file in files}
    if is_native and not for_user:
        return _Disk(storage, by_path)
    found = _WatchedDisk(storage, by_path) if is_native else SnapshotFileSystem(storage, by_path)
    db.register_filesystem(found)
    return found


def _check_once(storage: Storage, unchecked: dict[str, DataFile], paths: list[str]) -> None:
    """Verify each file's checksum once, before DuckDB reads it directly. DuckDB itself reports missing files."""
    for path in paths:
        if file := unchecked.get(path):
            with suppress(MissingFileError):
                read_checked(storage, file)
                unchecked.pop(path, None)


class _Disk:
    def __init__(self, storage: Storage, files: dict[str, DataFile]) -> None:
        self._storage, self._unchecked = storage, files
        self._root = re.sub(r"[\[*?]", r"[\g<0>]", storage.root.rstrip("/") + "/")  # escape glob characters

    def sql_for(self, paths: list[str]) -> str:
        _check_once(self._storage, self._unchecked, paths)
        return literals(self._root + path for path in paths)

    def begin_queries(self) -> None:
        pass

    def take_failure(self) -> None:
        return None


class _WatchedDisk(AbstractFileSystem):  # type: ignore[misc]
    """A filesystem that only expands a pattern into local paths, which DuckDB then reads directly.

    steplake cannot catch errors on a user's connection. But DuckDB's error quotes a pattern that matches nothing, so
    the pattern contains the explanation.
    """

    cachable = False

    def __init__(self, storage: Storage, files: dict[str, DataFile]) -> None:
        super().__init__()
        self.protocol = f"steplake{secrets.token_hex(4)}"
        self._storage, self._files = storage, files
        self._unchecked: dict[str, DataFile] = {}
        self._groups: list[list[str]] = []

    def sql_for(self, paths: list[str]) -> str:
        self._groups.append(paths)
        return literal(f"{self.protocol}://{len(self._groups) - 1}/* ({GONE})")

    def begin_queries(self) -> None:
        self._unchecked = dict(self._files)

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        paths = self._groups[int(path.partition("://")[2].partition("/")[0])]
        _check_once(self._storage, self._unchecked, paths)
        full_paths = [self._storage.full_path(path) for path in paths]
        return full_paths if all(map(os.path.exists, full_paths)) else []

    def unstrip_protocol(self, name: str) -> str:
        return name

    def take_failure(self) -> None:
        return None
