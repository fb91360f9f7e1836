"""Choose the run of each folder, so that two folders of one name never merge and a moved folder continues its run."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from exporter.base.errors import DamagedInputError, StorageError
from exporter.families.inputs import InputKind
from exporter.families.registry import KINDS, family_of
from exporter.jobs.summary import Summary
from exporter.lake import log
from exporter.lake.layout import path_key
from exporter.lake.records import SourceRecord
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.sources.discover import Folder, run_folder
from exporter.sources.file import SourceFile
from exporter.sources.names import ARCHIVE_ENDING
from exporter.sources.reader import Reader


class RunNames:
    """Assigns folders to runs, by the lake's state at one moment. `taken` has the runs that a dry run has filled."""

    def __init__(
        self, lake: Lake, summary: Summary, kind: InputKind | None, rereads: bool, taken: Collection[str]
    ) -> None:
        self._lake, self._summary, self._kind, self._rereads, self._taken = lake, summary, kind, rereads, taken
        self.listings = log.list_logs(lake.storage)
        self.states: dict[str, RunState] = {}  # by key
        self._errors: dict[str, log.DamagedLogError] = {}
        self.by_run: dict[str, list[Folder]] = defaultdict(list)
        self.deferred: list[Folder] = []  # their names depend on whether another folder turns out to hold data

    def assign(self, folders: list[Folder], may_merge: bool) -> None:
        self._read({folder.run for folder in folders})
        for error in self._errors.values():
            self._summary.add_damage(self._lake, error)
        claimed: set[str] = set()
        for folder in folders:
            try:
                name = folder.run if may_merge else self._name(folder)
                state = self._state(name)
            except log.DamagedLogError as error:
                self._summary.add_damage(self._lake, error)
                continue
            except StorageError as error:  # so it is unknown whether the folder has moved
                self._summary.add_problem(error.url, "failed", error.reason)
                continue
            if not may_merge and not state.traces and not self._is_exported(folder, state):
                if name in claimed:
                    self.deferred.append(folder)
                    continue
                claimed.add(name)
            self.by_run[name].append(folder)

    def _read(self, names: Collection[str] | None) -> None:
        """Read the states of these runs, or of all if None, and of any run that has a write marker."""

        def note(error: log.DamagedLogError) -> None:
            self._errors[error.key] = error

        self.states = self._lake.states(names, note, self.listings) | self.states

    def _state(self, name: str) -> RunState:
        if (key := path_key(name)) in self._errors:
            raise self._errors[key]
        if key not in self.states:
            self.states[key] = log.read_log(self._lake.storage, RunState(key), self.listings[key])
        return self.states[key]

    def _is_free(self, name: str) -> bool:
        return not self._state(name).traces and not self._state(name).folders and name not in self._taken

    def _is_exported(self, folder: Folder, state: RunState) -> bool:
        kind, records = self._kind.name if self._kind else None, state.sources
        return not self._rereads and all(
            f.url in records and f.is_unchanged(records[f.url], kind) for f in folder.files
        )

    def _name(self, folder: Folder) -> str:
        if self._is_free(folder.run):
            return folder.run
        names = [folder.run, *_longer_names(folder)]
        for name in names:
            state = self._state(name)
            if comes_from(state, folder) or self._is_exported(folder, state):
                return name
        if self._state(folder.run).traces and not self._state(folder.run).folders:  # dropped with a damaged log
            return folder.run
        if moved := self._moved_run(folder):
            self._summary.warnings.append(f"{folder.url} continues the run {moved!r}, since it holds its traces")
            return moved
        numbered = (f"{names[-1]}#{number}" for number in range(2, 2**31))
        return next(name for some in (names, numbered) for name in some if self._owns_or_is_free(name, folder))

    def _owns_or_is_free(self, name: str, folder: Folder) -> bool:
        return self._is_free(name) or comes_from(self._state(name), folder)

    def _moved_run(self, folder: Folder) -> str | None:
        """Return the run that already has one of the folder's traces, among runs whose names end with the folder's."""
        from exporter.families.identify import identify  # late: it loads Arrow

        if self.listings.keys() - self.states.keys() - self._errors.keys():
            self._read(None)
        namesakes = [state for state in self.states.values() if f"/{state.run}".endswith(f"/{folder.run}")]
        records = {state.run: moved_files(folder, state, _evidence(state)) for state in namesakes}
        for file in folder.files:
            if states := [state for state in namesakes if file.url in records[state.run]]:
                with closing(Reader(file, records[states[0].run][file.url], self._kind).prepare().messages()) as found:
                    first = next((message for messages in found for message in messages), None)
                versions = [first, replace(first, payload=first.shorter)] if first and first.shorter else [first]
                for ids_in in map(identify, filter(None, versions)):
                    for state in (state for state in states if not state.traces.isdisjoint(ids_in(state.run))):
                        if _is_copy(file, state):
                            namesakes.remove(state)
                        else:
                            return state.run
        return None


def comes_from(state: RunState, folder: Folder) -> bool:
    return folder.url in state.folders or folder.real_url in state.folders


def moved_files(folder: Folder, state: RunState, urls: Collection[str]) -> dict[str, SourceRecord]:
    """Return records for the folder's files that have the name and first bytes of one of the run's `urls`.

    Profiles of one model begin alike, so this is only a hint, and such a file is read from its start.
    """
    by_name: dict[str, dict[str, SourceRecord]] = defaultdict(dict)
    for url in urls:
        by_name[url.rpartition("/")[2]][state.sources[url].head] = state.sources[url]
    found = {}
    for file in folder.files:
        if record := _first_alike(file, by_name[file.name].values()):
            found[file.url] = replace(record, offset=0)
    return found


def _first_alike(file: SourceFile, records: Collection[SourceRecord]) -> SourceRecord | None:
    with suppress(DamagedInputError):  # reported when the file is read
        return next(filter(file.begins_like, records), None)
    return None


def _is_copy(file: SourceFile, state: RunState) -> bool:
    """Return whether the run's original file is still on the same filesystem, so that `file` is a copy, not a move.

    A copy and its original may grow differently.
    """
    protocol, _, path = file.url.rpartition("://")
    ending = path[len(run_folder(posixpath.dirname(path))) :]
    for url in (url for url in state.sources if url.endswith(ending) and url.rpartition("://")[0] == protocol):
        with suppress(OSError, StorageError):
            if file.is_on_disk and not os.path.samefile(url, path):  # two mount points can show the same file
                return True
            if (
                file.is_in_object_store
                and not file.storage.is_http
                and file.storage.at(url.rpartition("://")[2]).file("")
            ):
                return True
    return False


def _evidence(state: RunState) -> list[str]:
    """Return the URLs of the sources that identify a run: those with timings, or else all that were exported.

    Two experiments may have the same list of devices, but never the same timings.
    """
    exported = {
        url: KINDS[record.kind] for url, record in state.sources.items() if record.exported and record.kind in KINDS
    }
    return [url for url, kind in exported.items() if family_of(kind).path_to_timings] or list(exported)


def _longer_names(folder: Folder) -> Iterator[str]:
    """Yield longer names for a folder's run: the suffixes of its real path, shortest first."""
    path = re.sub(r"^\w+://", "", folder.real_url)
    outer, *inner = re.split(r"::\w+:/", path)
    parts = [part for part in "/".join([ARCHIVE_ENDING.sub("", outer), *inner]).split("/") if part]
    for count in range(folder.run.count("/") + 1, len(parts) + 1):
        if (name := "/".join(parts[-count:])) != folder.run:
            yield name
