"""Expand the user's sources into files, and name the run of each."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from fsspec.utils import glob_translate

from exporter.base.errors import MissingFileError, UsageError
from exporter.base.units import in_natural_order
from exporter.families.registry import FAMILIES
from exporter.lake.layout import VERSION_FILE
from exporter.sources.file import SourceFile
from exporter.storage import disk
from exporter.storage.filesystem import FileInfo, Location, Options, Storage

IsRun = Callable[[str], bool]

_SUBFOLDER = re.compile("|".join(family.subfolder for family in FAMILIES.values() if family.subfolder))
_RENDERED_BESIDE = re.compile("|".join(f.rendered_beside for f in FAMILIES.values() if f.rendered_beside))


@dataclass
class Folder:
    """The files that one folder gives to one run."""

    run: str
    url: str
    files: list[SourceFile] = field(default_factory=list)

    @property
    def real_url(self) -> str:
        """What the log remembers, so that a link which has moved counts as another folder."""
        return os.path.realpath(self.url) if os.path.isabs(self.url) else self.url


def run_folder(folder: str) -> str:
    return _SUBFOLDER.sub("", folder)


def discover(
    source: Location, run: str | None, options: Options | None, names_a_run: IsRun | None = None
) -> list[Folder]:
    """`names_a_run` tells the links that are a run's name already."""
    storage = Storage(source, options)
    if storage.is_local:
        storage = storage.at(_under_real_name(storage.root, names_a_run))
    storage, found, named = _list(storage)

    def url_of(path: str) -> str:
        return storage.at(run_folder(path)).url()

    root = url_of(posixpath.dirname(storage.root) if named else storage.root)
    top = run or root.rpartition("/")[2] or "run"
    folders = {root: Folder(top, root)}
    for info in sorted(_outside_lakes(found), key=lambda info: in_natural_order(info.path)):
        url = url_of(posixpath.dirname(storage.full_path(info.path)))
        if url not in folders:
            below = url[len(root) :].strip("/")
            folders[url] = Folder((f"{run}/{below}" if run else below) if below else top, url)
        folders[url].files.append(SourceFile(storage, info, storage.url(info.path), named))
    for folder in folders.values():
        originals = {posixpath.dirname(file.url) for file in folder.files if _RENDERED_BESIDE.search(file.name)}
        for file in folder.files if originals else ():
            file.is_beside_original = posixpath.dirname(file.url) in originals
    return list(folders.values())


def _list(storage: Storage) -> tuple[Storage, list[FileInfo], bool]:
    """Return the file or folder that was listed, its files, and whether the user named the one file."""
    path = storage.root
    if info := storage.file(""):
        return storage, [info], True
    if (found := storage.files_under()) or storage.call("", storage.fs.isdir):
        if any(file.path == VERSION_FILE for file in found):
            raise UsageError(f"{storage.label} is a lake, not a source; the lake goes last")
        return storage, found, False
    if wildcard := re.search(r"[*?[]", path):
        above = storage.at(posixpath.dirname(path[: wildcard.start()]))
        if re.search(r"[^/]\*\*|\*\*[^/]", path):
            raise UsageError(f"{storage.label}: ** must be a whole part of the path, as in logs/**/*.pb")
        patterns = [re.compile(glob_translate(p)) for p in (path, f"{path}/**")]
        if found := [f for f in above.files_under() if any(p.match(above.full_path(f.path)) for p in patterns)]:
            return above, found, False
        raise MissingFileError(storage.label, "no file matches this pattern")
    what = "file or folder" if storage.is_local else "file, folder or bucket"
    raise MissingFileError(storage.label, f"no such {what}")


def _under_real_name(path: str, names_a_run: IsRun | None) -> str:
    """Resolve the folder that is named, or else the one that holds the file or the pattern."""
    folder = path
    while not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    real = disk.without_alias(folder)
    return path if real == folder or (names_a_run and names_a_run(folder)) else real + path[len(folder) :]


def _outside_lakes(found: list[FileInfo]) -> Iterator[FileInfo]:
    lakes = tuple(f.path.removesuffix(VERSION_FILE) for f in found if posixpath.basename(f.path) == VERSION_FILE)
    return (info for info in found if not info.path.startswith(lakes))
