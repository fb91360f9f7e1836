"""Rebuild a damaged log from its readable entries and from the data files.

1. Create an empty entry above every entry and every file without a write marker, so that nothing below can change.
2. Replay the readable entries. The labels of lost entries come from `_labels`.
3. Recover the files that have a lost entry's number and no write marker. A stalled job may have left such files too, so
   the rows of one table, device, trace and step are taken only once, from the newest file. A large profile has one
   step's events in several files, so a table that is `cut_by` a column in `schemas/` uses that column, not the step.
4. Count a file as missing if a trace has no row in `traces`, or not as many rows of facts as its `fact_rows` says.
5. Write the result as a checkpoint.

Sources that were recorded only in lost entries are read again, and their duplicate traces are dropped.
"""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.errors import MissingFileError, StorageError
from exporter.base.threads import look_ahead, map_all
from exporter.lake import log
from exporter.lake.commit import offer_entry, races
from exporter.lake.data_file import as_declared, decode, describe, has_unsigned_columns, write_file
from exporter.lake.existing_rows import ExistingRows
from exporter.lake.inventory import DataFiles, check_for_lost_entries, list_data, without_marker
from exporter.lake.layout import LABELS, NO_STEP, DataPath
from exporter.lake.records import DataFile, Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage
from exporter.tables.arrays import rows_by_trace
from exporter.tables.declarations import holds_facts

_FILES_AHEAD = 4


@dataclass
class Rebuilt:
    state: RunState
    lost_entries: int = 0  # missing or damaged, or covered by a checkpoint that is
    taken_back: list[str] = field(default_factory=list)
    traces: set[int] = field(default_factory=set)  # traces whose files may have been lost along with the log


def mended(storage: Storage, key: str, dry_run: bool) -> Rebuilt:
    """Return a run's state, after rebuilding its log if that is damaged."""
    done, tries = Rebuilt(RunState(key)), races(key)
    while (state := _state_if_whole(storage, key, dry_run)) is None:
        next(tries)
        files, listing = list_data(storage, key), log.list_logs(storage, key)[key]
        last = max([listing.head, *(place.number for place in without_marker(key, files, listing).values())])
        if dry_run:
            return _Rebuilding(storage, key, last, None).run()
        if _claim(storage, key, last + 1):
            with suppress(MissingFileError):  # another repair has finished first
                found = _Rebuilding(storage, key, last + 1, secrets.token_hex(6)).run()
                done = found if found.lost_entries else done
                log.fold_log(storage, found.state)
    return replace(done, state=state)


def _state_if_whole(storage: Storage, key: str, dry_run: bool) -> RunState | None:
    try:
        state = log.read_log(storage, RunState(key))
        check_for_lost_entries(storage, state, list_data(storage, key))
    except log.DamagedLogError:
        return None
    # Without exclusive create, a truncated entry does not block the next job's claim.
    is_blocked = state.has_torn_entry and not dry_run and storage.has_exclusive_create(f"{key}.0")
    return None if is_blocked else replace(state, is_checked=True)


def _claim(storage: Storage, key: str, number: int) -> bool:
    """Try to put an empty entry at `number`. Once that number is taken, no job can change the entries below it."""
    try:
        offer_entry(storage, key, number, Entry("").to_json(), storage.has_exclusive_create(f"{key}.{number}"))
    except StorageError:
        if log.list_logs(storage, key)[key].head < number:
            raise
        return False
    return True


