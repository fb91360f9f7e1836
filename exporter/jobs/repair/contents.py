"""Which traces a run's damaged files held, and where those came from."""

from collections.abc import Collection, Iterable
from functools import cached_property, partial

from exporter.base.threads import map_all
from exporter.lake.data_file import read_file, traces_in
from exporter.lake.layout import batch_of
from exporter.lake.records import DataFile
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage
from exporter.tables import declarations


class Contents:
    def __init__(self, storage: Storage, state: RunState, damaged: Collection[str]) -> None:
        self._storage, self._state = storage, state
        self.healthy = [file for path, file in state.files.items() if path not in damaged]
        files = [file for file in self.healthy if file.place.table == "traces"]
        tables = map_all(partial(read_file, storage), files, storage.threads)
        self._rows = {
            row["trace_id"]: row | {"batch": batch_of(file.path)}
            for file, table in zip(files, tables, strict=True)
            for row in table.to_pylist()
        }
        self.sources: dict[int, str] = {trace: row["source"] for trace, row in self._rows.items()}
        self.steps: dict[int, int | None] = {trace: row["step"] for trace, row in self._rows.items()}
        # By path. None for a file that is known to have had rows, though not of which traces.
        self.damaged = {path: self._held_by(state.files[path]) for path in damaged}

    def traces_of(self, damaged: Iterable[str]) -> set[int]:
        return {trace for path in damaged for trace in self.damaged[path] or ()}

    def _held_by(self, file: DataFile) -> set[int] | None:
        if file.traces is not None:
            return set(file.traces)
        suspects = self._suspects(file)
        return suspects if suspects or not file.rows else None

    def _suspects(self, file: DataFile) -> set[int]:
        """Return every trace that may be in a file, where the log does not list them, as after a rebuild."""
        place, batch, held = file.place, batch_of(file.path), self._held_by_healthy
        rows = [other.rows for other in self._state.files.values() if other.place.table == "traces"]
        # The log also remembers dropped traces, which must stay so.
        stored = (
            self._state.traces if all(rows) and sum(rows) == len(self._state.traces) else set().union(*held.values())
        )
        suspects = stored - self._rows.keys()
        family = {table.name: table.family for table in declarations.all_tables()}.get(place.table)
        is_from_export = any(row["batch"] == batch and row["step"] is None for row in self._rows.values())
        for trace, row in self._rows.items():
            if row["step"] is None:  # it may have rows at any step, but an export names the files of a batch alike
                may_be_in = row["batch"] == batch or not is_from_export
            else:  # all its rows of one table and device are in one file
                is_in_range = file.step_min is None or file.step_min <= row["step"] <= (file.step_max or 0)
                may_be_in = is_in_range and trace not in held.get((place.table, place.device_key), ())
            if may_be_in and row["kind"] == family:
                suspects.add(trace)
        return suspects

    @cached_property
    def _held_by_healthy(self) -> dict[tuple[str, str | None], set[int]]:
        """The traces in the healthy files of each table and device."""
        held: dict[tuple[str, str | None], set[int]] = {}
        found = map_all(partial(traces_in, self._storage), self.healthy, self._storage.threads)
        for file, traces in zip(self.healthy, found, strict=True):
            held.setdefault((file.place.table, file.place.device_key), set()).update(traces)
        return held
