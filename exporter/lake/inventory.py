"""Compare the files in the store with the log."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from exporter.base.errors import DamagedFileError, MissingFileError
from exporter.base.threads import map_all
from exporter.lake import checksums, log
from exporter.lake.layout import LABELS, DataPath, parse_data_path
from exporter.lake.records import DataFile, Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage
from exporter.tables.declarations import table_names

DataFiles = dict[str, DataPath]
Fault = Literal["missing", "damaged"]

_FILES_WORTH_LISTING = 1000


def data_among(paths: Iterable[str]) -> defaultdict[str, DataFiles]:
    """Return the data files and the records of labels of each run, by its key."""
    found: defaultdict[str, DataFiles] = defaultdict(dict)
    for path in paths:
        if place := parse_data_path(path):
            found[place.run_key][path] = place
    return found


def list_data(storage: Storage, key: str, tables: Iterable[str] | None = None) -> DataFiles:
    folders = [f"{table}/run_key={key}" for table in tables or (*table_names(), LABELS)]
    paths = (path for found in map_all(storage.paths_under, folders, storage.threads) for path in found)
    return {path: place for path in paths if (place := parse_data_path(path))}


def without_marker(key: str, files: DataFiles, listing: log.Listing) -> DataFiles:
    """Return the files that have no write marker. A write marker outlives every file of an uncommitted attempt."""
    markers = set(listing.write_markers)
    return {path: at for path, at in files.items() if log.write_marker_path(key, at.number, at.token) not in markers}


def check_for_lost_entries(storage: Storage, state: RunState, files: DataFiles) -> None:
    """Raise if some of these files were committed by an entry beyond the end of the log."""
    key = state.key
    files = {path: place for path, place in files.items() if place.number > state.head}
    for _ in range(2):  # another job may commit, or clean up, between any two listings
        if files:
            listing = log.list_logs(storage, key)[key]
            if listing.head > state.head:  # raises if the newer entry is one that `repair` put above a lost entry
                log.read_log(storage, state)
            files = {path: at for path, at in without_marker(key, files, listing).items() if at.number > listing.head}
        if files:
            present = list_data(storage, key, {place.table for place in files.values()})
            files = {path: place for path, place in files.items() if path in present}
    if files:
        lost = max(place.number for place in files.values())
        raise log.DamagedLogError(key, f"it has lost entry {lost}, or a checkpoint, whose files are still there")


def check_before_writing(storage: Storage, state: RunState) -> None:
    """Raise if a run's files show that its log has lost an entry.

    For a large run, only `traces` and `_labels` are listed. That has to be enough: every export writes to `traces`, and
    other jobs end with a checkpoint.
    """
    tables = state.tables if len(state.files) <= _FILES_WORTH_LISTING else set()
    check_for_lost_entries(storage, state, list_data(storage, state.key, {"traces", LABELS, *tables}))


def faulty_files(storage: Storage, state: RunState, may_have_changed: bool = True) -> dict[str, Fault]:
    """Return a run's missing and damaged files, by reading each and comparing its size and checksum with the log's."""

    def fault(file: DataFile) -> Fault | None:
        try:
            checksums.read_checked(storage, file)
        except MissingFileError:
            return "missing"
        except DamagedFileError:
            return "damaged"
        return None

    files = state.files
    faults = map_all(fault, files.values(), storage.threads)
    # Another job may have compacted or dropped a file meanwhile.
    current = log.read_log(storage, state).files if any(faults) and may_have_changed else files
    return {path: found for path, found in zip(files, faults, strict=True) if found and path in current}


def damaged_log_copies(storage: Storage, listing: log.Listing) -> list[str]:
    """Return the log files that differ from the copy in use. A truncated one is harmless if two good copies remain."""

    def damaged(copies: list[str]) -> list[str]:
        try:
            found = {path: log.read_first_whole(storage, [path]) for path in copies}
        except MissingFileError:  # another job has replaced them with a checkpoint
            return []
        whole = [entry for entry in found.values() if isinstance(entry, Entry)]
        others = {path: entry for path, entry in found.items() if whole and entry != whole[0]}
        has_spare = len(found) - len(others) >= 2
        return [path for path, entry in others.items() if isinstance(entry, Entry) or not (entry.is_torn and has_spare)]

    return [path for found in map_all(damaged, listing.current.values(), storage.threads) for path in found]
