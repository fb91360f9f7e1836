"""Open or create a lake, and read the state of its runs."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from exporter.base.errors import MissingFileError, SteplakeError, StorageError, UsageError
from exporter.base.threads import map_all
from exporter.base.units import in_natural_order
from exporter.lake import layout, log, version
from exporter.lake.delta.publish import publish
from exporter.lake.inventory import DataFiles, check_before_writing, check_for_lost_entries
from exporter.lake.migrate import migrate
from exporter.lake.state import RunState
from exporter.storage.filesystem import Location, Options, Storage
from exporter.tables.declarations import table_names

FOREIGN_VIEWS = f"the {layout.VIEWS_FILE} here is not steplake's, so it was left alone; rename it to get the lake's own"


class Chosen(NamedTuple):
    state: RunState
    capture: str | None = None  # a name or a glob

    @property
    def name(self) -> str:
        return with_capture(self.state.run, self.capture)


def with_capture(run: str, capture: str | None) -> str:
    return run if capture is None else f"{run}@{capture}"


class Upkeep(NamedTuple):
    """The functions from higher layers that a lake calls before it is written to."""

    views_script: Callable[[], str]
    derive_again: Callable[[Storage, RunState], RunState]


class Lake:
    def __init__(
        self, location: Location, options: Options | None = None, *, must_exist: bool = True, for_repair: bool = False
    ) -> None:
        self.storage = storage = Storage(location, options)
        self.label = storage.label
        self.warnings: list[str] = []
        self._prepared = self._has_views = False
        self._lock = threading.Lock()
        if storage.is_local and os.path.isfile(storage.root):
            raise UsageError(f"{self.label} is a file, but a lake is a folder")
        self._version = version.read(storage, may_be_damaged=for_repair)
        if must_exist and self._version is None and log.list_logs(storage):
            if not for_repair:
                raise SteplakeError(f"{self.label} has lost its {layout.VERSION_FILE}; run `steplake repair`")
            self._version = version.UNKNOWN
        self.exists = self._version is not None
        if must_exist and not self.exists:
            raise SteplakeError(f"{self.label} is not a lake: there is no {layout.VERSION_FILE}, or no such place")

    def prepare_for_writing(self, upkeep: Upkeep) -> None:
        self.prepare_store(upkeep)
        self.update_views(upkeep)

    def prepare_store(self, upkeep: Upkeep) -> None:
        """Test the store, and create or migrate the lake if need be. Done once, before a job's first write."""
        with self._lock:
            if self._prepared:
                return
            if not self.exists:
                self._check_folder()
            try:
                self.storage.has_exclusive_create(layout.SHARED_OWNER)
            except MissingFileError:
                raise StorageError(self.label, "no such bucket or folder; create it first") from None
            if not self.exists:
                self._create()
            if self.needs_migration:
                migrate(
                    self.storage,
                    self._version,
                    lambda: self._write_views(upkeep.views_script().encode()),
                    upkeep.derive_again,
                )
                self._has_views = True
            self._version = version.CURRENT
            self.exists = self._prepared = True

    def update_views(self, upkeep: Upkeep) -> None:
        """Bring views.sql up to date. Done once."""
        with self._lock:
            if not self._has_views:
                self._write_views(upkeep.views_script().encode())
            self._has_views = True

    def publish(
        self, heads: Mapping[str, int] | None = None, states: Collection[RunState] = (), restart: Collection[str] = ()
    ) -> list[str]:
        """Bring the Delta tables up to date. An error is returned, not raised, since the runs' commits remain valid."""
        try:
            self.publish_or_raise(heads, states, restart)
        except SteplakeError as error:
            return [f"the Delta tables are not up to date: {error}"]
        return []

    def publish_or_raise(
        self, heads: Mapping[str, int] | None = None, states: Collection[RunState] = (), restart: Collection[str] = ()
    ) -> None:
        if self.exists and not self.needs_migration:
            publish(self.storage, heads, states, restart)

    def _check_folder(self) -> None:
        from exporter.lake.data_file import is_empty_file

        if self.storage.file(layout.EMPTY_FILE) and not is_empty_file(self.storage.read(layout.EMPTY_FILE)):
            raise UsageError(f"{self.label} holds its own {layout.EMPTY_FILE}, a name that a lake needs; rename it")

    def _create(self) -> None:
        from exporter.lake.data_file import empty_file

        self.storage.put(layout.EMPTY_FILE, empty_file(), layout.SHARED_OWNER)
        has_runs = bool(log.list_logs(self.storage))
        self._version = version.read(self.storage)  # another job may have made the lake meanwhile
        if self._version is None and has_runs:  # the lake has lost its version file, and may be of any format
            self._version = version.UNKNOWN
        elif self._version is None:
            version.create(self.storage)

    @property
    def lacks_version(self) -> bool:
        return self._version == version.UNKNOWN

    @property
    def needs_migration(self) -> bool:
        return self._version not in (None, version.CURRENT)

    def _write_views(self, script: bytes) -> None:
        try:
            present = self.storage.read(layout.VIEWS_FILE)
        except MissingFileError:
            present = b""
        opening = layout.VIEWS_OPENING.encode()
        if not opening.startswith(present[: len(opening)]):
            self.warnings.append(FOREIGN_VIEWS)
        elif present != script:
            self.storage.put(layout.VIEWS_FILE, script, layout.SHARED_OWNER)

    def states(
        self,
        runs: Iterable[str] | None = None,
        on_damage: Callable[[log.DamagedLogError], None] | None = None,
        listings: defaultdict[str, log.Listing] | None = None,
    ) -> dict[str, RunState]:
        """Return states by run key: of all runs, or else of `runs` and of any run that has a write marker.

        A damaged log is an error, unless `on_damage` is given, which is then called for each.
        """
        listings = log.list_logs(self.storage) if listings is None else listings
        keys = set(listings)
        if runs is not None:
            keys = {key for key in keys if listings[key].write_markers} | set(map(layout.path_key, runs))

        def read(key: str) -> RunState | log.DamagedLogError:
            try:
                return log.read_log(self.storage, RunState(key), listings[key])
            except log.DamagedLogError as error:
                return error

        found = map_all(read, sorted(keys), self.storage.threads)
        errors = [error for error in found if isinstance(error, log.DamagedLogError)]
        if on_damage:
            for error in errors:
                on_damage(error)
        elif errors:
            raise SteplakeError("\n".join(map(str, errors)))
        return {state.key: state for state in found if isinstance(state, RunState)}

    def checked_states(
        self, present: Mapping[str, DataFiles], listings: defaultdict[str, log.Listing], errors: list[str]
    ) -> list[RunState]:
        """Return the runs whose logs have lost no entry, judging by the `present` files. Others add to `errors`."""
        listings.update({key: log.Listing() for key in present.keys() - listings.keys()})
        whole = []
        for key, state in self.states(None, noting(errors), listings).items():
            try:
                check_for_lost_entries(self.storage, state, present.get(key, {}))
                whole.append(state)
            except log.DamagedLogError as error:
                errors.append(str(error))
        return whole

    def all_paths(self) -> list[str]:
        """List every file. An unreadable folder is an error only if it is the lake's own, unlike lost+found."""
        return self.storage.paths_under(
            "", only_strict_in=(layout.LOG, layout.LABELS, layout.PUBLISHED, *table_names())
        )

    def with_data(self) -> list[RunState]:
        return [state for state in self.states().values() if state.files]

    def choose(self, name: str) -> list[Chosen]:
        """Return the runs with data that `name` matches: as an exact name, as RUN@CAPTURE, or else as a glob."""
        if chosen := [one for one in self._choose(name) if one.state.files]:
            return chosen
        raise self.no_such_run(name)

    def whole_runs(self, name: str, may_match_none: bool = False) -> list[RunState]:
        """Like `choose`, for commands that change runs: no captures, and a dropped run matches its exact name."""
        if not (chosen := self._choose(name)) and not (may_match_none and is_glob(name)):
            raise self.no_such_run(name)
        if chosen and chosen[0].capture is not None:
            raise UsageError(f"this works on whole runs, so name {chosen[0].state.run!r} without a capture")
        return [one.state for one in chosen]

    def _choose(self, name: str) -> list[Chosen]:
        splits = [(name[:at], name[at + 1 :]) for at in reversed(range(len(name))) if name[at] == "@"]
        for run, capture in [(name, None), *splits]:
            state = log.read_log(self.storage, RunState(layout.path_key(run)))
            if state.run:
                return [Chosen(state, capture)]
        states = self.with_data() if is_glob(name) else ()
        found = [Chosen(state) for state in states if fnmatchcase(state.run, name)]
        return sorted(found, key=lambda one: in_natural_order(one.name))

    def run_names(self, name: str | None = None) -> list[str]:
        """Return every run's name or, given `name`, the names of the runs that it matches."""
        if name:
            return [one.name for one in self.choose(name)]
        return sorted(state.run for state in self.with_data())

    def no_such_run(self, run: str) -> SteplakeError:
        from difflib import get_close_matches

        try:
            check_before_writing(self.storage, RunState(layout.path_key(run)))
        except log.DamagedLogError as error:
            return error
        names = self.run_names()
        close = [name for name in names if name.startswith(f"{run}/")][:3] or get_close_matches(run, names) or names[:3]
        hint = f"did you mean {' or '.join(map(repr, close))}?" if close else "it is empty"
        return SteplakeError(f"{self.label} has no run {run!r}; {hint}")


def noting(errors: list[str]) -> Callable[[Exception], None]:
    return lambda error: errors.append(str(error))


def is_glob(name: str) -> bool:
    return bool(set(name) & set("*?["))
