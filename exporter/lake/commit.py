"""Commit to a run: write files for the next log entry, create that entry, and clean up whatever the outcome.

1. Read the log to its head N, then list it again, and start over if a newer checkpoint has appeared. Once a checkpoint
   has replaced some entries, a stalled job can create a false entry under one of their numbers.
2. Before a job's first write to a run, look for files numbered above N that have no write marker (a `.writing` file).
   If there are any, their entry is lost, so stop. Otherwise leave a write marker, then write files numbered N+1.
3. Create entry N+1 exclusively or, if the store cannot, claim it as in `claims.py`.
4. Whatever the outcome, read the log again and go on from what it says, since a reply may have been lost.
5. If the entry is this job's, write its second copy, and its file in `_labels` if it changes any label.
6. Delete this job's data files if it lost the race. Then delete the write marker.
7. Publish the Delta tables. Only then delete the kept files that have expired, and record that in another entry.

A file numbered at most the head that is neither in the state nor kept is garbage that any job may delete. An export
that finds a write marker on one of its runs deletes that run's garbage. If no entry has the write marker's number yet,
the export first commits an empty one, so that the job that left it cannot commit those files if it is still alive. A
job that fails keeps its write marker, since one of its requests may still reach the store.

`compact`, `refresh` and `repair` swap files in entries of their own, and end with a checkpoint. Exports and `Writer`
write a checkpoint every 50 entries. Any job that finds an entry or a checkpoint with only one copy writes one too. The
entries that a checkpoint covers are then deleted.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import TracebackType

from exporter.base.errors import MissingFileError, SteplakeError, StorageError
from exporter.lake import claims, log
from exporter.lake.inventory import DataFiles, check_before_writing, list_data
from exporter.lake.layout import LABELS, PUBLISHED, DataPath
from exporter.lake.records import Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import STAGING, Storage

_CREATE_ATTEMPTS = 3
_RACES = 50
FOLD_ENTRIES = 50  # every job reads each entry above the checkpoint


class Attempt:
    """One attempt to commit the entry after `state`. Afterwards `state` is the run's state as read from the log."""

    def __init__(self, storage: Storage, state: RunState) -> None:
        self.storage, self.state = storage, state
        self.number, self.token = state.head + 1, secrets.token_hex(6)
        self._marker: str | None = None
        self._in_doubt = False

    def was_overtaken(self) -> bool:
        """Read the log again, and say whether another job took this entry, and so may have removed files."""
        self.state = log.read_log(self.storage, self.state)
        return self.state.head >= self.number

    def __enter__(self) -> "Attempt":
        return self

    def begin_writing(self) -> DataPath:
        """Leave a write marker, so that later jobs clean up if this one dies. Return the pattern for file names."""
        if self._marker is None:
            self._check_log()
            self._marker = log.write_marker_path(self.state.key, self.number, self.token)
            self.storage.put(self._marker, b"", f"{self.state.key}.{self.number}")
        return DataPath("", self.state.key, None, None, self.number, self.token)

    def _check_log(self) -> None:
        """Raise if the log has lost an entry, since reusing its number would turn its files into garbage."""
        if not self.state.is_checked:
            check_before_writing(self.storage, self.state)
            self.state.is_checked = True

    def commit(self, entry: Entry) -> bool:
        """Try to commit the entry, and return whether it is now in the log. If not, plan again from `state`."""
        self._check_log()
        entry, before, key = replace(entry, token=self.token), self.state, self.state.key
        is_exclusive = self.storage.has_exclusive_create(f"{key}.{self.number}")
        path, data, self._in_doubt = log.entry_path(key, self.number), entry.to_json(), True
        for attempts_left in reversed(range(_CREATE_ATTEMPTS)):
            failure = None
            try:
                offer_entry(self.storage, key, self.number, data, is_exclusive)
            except StorageError as error:
                failure = error
            # The store's reply may have been lost, so only the log tells whether the entry was written.
            self.state = log.read_log(self.storage, before)
            if self.state.head >= self.number:
                break
            if not attempts_left:
                if self.state.has_torn_entry and is_exclusive:
                    raise log.DamagedLogError(key, f"{path} was left half written")
                raise failure or StorageError(self.storage.url(path), "it was written but is not listed")
        self._in_doubt = False
        won = self.state.tokens.get(self.number) == self.token or any(self.state.has(f.path) for f in entry.add)
        if won:
            if is_exclusive and self.state.checkpoint < self.number:
                self.storage.put(log.new_copy_path(path), data, f"{key}.{self.number}")
                self.state.at_risk.discard(self.number)
            log.update_listing(self.storage)
        elif is_exclusive and (not failure or self.state.checkpoint >= self.number):
            self.storage.delete([path])  # a false entry, which would be read if the true one were lost
        # If a newer checkpoint covers the entry, only the run's labels show that a labels-only entry has won.
        if not _has_labels(before, entry) and (won or _has_labels(self.state, entry)):
            record_labels(self.storage, key, self.number if won else self.state.head, entry.labels)
        if self._marker:
            if not won:
                sweep(self.storage, self.state)
            self.storage.delete([self._marker])
            self.state.write_markers = [path for path in self.state.write_markers if path != self._marker]
            self._marker = None
        return won

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        # A request that timed out may still succeed, so if the commit is in doubt its files wait for a later sweep.
        if self._marker and not self._in_doubt:
            with suppress(SteplakeError):
                own = {
                    path for path, place in list_data(self.storage, self.state.key).items() if place.token == self.token
                }
                self.storage.delete(sorted(path for path in own if not self.state.has(path)))
                if error is None:  # else a file may still arrive, and look committed without its write marker
                    self.storage.delete([self._marker])


