"""Expand the user's sources into files, and name the run of each."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from fsspec.utils import glob_translate

from exporter.base.errors import MissingFileError, UsageError
from exporter.base.units import in_natural_order
from exporter.families.registry import FAMILIES
from exporter.lake.layout import VERSION_FILE
from exporter.sources.archives import Archive, Sizes
from exporter.sources.file import SourceFile
from exporter.sources.names import ARCHIVE_ENDING
from exporter.storage import disk
from exporter.storage.filesystem import FileInfo, Location, Options, Storage

IsRun = Callable[[str], bool]

_SUBFOLDER = re.compile("|".join(family.files.subfolder for family in FAMILIES.values() if family.files.subfolder))
_WITH_JSON_COPY = re.compile("|".join(f.files.with_json_copy for f in FAMILIES.values() if f.files.with_json_copy))


@dataclass
class Folder:
    """The files that one folder gives to one run."""

    run: str
    url: str
    files: list[SourceFile] = field(default_factory=list)
    prefix: str = ""  # for the run names of the folders below this one

    @property
    def real_url(self) -> str:
        """The URL with links resolved. The log stores it, so that a link that has moved counts as another folder."""
        return os.path.realpath(self.url) if os.path.isabs(self.url) else self.url


def run_folder(folder: str) -> str:
    return _SUBFOLDER.sub("", folder)


def discover(
    source: Location, run: str | None, options: Options | None, names_a_run: IsRun | None = None
) -> list[Folder]:
    """Return a source's folders with their files. `names_a_run` tells whether a link is already a run's name."""
    storage = Storage(source, options)
    if storage.is_local:
        storage = storage.at(_under_real_name(storage.root, names_a_run))
    storage, found, named = _list(storage)

    def url_of(path: str) -> str:
        # Doubled slashes in an object's key do not make a different folder.
        return storage.at(run_folder(path if storage.is_http else re.sub("//+", "/", path))).url()

    root = url_of(posixpath.dirname(storage.root) if named else storage.root)
    top = Folder(run or root.rpartition("/")[2] or "run", root, prefix=f"{run}/" if run else "")
    files = (SourceFile(storage, info, storage.url(info.path), named) for info in _outside_lakes(found))
    return _in_folders(top, ((url_of(posixpath.dirname(storage.full_path(f.info.path))), f) for f in files))


def inside(archive: Archive, sizes: Sizes, folder: Folder) -> list[Folder]:
    """Return the folders of an archive in `folder`, named as if it had been unpacked into a folder of its own name."""
    stem, root = ARCHIVE_ENDING.sub("", archive.file.name), archive.root_url
    if archive.file.named:  # the user named the archive, so it is the top folder
        top = Folder(folder.run if folder.prefix else stem or "run", root, prefix=folder.prefix)
    else:
        top = Folder(folder.prefix + stem, root, prefix=f"{folder.prefix}{stem}/")
    lakes = _lakes(sizes)
    members = (member for member in archive.members(sizes) if not member.info.path.startswith(lakes))

    def url_of(member: SourceFile) -> str:
        """Return the URL of a member's folder, leaving out a top folder that has the archive's own name."""
        return root + run_folder(posixpath.dirname(f"/{member.info.path.removeprefix(f'{stem}/')}"))[1:]

    return _in_folders(top, ((url_of(member), member) for member in members))


def _in_folders(top: Folder, files: Iterable[tuple[str, SourceFile]]) -> list[Folder]:
    """Group (folder URL, file) pairs into folders. The top folder comes first, even if it is empty."""
    folders = {top.url: top}
    for url, file in sorted(files, key=lambda pair: in_natural_order(pair[1].info.path)):
        if url not in folders:
            below = url[len(top.url) :].strip("/")
            run = top.prefix + below if below else top.run
            folders[url] = Folder(run, url, prefix=f"{run}/")
        folders[url].files.append(file)
    for folder in folders.values():
        originals = [file for file in folder.files if _WITH_JSON_COPY.search(file.name)]
        places = {posixpath.dirname(file.url) for file in originals}
        # A profile that was too large to save is empty, and then only its JSON copy has the data.
        stems = {_WITH_JSON_COPY.split(file.url)[0] for file in originals if file.info.size}
        for file in folder.files if originals else ():
            file.is_beside_original = posixpath.dirname(file.url) in places
            file.has_original = file.url.rpartition(".trace.json")[0] in stems
    return list(folders.values())


def _list(storage: Storage) -> tuple[Storage, list[FileInfo], bool]:
    """Return the file or folder that was listed, its files, and whether the user named the one file."""
    path = storage.root
    if info := storage.file(""):
        return storage, [info], True
    if storage.is_http and re.search(r"\?.*=", path):  # a signed URL is neither a folder nor a pattern
        raise MissingFileError(storage.label, "no such file")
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
    """Resolve a link such as `latest` in the named folder, or in the folder that holds the file or the pattern."""
    folder = path
    while not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    real = disk.without_alias(folder)
    return path if real == folder or (names_a_run and names_a_run(folder)) else real + path[len(folder) :]


def _outside_lakes(found: list[FileInfo]) -> Iterator[FileInfo]:
    lakes = _lakes(info.path for info in found)
    return (info for info in found if not info.path.startswith(lakes))


def _lakes(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path.removesuffix(VERSION_FILE) for path in paths if posixpath.basename(path) == VERSION_FILE)