class _Rebuilding:
    """Finds the state as of entry `last`. Without a token for new files, it writes nothing."""

    def __init__(self, storage: Storage, key: str, last: int, token: str | None) -> None:
        self._storage, self._last, self._token = storage, last, token
        self._state = RunState(key)
        self._removed: set[str] = set()
        self._serials = count()
        self._lost: set[int] = set()
        self._in_doubt: set[int] = set()
        self._labels: dict[int, dict[str, str]] = {}  # by entry number, the labels that it set
        self._rows_found, self._rows_exported = Counter[int](), dict[int, int]()  # rows of facts, by trace

    def run(self) -> Rebuilt:
        key = self._state.key
        files, listing = list_data(self._storage, key), log.list_logs(self._storage, key)[key]
        self._replay(listing)
        if self._lost:
            self._restore_labels({path: place for path, place in files.items() if place.table == LABELS})
        files = {path: place for path, place in files.items() if place.table != LABELS}
        candidates = {
            path: place
            for path, place in without_marker(key, files, listing).items()
            if place.number in self._lost and path not in self._removed and path not in self._state.files
        }
        taken_back = self._take_back(files, candidates) if self._lost else []
        if not any(file.holds_traces for file in self._state.files.values()):
            self._state.files, self._state.labels, taken_back = {}, {}, []
        return Rebuilt(self._state, len(self._lost), taken_back, self._in_doubt)

    def _replay(self, listing: log.Listing) -> None:
        state = self._state
        for number in sorted((n for n in listing.checkpoints if n <= self._last), reverse=True):
            if self._apply(number, log.read_first_whole(self._storage, listing.checkpoints[number])):
                break
        numbers = range(state.head + 1, self._last + 1)
        present = {number: listing.entries[number] for number in numbers if number in listing.entries}
        entries = map_all(partial(log.read_first_whole, self._storage), present.values(), self._storage.threads)
        applied = {number for number, entry in zip(present, entries, strict=True) if self._apply(number, entry)}
        self._lost, state.head = set(numbers) - applied, self._last

    def _apply(self, number: int, entry: Entry | log.Unreadable) -> bool:
        if not isinstance(entry, Entry) or any(file.place.run_key != self._state.key for file in entry.add):
            return False
        self._state.apply(number, replace(entry, remove=[path for path in entry.remove if path in self._state.files]))
        self._removed.update(entry.remove)
        self._labels[number] = entry.labels
        return True

    def _restore_labels(self, records: DataFiles) -> None:
        for path, place in records.items():
            if place.number in self._lost and isinstance(entry := log.read_first_whole(self._storage, [path]), Entry):
                self._labels[place.number] = entry.labels
        labels = {key: value for number in sorted(self._labels) for key, value in self._labels[number].items()}
        self._state.labels = {key: value for key, value in labels.items() if value}

    def _take_back(self, present: DataFiles, candidates: DataFiles) -> list[str]:
        """Add the candidate files to the state, and return the paths of those that were used.

        A job that stalled and died may have left files too, so each row is taken only once.
        """
        state, known_traces = self._state, set(self._state.traces)
        held = cache(lambda table, _device: ExistingRows(table))
        # A lost entry may have replaced some of the files in the state, which are still there if they were kept.
        for path, _, table in self._read(_newest_first(state.files.keys() & present.keys(), present)):
            if table:
                taken, file = held(present[path].table, present[path].device_key), state.files[path]
                if len(wanted := taken.others(table)) < len(table):
                    del state.files[path]
                    self._add_part(file, wanted)
                taken.add(wanted)
                self._count(present[path].table, wanted)
        taken_back: list[str] = []
        rewritten: dict[str, int] = {}  # by table, the last entry that wrote known traces again
        recorded = {trace for trace, _ in held("traces", None).trace_steps}
        for path, data, table in self._read(_newest_first(candidates, present)):
            place = present[path]
            if table is None:
                state.files[path] = _unknown(path, len(data))
                continue
            taken, traces = (
                held(place.table, place.device_key),
                set(pc.unique(table["trace_id"]).drop_null().to_pylist()),
            )
            if place.table == "traces":
                recorded |= traces
            state.run = state.run or table["run"][0].as_py()
            if not (wanted := taken.others(table)):
                continue
            file = describe(path, data, table, rule=0)
            if len(wanted) < len(table):
                self._add_part(file, wanted)
            else:
                state.files[path] = replace(file, format=0) if has_unsigned_columns(data) else file
            taken.add(wanted)
            self._count(place.table, wanted)
            taken_back.append(path)
            self._in_doubt |= traces
            if traces & known_traces:
                rewritten[place.table] = max(place.number, rewritten.get(place.table, 0))
        state.traces |= recorded | self._in_doubt
        if self._in_doubt - recorded:  # list a placeholder for their `traces` file, so that it shows as missing
            self._list_as_missing(0, None)
        if rewritten:
            self._forget_rewritten(present, rewritten, recorded)
        self._check_rows()
        return taken_back

    def _add_part(self, file: DataFile, rows: pa.Table) -> None:
        """Put a copy of only these rows of a file into the state."""
        if rows and self._token:
            place = file.place._replace(number=self._last, token=self._token, serial=next(self._serials))
            file = write_file(self._storage, place, rows, file.rule)
        if rows:
            self._state.files[file.path] = file

    def _count(self, name: str, rows: pa.Table) -> None:
        if holds_facts(name):
            self._rows_found.update(rows_by_trace(rows))
        elif "fact_rows" in rows.column_names:
            stated = zip(rows["trace_id"].to_pylist(), rows["fact_rows"].to_pylist(), strict=True)
            self._rows_exported.update((trace, rows) for trace, rows in stated if rows is not None)

    def _check_rows(self) -> None:
        """List a missing file for the recovered traces whose row counts are wrong, so that they are not read.

        Such a trace has lost files, or was left by a job that died.
        """
        checked = self._in_doubt & self._rows_exported.keys()
        self._in_doubt -= checked
        if short := {trace for trace in checked if self._rows_found[trace] != self._rows_exported[trace]}:
            self._list_as_missing(1, tuple(sorted(short)))

    def _list_as_missing(self, serial: int, traces: tuple[int, ...] | None) -> None:
        path = str(DataPath("traces", self._state.key, NO_STEP, None, self._last, "0" * 12, serial))
        self._state.files[path] = replace(_unknown(path, 0), traces=traces)

    def _forget_rewritten(self, present: DataFiles, rewritten: dict[str, int], recorded: set[int]) -> None:
        """Remove the absent files that a lost entry compacted or replaced. Only the sources can confirm that it did."""
        state = self._state
        absent = [file for path, file in state.files.items() if path not in present]
        for file in absent:
            if file.place.number < rewritten.get(file.place.table, 0):
                del state.files[file.path]
        lost_rows = [file.path for file in absent if file.place.table == "traces"]
        if lost_rows and state.files.keys().isdisjoint(lost_rows):
            state.traces = recorded | self._in_doubt  # else traces removed by `--replace` would count as dropped
        self._in_doubt |= state.traces

    def _read(self, paths: list[str]) -> Iterator[tuple[str, bytes, pa.Table | None]]:
        def read(path: str) -> tuple[str, bytes, pa.Table | None]:
            data = self._storage.read(path)
            try:
                table = as_declared(path.partition("/")[0], decode(data))
                return path, data, table if {"run", "step", "trace_id"} <= set(table.column_names) else None
            except MemoryError:
                raise
            except (pa.ArrowException, OSError, ValueError):
                return path, data, None

        return look_ahead(read, paths, min(self._storage.threads, _FILES_AHEAD))


def _newest_first(paths: Iterable[str], places: DataFiles) -> list[str]:
    return sorted(paths, key=lambda path: (-places[path].number, path))


def _unknown(path: str, size: int) -> DataFile:
    """Return a placeholder for a file whose rows are unknown. No content matches its checksum."""
    return DataFile(path, 0, size, -1, "", None, None)
