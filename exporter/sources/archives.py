"""Read the files inside a zip or tar archive. Nothing is written under a name that the archive chooses."""

import io
import re
import stat
import threading
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, cast

from exporter.base import limits
from exporter.base.errors import DamagedInputError, IncompleteInputError
from exporter.base.spool import Spool
from exporter.base.text import shorten
from exporter.sources.cursor import BLOCK_BYTES, Raw
from exporter.sources.file import HEAD_BYTES, ChangedWhileReadError, SourceFile
from exporter.sources.names import ARCHIVE_ENDING, no_input_by_name
from exporter.storage.filesystem import FileInfo

Sizes = dict[str, int]  # by the path inside the archive
_Entry = tuple[str, int, Callable[[], IO[bytes]]]  # path, size, and an opener that works only until the next entry


def is_archive(name: str) -> bool:
    return ARCHIVE_ENDING.search(name) is not None


class Archive:
    """An archive whose candidate files are unpacked in one pass on the first read, and kept until all are released."""

    def __init__(self, file: SourceFile) -> None:
        self.file, self._is_zip = file, file.name.lower().endswith(".zip")
        self.root_url = f"{file.url}::{'zip' if self._is_zip else 'tar'}://"
        self._lock = threading.Lock()
        self._spool: Spool | None = None
        self._places: dict[str, tuple[int, int] | DamagedInputError] = {}  # by path: offset in the spool, and size
        self._unreleased: set[str] = set()

    def sizes(self) -> Sizes:
        """List the files that may be inputs, going by their names."""
        return {path: size for path, size, _ in self._candidates()}

    def members(self, sizes: Sizes | None = None) -> "list[ArchiveMember]":
        """Return the candidate files. `sizes`, an earlier listing of the same version, saves reading the archive."""
        file, sizes = self.file, self.sizes() if sizes is None else sizes
        version = f"{file.info.size} {file.info.version}"
        return [
            ArchiveMember(file.storage, FileInfo(path, size, version), self.root_url + path, named=False, archive=self)
            for path, size in sizes.items()
        ]

    def read(self, member: FileInfo, start: int, end: int) -> bytes:
        with self._lock:
            spool = self._spool = self._spool or self._unpack()
            place = self._places.get(member.path)
        if isinstance(place, DamagedInputError):
            raise place
        if place is None or place[1] != member.size:
            raise ChangedWhileReadError(self.file.url)
        return spool.read(place[0] + start, place[0] + end)

    def release(self, path: str) -> None:
        with self._lock:
            self._unreleased.discard(path)
            if not self._unreleased:
                self._spool = None

    def _unpack(self) -> Spool:
        spool, self._places = Spool(), {}
        try:
            for path, _, open_entry in self._candidates():
                start = spool.size
                try:
                    with open_entry() as content:
                        while block := content.read(BLOCK_BYTES):
                            spool.append(block)
                    self._places[path] = start, spool.size - start
                except _faults() as error:
                    self._places[path] = DamagedInputError(f"it cannot be unpacked: {shorten(error)}")
        finally:
            self.file.check_unchanged()
        self._unreleased = set(self._places)
        return spool

    def _candidates(self) -> Iterator[_Entry]:
        total, most = 0, limits.most_decompressed_bytes(self.file.info.size)
        try:
            for count, (path, size, open_entry) in enumerate(self._zip() if self._is_zip else self._tar(), 1):
                if count > limits.ARCHIVE_FILES:
                    raise DamagedInputError(f"it holds over {limits.ARCHIVE_FILES:,} files; unpack those you need")
                # Windows writes backslashes, and `tar -C logs .` a leading dot.
                parts = re.split(r"[/\\]", path.encode(errors="backslashreplace").decode())
                path = "/".join(part for part in parts if part not in ("", ".", ".."))
                if path and not no_input_by_name(parts[-1]):
                    if (total := total + size) > most:
                        raise DamagedInputError(limits.EXPANDS_TOO_MUCH)
                    yield path, size, open_entry
        except _faults() as error:
            raise DamagedInputError(f"the archive is cut short or damaged: {shorten(error)}") from None
        finally:
            self.file.release()

    def _zip(self) -> Iterator[_Entry]:
        import zipfile

        def open_entry() -> IO[bytes]:
            if info.flag_bits & 1:
                raise NotImplementedError("it is encrypted")
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others expand without limit
                raise NotImplementedError("only zip's usual compression, deflate, is read")
            return archive.open(info)

        with zipfile.ZipFile(io.BufferedReader(_Seekable(self.file), BLOCK_BYTES // 8)) as archive:
            for info in archive.infolist():
                if not info.is_dir() and not stat.S_ISLNK(info.external_attr >> 16):
                    yield info.filename, info.file_size, open_entry

    def _tar(self) -> Iterator[_Entry]:
        import tarfile

        def open_entry() -> IO[bytes]:
            return cast(IO[bytes], archive.extractfile(info))

        with self.file.open() as cursor, tarfile.open(None, "r|", cast(Any, cursor), HEAD_BYTES) as archive:
            for info in archive:
                if info.isfile():
                    yield info.name, info.size, open_entry
            # tarfile treats a bad header as the end, and stops before a compressor's checksum, so read the rest.
            rest = iter(lambda: cast(Any, archive.fileobj).read(BLOCK_BYTES), b"")
            if {not block.strip(b"\0") for block in rest} != {True}:
                raise tarfile.ReadError(f"there is neither a file nor the end at byte {archive.offset:,}")


def _faults() -> tuple[type[Exception], ...]:
    from tarfile import TarError
    from zipfile import BadZipFile

    return TarError, BadZipFile, zlib.error, IncompleteInputError, EOFError, RuntimeError, ValueError


@dataclass
class ArchiveMember(SourceFile):
    archive: Archive = field(kw_only=True)

    @property
    def is_on_disk(self) -> bool:
        return False

    @property
    def is_in_object_store(self) -> bool:
        return False

    def read_range(self, start: int, end: int) -> bytes:
        self.bytes_read += end - start
        return self.archive.read(self.info, start, end)

    def check_unchanged(self) -> None:
        """Do nothing, since the archive was checked when it was unpacked."""

    def release(self) -> None:
        super().release()
        self.archive.release(self.info.path)


class _Seekable(Raw):
    def __init__(self, file: SourceFile) -> None:
        self._file, self._position = file, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._file.info.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._file.info.size)
        data = self._file.read_range(self._position, end) if self._position < end else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
