"""Open or create a lake, and read the state of its runs."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable

from exporter.errors import MissingFileError, SteplakeError, StorageError, UsageError
from exporter.lake import layout, log
from exporter.lake.state import RunState
from exporter.lake.store import Store
from exporter.storage import Location, Options, Storage
from exporter.threads import map_all

SINGLE_WRITER = "this store has no exclusive create, so it needs a single writer: let no two jobs on this lake overlap"
_LOOKS_LIKE_INPUT = re.compile(r"tfevents|\.(pb|pbtxt|tfrecord)$")


class Lake:
    def __init__(self, location: Location, options: Options | None = None, *, must_exist: bool = True) -> None:
        storage = Storage(location, options)
        self.store, self.label = Store(storage), storage.label
        self.warnings: list[str] = []
        self._prepared = False
        self._lock = threading.Lock()
        if storage.is_local and os.path.isfile(storage.path):
            raise UsageError(f"{self.label} is a file, but a lake is a folder")
        self.exists = self._check_version()
        if must_exist and not self.exists:
            raise SteplakeError(f"{self.label} is not a lake: there is no {layout.VERSION_FILE}, or no such place")

    def _check_version(self) -> bool:
        try:
            version = int(json.loads(self.store.read(layout.VERSION_FILE))["format_version"])
        except MissingFileError:
            return False
        except (ValueError, KeyError, TypeError):
            raise SteplakeError(f"{self.label}: {layout.VERSION_FILE} is damaged") from None
        if version > layout.FORMAT_VERSION:
            raise SteplakeError(
                f"{self.label} has format version {version}, and this steplake knows versions up to "
                f"{layout.FORMAT_VERSION}; upgrade steplake"
            )
        return True

    def prepare_for_writing(self) -> None:
        """Create the lake if need be, bring views.sql up to date, and test the store. Done once."""
        from exporter.lake.files import empty_file
        from exporter.sql.script import views_script

        with self._lock:
            if self._prepared:
                return
            if not self.exists and any(map(_LOOKS_LIKE_INPUT.search, self.store.sizes_under(""))):
                raise UsageError(f"{self.label} holds traces, so it cannot become a lake; the lake goes last")
            try:
                if not self.store.has_exclusive_create:
                    self.warnings.append(SINGLE_WRITER)
            except MissingFileError:
                raise StorageError(f"{self.label}: no such bucket or folder; create it first") from None
            if not self.exists:
                self.store.put(layout.EMPTY_FILE, empty_file())
                self.store.put(layout.VERSION_FILE, json.dumps({"format_version": layout.FORMAT_VERSION}).encode())
            self.store.put(layout.VIEWS_FILE, views_script().encode())
            self.exists = self._prepared = True

    def states(
        self, runs: Iterable[str] | None = None, on_damage: Callable[[str], None] | None = None
    ) -> dict[str, RunState]:
        """Return states by run key: of all runs, or of these and any that a dead job left untidy.

        A damaged log is an error, unless `on_damage` is given to take the message.
        """
        listings = log.list_logs(self.store)
        keys = set(listings)
        if runs is not None:
            keys = {key for key in keys if listings[key].markers} | set(map(layout.path_key, runs))

        def read(key: str) -> RunState | None:
            try:
                return log.read_log(self.store, RunState(key), listings[key])
            except log.DamagedLogError as error:
                if on_damage is None:
                    raise
                on_damage(str(error))
                return None

        return {state.key: state for state in map_all(read, sorted(keys), self.store.storage.threads) if state}

    def state(self, run: str) -> RunState:
        """Return the state of a run that holds data."""
        state = log.read_log(self.store, RunState(layout.path_key(run)))
        if not state.head:
            raise self.no_such_run(run)
        return state

    def run_names(self) -> list[str]:
        return sorted(state.run for state in self.states().values() if state.files)

    def no_such_run(self, run: str) -> SteplakeError:
        from difflib import get_close_matches

        names = self.run_names()
        close = [name for name in names if name.startswith(f"{run}/")][:3] or get_close_matches(run, names) or names[:3]
        hint = f"did you mean {' or '.join(map(repr, close))}?" if close else "it is empty"
        return SteplakeError(f"{self.label} has no run {run!r}; {hint}")
