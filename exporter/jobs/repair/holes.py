"""Work out which traces a run's damaged files may have held."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from exporter.base.threads import look_ahead, map_all
from exporter.families.registry import rule_versions
from exporter.lake.data_file import Piece, pieces, read_file, read_pieces, without_pieces
from exporter.lake.held import Held
from exporter.lake.layout import NO_STEP, batch_of, path_key
from exporter.lake.partition import distinct_steps, split
from exporter.lake.records import DataFile
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage
from exporter.tables import declarations
from exporter.tables.picked import as_table

_FILES_AHEAD = 4


class Trace(NamedTuple):
    step: int | None
    family: str
    source: str
    batch: str


@dataclass
class Hole:
    """The damaged files of one table and device."""

    table: str
    device_key: str | None
    files: list[DataFile]
    held: Held  # by the healthy files beside them
    suspects: set[int] = field(default_factory=set)  # every trace that they held, and perhaps more
    found: list[pa.Table] = field(default_factory=list)

    def take(self, tables: dict[str, pa.Table]) -> None:
        """Keep the rows that belong here."""
        if (table := tables.get(self.table)) is None:
            return
        one_group = dict.fromkeys(distinct_steps({self.table: table}), 0)
        for _, device, part in split(table, one_group, self.device_key is not None):
            if device is None or path_key(device) == self.device_key:
                part = as_table(part)
                foreign = {p for p in pieces(part) if p[0] not in self.suspects or not self.spans(p[1])}
                if rows := without_pieces(self.held.others(part), foreign):
                    self.found.append(rows)

    def spans(self, step: int | None) -> bool:
        return any(_may_hold(file, step) for file in self.files)

    @property
    def is_countable(self) -> bool:
        """Rows of another rule may have other steps, and so cannot be matched with the healthy ones."""
        return all(file.rows and file.rule == rule_versions().get(self.table, 0) for file in self.files)

    @property
    def lacking_rows(self) -> int:
        return sum(file.rows for file in self.files) - sum(table.num_rows for table in self.found)

    @property
    def is_filled(self) -> bool:
        return self.is_countable and not self.lacking_rows


def _may_hold(file: DataFile, step: int | None) -> bool:
    if not file.rows:  # nothing is known of it
        return True
    if step is None:
        return file.place.step_from in (None, NO_STEP)
    return file.step_min is not None and file.step_max is not None and file.step_min <= step <= file.step_max


class Survey:
    def __init__(self, storage: Storage, state: RunState, damaged: Collection[str]) -> None:
        self._storage = storage
        self.healthy = [file for path, file in state.files.items() if path not in damaged]
        self.traces: dict[int, Trace] = {}
        files = [file for file in self.healthy if file.place.table == "traces"]
        read = partial(read_file, storage, columns=["trace_id", "step", "kind", "source"])
        for file, table in zip(files, map_all(read, files, storage.threads), strict=True):
            for row in table.to_pylist():
                self.traces[row["trace_id"]] = Trace(row["step"], row["kind"], row["source"], batch_of(file.path))
        groups: dict[tuple[str, str | None], list[DataFile]] = defaultdict(list)
        for path in damaged:
            groups[state.files[path].place.table, state.files[path].place.device_key].append(state.files[path])
        self._unlisted = self._without_row(state) if ("traces", None) in groups else set()
        self.holes = [self._hole(*place, files) for place, files in groups.items()]

    def _without_row(self, state: RunState) -> set[int]:
        """Return the traces whose row in `traces` is lost. The log also remembers dropped ones, which must stay so."""
        rows = [file.rows for file in state.files.values() if file.place.table == "traces"]
        if all(rows) and len(state.traces) == sum(rows):
            return state.traces - self.traces.keys()
        return {trace for found in self._pieces(self.healthy) for trace, _ in found} - self.traces.keys()

    def _pieces(self, files: list[DataFile]) -> list[list[Piece]]:
        return map_all(partial(read_pieces, self._storage), files, self._storage.threads)

    def _hole(self, table: str, device_key: str | None, files: list[DataFile]) -> Hole:
        beside = [file for file in self.healthy if (file.place.table, file.place.device_key) == (table, device_key)]
        hole = Hole(table, device_key, files, Held(table), set(self._unlisted))
        for rows in look_ahead(partial(read_file, self._storage, columns=hole.held.columns), beside, _FILES_AHEAD):
            hole.held.add(rows)
        family, names = (
            {t.name: t.family for t in declarations.all_tables()}.get(table),
            {batch_of(file.path) for file in files},
        )
        # A trace without a step may have rows at any, but an export names all the files of a batch alike.
        are_batches = names <= {trace.batch for trace in self.traces.values() if trace.step is None}
        for trace_id, trace in self.traces.items():
            if trace.step is None:
                may_be_in = trace.batch in names or not are_batches
            else:
                may_be_in = hole.spans(trace.step) and (trace_id, trace.step) not in hole.held.pieces
            if may_be_in and trace.family == family:
                hole.suspects.add(trace_id)
        return hole
