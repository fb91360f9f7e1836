"""Change a run: write files for the next entry, claim that entry, and clean up whatever happened."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType

from exporter.errors import SteplakeError, StorageError
from exporter.lake import log
from exporter.lake.layout import STAGING, DataPath, parse_data_path
from exporter.lake.state import Entry, RunState
from exporter.lake.store import Store
from exporter.tables import table_names
from exporter.threads import map_all

_CREATE_ATTEMPTS = 3
_RACES = 50


class Attempt:
    """One try at the entry after `state`. Afterwards `state` is what the log then says."""

    def __init__(self, store: Store, state: RunState) -> None:
        self.store, self.state = store, state
        self.number, self.token = state.head + 1, secrets.token_hex(6)
        self._marker: str | None = None
        self._in_doubt = False

    def __enter__(self) -> "Attempt":
        return self

    def begin_writing(self) -> DataPath:
        """Leave a marker, which tells later jobs to sweep if this one dies; return the files' pattern."""
        if self._marker is None:
            self._marker = log.marker_path(self.state.key, self.number, self.token)
            self.store.put(self._marker, b"", f"{self.state.key}.{self.number}")
        return DataPath("", self.state.key, None, None, self.number, self.token)

    def commit(self, entry: Entry) -> bool:
        """Return whether the entry is now in the log. If not, plan again from `state`."""
        if entry.remove:
            self.begin_writing()
        entry.token, before, key = self.token, self.state, self.state.key
        self._in_doubt = True
        for attempts_left in reversed(range(_CREATE_ATTEMPTS)):
            failure = None
            try:
                self.store.create(log.entry_path(key, self.number), entry.to_json(), f"{key}.{self.number}")
            except StorageError as error:
                failure = error
            # A reply may have been lost, so only the log knows.
            self.state = log.read_log(self.store, before)
            if self.state.head >= self.number:
                break
            if not attempts_left:
                raise failure or StorageError(f"{log.entry_path(key, self.number)} was written but is not listed")
        self._in_doubt = False
        won = self.state.tokens.get(self.number) == self.token or any(f.path in self.state.files for f in entry.add)
        if won:
            self.store.delete(entry.remove)
        if self._marker:
            if not won:
                sweep(self.store, self.state)
            self.store.delete([self._marker])
            self.state.markers = [path for path in self.state.markers if path != self._marker]
            self._marker = None
        return won

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        # A request that timed out may still land, so files in doubt are left for a later sweep.
        if self._marker and not self._in_doubt and self.state.head < self.number:
            with suppress(SteplakeError):
                own = [path for path, place in _data_files(self.store, self.state.key) if place.token == self.token]
                self.store.delete(own)
                self.store.delete([self._marker])


def races(run: str) -> Iterator[int]:
    """Count lost commits, and give up on a run that other jobs never leave alone."""
    yield from range(_RACES)
    raise SteplakeError(f"other jobs committed to the run {run!r} first, {_RACES} times in a row; try again later")


def _data_files(store: Store, key: str) -> list[tuple[str, DataPath]]:
    folders = [f"{table}/run_key={key}" for table in table_names()]
    listings = map_all(store.sizes_under, folders, store.storage.threads)
    return [(path, place) for found in listings for path in found if (place := parse_data_path(path))]


def sweep(store: Store, state: RunState) -> int:
    """Delete garbage: files whose entry has been decided, and that are not in the state."""
    garbage = [
        path for path, place in _data_files(store, state.key) if place.number <= state.head and path not in state.files
    ]
    staged = []
    for path in store.sizes_under(STAGING):
        key, number, *_ = [*path.removeprefix(f"{STAGING}/").split("."), ""]
        if key in (state.key, "_lake") and number.isdecimal() and int(number) <= state.head and path.endswith(".tmp"):
            staged.append(path)
    store.delete(garbage + staged)
    return len(garbage)


def clean_up(store: Store, state: RunState, always: bool = False) -> tuple[RunState, int]:
    """Sweep up after jobs that left a marker. Return the state and the number of files deleted."""
    markers = state.markers
    if any(log.marker_number(path) > state.head for path in markers):
        # Its files become garbage only once its entry is taken. If the job is alive, it tries again.
        attempt = Attempt(store, state)
        attempt.commit(Entry(state.run))
        state = attempt.state
    swept = sweep(store, state) if markers or always else 0
    store.delete([path for path in markers if log.marker_number(path) <= state.head])
    return state, swept
