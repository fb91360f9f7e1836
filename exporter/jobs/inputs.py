"""Turn the caller's sources and options into folders of candidate files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from exporter.base import threads
from exporter.base.errors import MissingExtraError, StorageError, UsageError
from exporter.base.text import is_unicode
from exporter.jobs.archive_index import ArchiveIndex, ArchiveListing
from exporter.jobs.summary import Summary
from exporter.sources.archives import Archive, is_archive
from exporter.sources.discover import Folder, IsRun, discover, inside
from exporter.sources.names import no_input_by_name
from exporter.sources.pipes import is_pipe, spool
from exporter.storage.credentials import redact
from exporter.storage.filesystem import Location, Options

Sources = Location | Iterable[Location]


def check_run_name(run: str | None) -> None:
    if run is not None and (not run.strip() or not is_unicode(run)):
        raise UsageError("a run's name must be Unicode text, and not empty")


def check_positive(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 1:
            raise UsageError(f"{name} must be at least 1")


@contextmanager
def find_folders(
    sources: Sources,
    run: str | None,
    options: Options | None,
    summary: Summary,
    names_a_run: IsRun | None = None,
    index: ArchiveIndex | None = None,
) -> Iterator[list[Folder]]:
    """Yield the sources' folders. A source that cannot be listed becomes a problem in the summary."""
    check_run_name(run)
    locations = [os.fspath(s) for s in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if not locations or "" in locations:
        raise UsageError("no source was given")

    def listed(location: str) -> list[Folder]:
        try:
            found = discover(location, run, options, names_a_run)
            for folder in found:
                candidates = [file for file in folder.files if file.named or not no_input_by_name(file.name)]
                summary.count(skipped=len(folder.files) - len(candidates))
                folder.files = candidates
            if _open_archives(found, index or ArchiveIndex(), summary):
                summary.expect_input(redact(location), [file for folder in found for file in folder.files])
            return found
        except StorageError as error:
            is_about_it = error.url.rstrip("/") == redact(location).rstrip("/")
            summary.add_problem(redact(location), "failed", error.reason if is_about_it else str(error))
        except MissingExtraError as error:
            summary.add_problem(redact(location), "failed", str(error))
        return []

    pipes = [location for location in dict.fromkeys(locations) if is_pipe(location)]
    named = [location for location in dict.fromkeys(locations) if location not in pipes]
    found = threads.map_all(listed, named, threads.IO_THREADS)
    joined: dict[tuple[str, str], Folder] = {}  # a shell's glob names each file of one folder
    for folder in (folder for some in found for folder in some):
        if (first := joined.setdefault((folder.run, folder.url), folder)) is not folder:
            first.files += folder.files
    folders = list(joined.values())
    places: dict[str, str] = {}
    for file in (file for folder in folders for file in folder.files):
        path = file.storage.full_path(file.info.path)
        if places.setdefault(file.url, path) != path:
            raise UsageError(f"{file.url}: two sources differ only in a part of the URL that is not stored")
    if not pipes:
        yield folders
        return
    with TemporaryDirectory() as scratch:
        yield [*folders, *(spool(pipe, number, run, Path(scratch)) for number, pipe in enumerate(pipes))]


def _open_archives(folders: list[Folder], index: ArchiveIndex, summary: Summary) -> bool:
    """Replace each archive file by the folders inside it. Return whether every archive could be listed."""
    are_listed = True
    for folder in folders[:]:
        archives = [Archive(file) for file in folder.files if is_archive(file.name)]
        folder.files = [file for file in folder.files if not is_archive(file.name)]
        for archive in archives:
            try:
                listing = index.listing(archive)
            except StorageError as error:
                listing = ArchiveListing({}, error.reason)
            if listing.error:
                are_listed = False
                summary.add_problem(archive.file.url, "failed", listing.error, listing.is_new)
            elif not listing.sizes:
                summary.count(skipped=1)
            folders += inside(archive, listing.sizes, folder)
    return are_listed
