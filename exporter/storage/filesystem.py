"""Access files under one root on an fsspec filesystem. Errors are one line, and hold no credentials."""

import errno
import os
import posixpath
import re
import secrets
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from exporter.base import threads
from exporter.base.errors import MissingExtraError, MissingFileError, SteplakeError, StorageError
from exporter.storage import deadline, disk, faults, listing, urls
from exporter.storage.credentials import redact, secrets_in

Result = TypeVar("Result")
Location = str | os.PathLike[str]
Options = Mapping[str, Any]

STAGING = "_staging"  # below the root: local files are written here, and then moved into place
PROBE = f"{STAGING}/probe"
NO_EXCLUSIVE_CREATE = f"{PROBE}-failed"  # left by the first job that finds no exclusive create

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
# These have one connection or one open file. A listing of `memory` fails if another thread writes meanwhile.
_NOT_THREAD_SAFE = {"ftp", "sftp", "ssh", "smb", "tar", "zip", "memory"}
_VERSION_KEYS = ("generation", "ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")
_RETRY_DELAYS = (0.2, 1.0, 4.0)
_LISTING_PATIENCE = 10  # a listing is many requests
_UNSUPPORTED = {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


@dataclass(frozen=True)
class FileInfo:
    path: str
    size: int
    version: str  # changes when the content does
    is_encoded: bool = False  # stored on GCS with a Content-Encoding


class Storage:
    """The files under `root`. Paths are relative to it, and "" is the root itself."""

    def __init__(self, location: Location, options: Options | None = None) -> None:
        url, options = os.fspath(location), dict(options or {})
        self._secrets = secrets_in(url, options)
        self.label = redact(url)
        self.deadline = deadline.Deadline(deadline.seconds_allowed(options.get(deadline.OPTION)))
        for_fsspec = {name: value for name, value in options.items() if name != deadline.OPTION}
        connect = partial(urls.open_filesystem, url, for_fsspec)
        try:
            self.fs, root = self.deadline.run(connect, self.label) if "://" in url else connect()
        except SteplakeError:
            raise
        except Exception as error:
            extra = next((_EXTRAS[p] for p in re.findall(r"(\w+)://", url) if p in _EXTRAS), None)
            if extra and isinstance(error, ImportError):
                raise MissingExtraError(self.label, extra) from None
            raise StorageError(self.label, faults.describe(error, self._secrets)) from None
        self.root: str = root.rstrip("/") or root
        self.is_local = type(self.fs) is LocalFileSystem
        self._on_disk = isinstance(self.fs, LocalFileSystem)
        self._arguments = self.root if self.is_local else url, options  # a worker has another working folder
        # zip://train::a.zip and zip://train::b.zip are different places.
        inner, *outer = urls.chain(url)
        is_archive = "://" in inner and not inner.startswith("dir:")
        self._container = "".join(f"{redact(part)}::" for part in reversed(outer)) if is_archive else ""
        protocols = [self.fs.protocol] if isinstance(self.fs.protocol, str) else self.fs.protocol
        self.is_http = "http" in protocols
        self._is_bucket = not _EXTRAS.keys().isdisjoint(protocols)
        # In other URLs, a question mark is part of a file's name.
        self._has_query = self.is_http or ("?" in inner and not self._is_bucket)
        wrapped = [part.partition("://")[0] for part in outer if "://" in part]  # as in simplecache::sftp://host
        is_thread_safe = _NOT_THREAD_SAFE.isdisjoint([*protocols, *wrapped])
        self.threads = threads.IO_THREADS if is_thread_safe and not self.is_local else 1
        self._lock: AbstractContextManager[Any] = nullcontext() if is_thread_safe else threading.RLock()
        self._is_exclusive: bool | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments, {"root": self.root}

    def reconnected(self) -> "Storage":
        location, options = self._arguments
        return self if self._on_disk else Storage(location, options | {"skip_instance_cache": True})

    def at(self, root: str) -> "Storage":
        """Return the same filesystem with another root, given as a full path."""
        other = object.__new__(Storage)
        vars(other).update(vars(self), root=root)
        return other

    def full_path(self, path: str) -> str:
        # Not posixpath.join: an object's key may have a second slash right after the root.
        return f"{self.root.removesuffix('/')}/{path}" if path and self.root else self.root or path

    def url(self, path: str = "") -> str:
        """Return a path's URL without credentials, as it is shown and stored."""
        full = self.full_path(path)
        url = full if self.is_local else self._container + redact(self.fs.unstrip_protocol(full), self._has_query)
        return url.encode(errors="backslashreplace").decode()

    def call(self, path: str, action: Callable[[str], Result], patience: int = 1) -> Result:
        """Run a filesystem call on the full path. Unless it is on disk, it may take `patience` times the deadline."""
        if self._on_disk:
            return self._retried(path, action)
        return self.deadline.run(partial(self._retried, path, action), self.url(path), patience)

    def _retried(self, path: str, action: Callable[[str], Result]) -> Result:
        delays = iter(_RETRY_DELAYS)
        while True:
            try:
                with self._lock:
                    return action(self.full_path(path))
            except (SteplakeError, MemoryError):
                raise
            except Exception as error:  # every backend has exception types of its own
                if faults.may_pass(error) and (delay := next(delays, None)):
                    time.sleep(delay)
                    continue
                raise faults.storage_error(self.url(path), error, self._secrets) from None

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(self.call(path, lambda full: self.fs.cat_file(full, start=start, end=end)))

    def read_as_stored(self, file: FileInfo, start: int, end: int) -> bytes:
        """Like `read`, but without decompressing.

        gcsfs would decompress an encoded object, which fails for a range and has no size limit.
        """
        if "?versionId=" in file.path and "s3" in self.fs.protocol:
            raise StorageError(self.url(file.path), "s3fs takes ?versionId= for a version, so rename this object")
        if not file.is_encoded:
            return self.read(file.path, start, end)
        options = self.fs.storage_options
        session = {**(options.get("session_kwargs") or {}), "auto_decompress": False}
        fs = type(self.fs)(**options | {"session_kwargs": session})
        return bytes(self.call(file.path, lambda full: fs.cat_file(full, start=start, end=end)))

    def file(self, path: str) -> FileInfo | None:
        """Return a file's uncached size and version, or None if the path is a folder or missing."""
        try:
            self.fs.invalidate_cache()
            info = self.call(path, self.fs.info)
        except MissingFileError:
            return None
        return self._file_info(path, info) if info["type"] == "file" else None

    def check_is_mounted(self) -> None:
        """Raise if the root is missing because its bucket is missing, or because a mount point above it is empty."""
        if self.is_local:
            nearest = next(folder for folder in (Path(self.root), *Path(self.root).parents) if os.path.exists(folder))
            if nearest != Path(self.root) and not self.at(str(nearest)).call("", os.listdir):
                raise StorageError(str(nearest), "it is empty, as a share is that is not mounted")
        elif self._is_bucket and not (bucket := self.at(self.root.partition("/")[0])).call("", self.fs.exists):
            raise StorageError(bucket.url(), "there is no such bucket at this endpoint")

    def files_under(self, folder: str = "") -> list[FileInfo]:
        """List the files in a folder and below it, without the cache. A missing folder is empty."""
        root = f"{self.root}/".lstrip("/")

        def relative(full: str) -> str:
            return full.lstrip("/").removeprefix(root)

        try:
            if self.is_local:
                return self.call(folder, lambda top: [FileInfo(relative(p), n, v) for p, n, v in disk.walk(top)])
            self.fs.invalidate_cache()
            if listing.has_own_find(self.fs):
                found = self.call(folder, partial(self.fs.find, detail=True), _LISTING_PATIENCE)
            else:
                ls = partial(self.fs.ls, detail=True)
                found = dict(listing.walk(lambda full: self.at(full).call("", ls), self.full_path(folder)))
        except MissingFileError:
            return []
        return [self._file_info(relative(p), i) for p, i in found.items() if i["type"] == "file" and p[-1] != "/"]

    def paths_under(self, folder: str, only_strict_in: Collection[str] | None = None) -> list[str]:
        """Like `files_under`, but a folder that cannot be listed is an error."""
        files = self.files_under(folder)
        for file in files:
            if file.version == disk.UNREADABLE and (
                only_strict_in is None or file.path.split("/")[0] in only_strict_in
            ):
                self.call(file.path, os.listdir)
        return [file.path for file in files]

    def _file_info(self, path: str, info: Mapping[str, Any]) -> FileInfo:
        if info["size"] is None:
            raise StorageError(self.url(path), "the server does not give its size; download it first")
        found = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), "")
        version = str(found.timestamp() if isinstance(found, datetime) else found)
        return FileInfo(path, int(info["size"]), version, is_encoded=bool(info.get("contentEncoding")))

    def put(self, path: str, data: bytes, staged_as: str) -> None:
        """Write a whole file. On disk it is first staged under a name that starts with `staged_as`."""
        self._write(path, data, staged_as, exclusive=False)

    def put_all(self, files: Mapping[str, bytes], staged_as: str) -> None:
        """Like `put`, for several files. On disk they are all open at once, and synced together."""
        if self.is_local:
            staged = [disk.Staged(self._staged(staged_as), self.full_path(path), data) for path, data in files.items()]
            self.call(next(iter(files)), lambda _: disk.publish_all(staged))
        else:
            threads.map_all(lambda path: self.put(path, files[path], staged_as), files, self.threads)

    def _staged(self, name: str) -> str:
        return self.full_path(f"{STAGING}/{name}.{secrets.token_hex(6)}.tmp")

    def create(self, path: str, data: bytes, staged_as: str) -> None:
        """Write a file unless it exists, on a store that has exclusive create.

        Backends report a lost race in different ways, so after any StorageError the caller must check what is there.
        """
        self._write(path, data, staged_as, exclusive=True)

    def _write(self, path: str, data: bytes, staged_as: str, exclusive: bool) -> None:
        def upload(full: str) -> None:
            if not self.fs.async_impl:  # object stores have no folders, and `makedirs` would create a bucket
                self.fs.makedirs(posixpath.dirname(full), exist_ok=True)
            self.fs.pipe_file(full, data, **({"mode": "create"} if exclusive else {}))

        staged = self._staged(staged_as)
        self.call(path, (lambda full: disk.publish(staged, full, data, exclusive)) if self._on_disk else upload)

    def has_exclusive_create(self, staged_as: str) -> bool:
        """Return whether jobs may use exclusive create here.

        Jobs may reach one folder in several ways, such as disk and SFTP. If one way lacks exclusive create, no job uses
        it.
        """
        if self._is_exclusive is not False and self.file(NO_EXCLUSIVE_CREATE):
            self._is_exclusive = False
        if self._is_exclusive is None:
            if not (is_exclusive := self._probe(staged_as)):
                self.put(NO_EXCLUSIVE_CREATE, b"", staged_as)
            self._is_exclusive = is_exclusive
        return self._is_exclusive

    def _probe(self, staged_as: str) -> bool:
        """Test for exclusive create by creating one file twice. Only a failed precondition proves it."""
        fs = self.fs
        if not self._on_disk and not fs.async_impl and type(fs).pipe_file is fsspec.AbstractFileSystem.pipe_file:
            return False  # fsspec's default checks and then writes, which is not atomic
        created = refused = 0
        while max(created, refused) < 2:
            try:
                self._write(PROBE, b"", staged_as, exclusive=True)
                created += 1
            except StorageError as error:
                if error.errno == errno.EEXIST:
                    return True
                if error.errno not in (*_UNSUPPORTED, errno.EINVAL):  # some stores call the condition invalid
                    raise
                refused += 1
        return False

    def delete(self, paths: list[str]) -> None:
        threads.map_all(self._delete, paths, self.threads)

    def _delete(self, path: str) -> None:
        with suppress(MissingFileError):
            self.call(path, self.fs.rm_file)
        if self._on_disk:
            with suppress(OSError):
                while "/" in (path := posixpath.dirname(path)) and not path.startswith("_"):
                    os.rmdir(self.full_path(path))
