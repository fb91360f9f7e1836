"""An fsspec filesystem whose errors are one line and whose credentials stay out of every text."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from exporter import threads
from exporter.errors import MissingFileError, SteplakeError, StorageError

Result = TypeVar("Result")
Location = str | os.PathLike[str]
Options = Mapping[str, Any]

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_ONE_CONNECTION = {"ftp", "sftp", "ssh", "smb", "tar", "zip"}  # not safe to share between threads
_VERSION_KEYS = ("generation", "ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")
_SECRET_NAME = re.compile(r"key|secret|token|pass|credential|auth|connection_string|sas", re.IGNORECASE)
_RETRY_DELAYS = (0.2, 1.0, 4.0)


@dataclass(frozen=True)
class FileInfo:
    path: str
    size: int
    version: str  # changes when the content does


def redact(text: str) -> str:
    """Remove user names, passwords and signed query strings from the URLs in a text."""
    text = re.sub(r"(?<=://)(?:[^/\s]*|[^/:\s]+:(?!\d*/|:)[^@\s]*)@", "", text)  # a secret may hold slashes
    return re.sub(r"(https?://[^\s?]*)\?\S*|(://[^\s?]*)\?\w+=\S*", r"\1\2", text)


def _secrets(options: Options) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and len(value) >= 4 and _SECRET_NAME.search(name):
            yield value


class Storage:
    """The filesystem of one location, and the path in it."""

    def __init__(self, location: Location, options: Options | None = None) -> None:
        url, options = os.fspath(location), dict(options or {})
        self._secrets = [*_secrets(options), *re.findall(r"://[^/:\s]*:([^@\s]{4,})@", url)]
        self.label = redact(url)
        try:
            self.fs, self.path = fsspec.core.url_to_fs(url, **options)
        except ImportError as error:
            extra = next((_EXTRAS[p] for p in re.findall(r"(\w+)://", url) if p in _EXTRAS), None)
            hint = f"steplake's `{extra}` extra is not installed: pip install '.[{extra}]'" if extra else error
            raise StorageError(f"{self.label}: {hint}") from None
        except Exception as error:
            raise StorageError(f"{self.label}: {self._describe(error)}") from None
        while self.fs.protocol == "dir":
            # dir::URL names its root twice; dir://sub::URL names a path below it.
            is_root = self.path.strip("/") == self.fs.path.strip("/")
            self.fs, self.path = self.fs.fs, self.fs.path if is_root else self.fs._join(self.path)
        self.path = self.path.rstrip("/") or self.path
        self.is_local = type(self.fs) is LocalFileSystem
        self._arguments = self.path if self.is_local else url, options  # a worker has another working folder
        # zip://train::a.zip and zip://train::b.zip are different places.
        inner, *outer = url.split("::")
        is_archive = "://" in inner and not inner.startswith("dir:")
        self._container = "".join(f"{redact(part)}::" for part in reversed(outer)) if is_archive else ""
        protocols = [self.fs.protocol] if isinstance(self.fs.protocol, str) else self.fs.protocol
        one_connection = not _ONE_CONNECTION.isdisjoint(protocols)
        self.threads = 1 if self.is_local or one_connection else threads.IO_THREADS
        self._lock: AbstractContextManager[Any] = threading.RLock() if one_connection else nullcontext()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def url(self, path: str) -> str:
        """Return the path as it is shown and stored."""
        url = path if self.is_local else self._container + redact(self.fs.unstrip_protocol(path))
        return url.encode(errors="backslashreplace").decode()

    def call(self, path: str, action: Callable[[], Result]) -> Result:
        """Run a filesystem call. s3fs and gcsfs retry by themselves; this covers the others."""
        delays = iter(_RETRY_DELAYS)
        while True:
            try:
                with self._lock:
                    return action()
            except (SteplakeError, MemoryError):
                raise
            except Exception as error:  # every backend has exception types of its own
                if isinstance(error, ConnectionError | TimeoutError) and (delay := next(delays, None)):
                    time.sleep(delay)
                    continue
                kind = MissingFileError if isinstance(error, FileNotFoundError) else StorageError
                raise kind(f"{self.url(path)}: {self._describe(error)}") from None

    def _describe(self, error: Exception) -> str:
        text = str(getattr(error, "strerror", None) or error) or type(error).__name__
        if isinstance(error, FileNotFoundError) and "bucket" not in text.lower():
            text = "no such file, folder or bucket"
        if isinstance(error, PermissionError) and "permission" not in text.lower():
            text = f"permission denied ({text})"
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(redact(text).split())

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(self.call(path, lambda: self.fs.cat_file(path, start=start, end=end)))

    def file(self, path: str) -> FileInfo | None:
        """Return fresh facts about a file, or None if the path is a folder or missing."""
        try:
            self.fs.invalidate_cache()
            info = self.call(path, lambda: self.fs.info(path))
        except MissingFileError:
            return None
        return _file_info(path, info) if info["type"] == "file" else None

    def files_under(self, path: str) -> list[FileInfo]:
        """List a folder and those below it, afresh. A missing folder is empty."""
        try:
            if self.is_local:
                return self.call(path, lambda: list(_walk(path, frozenset())))
            self.fs.invalidate_cache()
            found = self.call(path, lambda: self.fs.find(path, detail=True))
        except MissingFileError:
            return []
        return [_file_info(name, info) for name, info in found.items() if info["type"] == "file" and name[-1] != "/"]


def _file_info(path: str, info: Mapping[str, Any]) -> FileInfo:
    if info["size"] is None:
        raise StorageError(f"{redact(path)}: the server does not give its size; download it first")
    version = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), "")
    return FileInfo(path, int(info["size"]), str(version.timestamp() if isinstance(version, datetime) else version))


def _walk(folder: str, above: frozenset[str]) -> Iterator[FileInfo]:
    """Walk like TensorBoard, through links. fsspec's walk hides errors and skips linked folders."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        try:
            if entry.is_dir():
                yield from _walk(entry.path, above | {real})
            elif entry.is_file():
                yield FileInfo(entry.path, entry.stat().st_size, str(entry.stat().st_mtime))
        except FileNotFoundError:
            continue  # deleted since it was listed
        except OSError:
            yield FileInfo(entry.path, 1, "unreadable")  # reading it will say why, and the rest goes on
