"""Expand the user's sources into files, and name the run of each."""

import posixpath
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fsspec.utils import glob_translate

from exporter.errors import SteplakeError, UsageError
from exporter.sources.file import SourceFile
from exporter.storage import FileInfo, Location, Options, Storage

STANDARD_INPUT = "<stdin>"
_LAKE_MARKER = "/_lake.json"
_PROFILE_FOLDER = re.compile(r"/plugins/profile(/[^/]+)?$")


@dataclass
class Folder:
    """The files that one folder gives to one run."""

    run: str
    url: str
    files: list[SourceFile] = field(default_factory=list)


def discover(source: Location, run: str | None, options: Options | None) -> list[Folder]:
    storage = Storage(source, options)
    root, found, named = _list(storage)
    root = _PROFILE_FOLDER.sub("", root)
    top = run or storage.url(root).rpartition("/")[2] or "run"
    folders = {root: Folder(top, storage.url(root))}
    for info in sorted(_outside_lakes(found, storage), key=lambda info: _natural_order(info.path)):
        path = _PROFILE_FOLDER.sub("", posixpath.dirname(info.path))
        if path not in folders:
            below = storage.url(path)[len(storage.url(root)) :].strip("/")
            name = (f"{run}/{below}" if run else below) if below else top
            folders[path] = Folder(name, storage.url(path))
        folders[path].files.append(SourceFile(storage, info, storage.url(info.path), named))
    return list(folders.values())


def spool_standard_input(run: str | None, scratch: Path) -> Folder:
    """Copy standard input to a file, so that it can be read again after a lost commit."""
    if not run:
        raise UsageError("standard input has no folder to name its run; give --run NAME")
    storage = Storage(scratch / "stdin")

    def copy() -> None:
        with open(storage.path, "wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)

    storage.call(storage.path, copy)
    (info,) = storage.files_under(str(scratch))
    return Folder(run, STANDARD_INPUT, [SourceFile(storage, info, STANDARD_INPUT, named=True)])


def _list(storage: Storage) -> tuple[str, list[FileInfo], bool]:
    """Return the folder that runs are named from, the files, and whether the user named the file."""
    path = storage.path
    if info := storage.file(path):
        return posixpath.dirname(path), [info], True
    if (found := storage.files_under(path)) or storage.call(path, lambda: storage.fs.isdir(path)):
        return path, found, False
    if wildcard := re.search(r"[*?[]", path):
        root = posixpath.dirname(path[: wildcard.start()])
        if re.search(r"[^/]\*\*|\*\*[^/]", path):
            raise UsageError(f"{storage.label}: ** must be a whole part of the path, as in logs/**/*.pb")
        patterns = [re.compile(glob_translate(p)) for p in (path, f"{path}/**")]
        if found := [f for f in storage.files_under(root) if any(p.match(f.path) for p in patterns)]:
            return root, found, False
        raise SteplakeError("no file matches this pattern")
    raise SteplakeError("no such file or folder" if storage.is_local else "no such file, folder or bucket")


def _outside_lakes(found: list[FileInfo], storage: Storage) -> Iterator[FileInfo]:
    lakes = tuple(f.path.removesuffix(_LAKE_MARKER) + "/" for f in found if f.path.endswith(_LAKE_MARKER))
    if storage.path + "/" in lakes:
        raise UsageError(f"{storage.label} is a lake, not a source; the lake goes last")
    return (info for info in found if not info.path.startswith(lakes))


def _natural_order(path: str) -> list[tuple[int, str]]:
    """Sort step_2 before step_10."""
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(re.split(r"([0-9]+)", path))]