def _has_labels(state: RunState, entry: Entry) -> bool:
    return all(state.labels.get(key, "") == value for key, value in entry.labels.items())


def offer_entry(storage: Storage, key: str, number: int, data: bytes, is_exclusive: bool) -> None:
    """Try to write `data` as entry `number`. Whether or not this raises, only the log tells whose entry won."""
    if is_exclusive:
        storage.create(log.entry_path(key, number), data, f"{key}.{number}")
    else:
        claims.propose(storage, key, number, data)


def record_labels(storage: Storage, key: str, number: int, labels: dict[str, str]) -> None:
    """Record a change of labels outside the log, so that a lost labels-only entry is noticed and can be restored."""
    if labels:
        place = DataPath(LABELS, key, None, None, number, secrets.token_hex(6))
        storage.put(str(place), Entry("", labels=labels).to_json(), f"{key}.{number}")


def races(run: str) -> Iterator[int]:
    """Yield once for each retry of a commit, and raise when other jobs have won too many times."""
    yield from range(_RACES)
    raise SteplakeError(f"other jobs committed to the run {run!r} first, {_RACES} times in a row; try again later")


def rewrite(storage: Storage, state: RunState, plan: Callable[[Attempt], Entry | None], once: bool = False) -> RunState:
    """Commit the entries that `plan` makes from the run's files until it returns None, or only one if `once`."""
    lost = races(state.run)
    while True:
        with Attempt(storage, state) as attempt:
            try:
                entry = plan(attempt)
            except MissingFileError:
                if not attempt.was_overtaken():
                    raise
                state = attempt.state
                next(lost)
                continue
            if entry is None:
                return state
            if not attempt.commit(entry):
                next(lost)
            elif once:
                return attempt.state
        state = attempt.state


def garbage_among(files: DataFiles, state: RunState) -> list[str]:
    decided = (path for path, place in files.items() if place.number <= state.head and place.table != LABELS)
    return [path for path in decided if not state.has(path)]


def sweep(storage: Storage, state: RunState) -> int:
    """Delete a run's garbage, the files numbered up to its head that it neither lists nor keeps. Return their count."""
    garbage = garbage_among(list_data(storage, state.key), state)
    staged = []
    for path in storage.paths_under(STAGING):
        key, number, *_ = [*path.removeprefix(f"{STAGING}/").split("."), ""]
        is_decided = key == state.key and number.isdecimal() and int(number) <= state.head
        if (is_decided or key in ("_lake", PUBLISHED)) and path.endswith(".tmp"):
            staged.append(path)
    storage.delete(garbage + staged)
    return len(garbage)


def clean_up(storage: Storage, state: RunState, always: bool = False) -> tuple[RunState, int]:
    """Delete the garbage of jobs that left a write marker. Return the state and the number of files deleted."""
    markers = state.write_markers
    if any(log.write_marker_number(path) > state.head for path in markers):
        # A job's files become garbage only once its entry's number is taken. If the job is alive, it tries again.
        attempt = Attempt(storage, state)
        attempt.commit(Entry(state.run))
        state = attempt.state
    if markers:
        log.update_listing(storage)
    swept = sweep(storage, state) if markers or always else 0
    storage.delete([path for path in markers if log.write_marker_number(path) <= state.head])
    return state, swept


def fold_if_due(storage: Storage, state: RunState) -> None:
    """Write a checkpoint if enough entries have gathered, or if a log file may have only one copy."""
    if state.at_risk or state.head - state.checkpoint >= FOLD_ENTRIES:
        log.fold_log(storage, state)
