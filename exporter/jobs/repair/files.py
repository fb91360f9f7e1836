"""Write a run's damaged files again, from its sources."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count

import pyarrow as pa

from exporter.base import units
from exporter.families.registry import rule_versions
from exporter.jobs.repair.holes import Hole, Survey
from exporter.jobs.repair.sources import Originals
from exporter.lake.commit import Attempt
from exporter.lake.data_file import pieces, read_file, without_pieces, write_file, write_tables
from exporter.lake.layout import DataPath
from exporter.lake.partition import distinct_steps, step_groups
from exporter.lake.records import DataFile, Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage


class Restoring:
    """A hole is filled if the sources give exactly as many rows as it had.

    Otherwise every trace that may have been in it is exported afresh, or discarded if it has no source.
    """

    def __init__(self, storage: Storage, originals: Originals, discard: bool) -> None:
        self._storage, self._originals, self._discard = storage, originals, discard
        self._damaged: set[str] = set()
        self.restored: set[str] = set()
        self.discarded: set[int] = set()
        self.unrestored: list[str] = []
        self.needed = ""  # what those would take

    def wanted(self, damaged: Collection[str]) -> bool:
        self._damaged = set(damaged)
        return bool(damaged)

    def plan(self, state: RunState, attempt: Attempt | None) -> Entry | None:
        """Without an attempt, only work out what would be done."""
        damaged = self._damaged & state.files.keys()
        if self.restored and not self.restored & damaged:  # the last plan was committed
            return None
        survey = Survey(self._storage, state, damaged)
        suspects = {trace for hole in survey.holes for trace in hole.suspects}
        available: set[int] = set()
        for trace_ids, tables in self._find(state, survey, suspects):
            available.update(trace_ids)
            for hole in survey.holes:
                hole.take(tables)
        filled = [hole for hole in survey.holes if hole.is_filled]
        unfilled = [hole for hole in survey.holes if not hole.is_filled]
        afresh = {trace for hole in unfilled for trace in hole.suspects}
        self.discarded, self.unrestored = afresh - available, []
        is_short = any(hole.is_countable and hole.lacking_rows > 0 for hole in unfilled)
        if (self.discarded or is_short) and not self._discard:
            self._describe(survey, unfilled)
            afresh, unfilled, self.discarded = set(), [], set()
        self.restored = {file.path for hole in (*filled, *unfilled) for file in hole.files}
        if attempt is None or not self.restored:
            return None
        patterns = (attempt.begin_writing()._replace(serial=serial) for serial in count())
        removed, added = sorted(self.restored), []
        for hole in filled:
            for table in hole.found:
                added += self._write(next(patterns), {hole.table: _without(table, afresh)})
        for file in survey.healthy if afresh else ():
            if afresh & {trace for trace, _ in pieces(read_file(self._storage, file, ["trace_id", "step"]))}:
                removed.append(file.path)
                added += self._copy_without(file, afresh, next(patterns))
        for _, tables in self._find(state, survey, afresh & available):
            added += self._write(next(patterns), tables)
        entry = Entry(state.run, add=added, remove=removed)
        if not self.discarded:
            return entry
        # Forget them, and how far each source was read, so that an export adds them again if they turn up.
        sources = {url: replace(record, offset=0, version="") for url, record in state.sources.items()}
        labels = {} if added or state.files.keys() - set(removed) else dict.fromkeys(state.labels, "")
        traces = sorted(state.traces - self.discarded)
        return replace(entry, reset=True, traces=traces, sources=sources, folders=state.folders, labels=labels)

    def _find(
        self, state: RunState, survey: Survey, wanted: set[int]
    ) -> Iterator[tuple[list[int], dict[str, pa.Table]]]:
        likely = sorted({survey.traces[trace].source for trace in wanted & survey.traces.keys()})
        return self._originals.find(state, wanted, likely)

    def _describe(self, survey: Survey, holes: list[Hole]) -> None:
        self.unrestored = sorted(file.path for hole in holes for file in hole.files)
        known = [survey.traces[trace] for trace in self.discarded & survey.traces.keys()]
        steps = sorted(trace.step for trace in known if trace.step is not None)
        details = [f"steps {steps[0]} to {steps[-1]}"] if steps else []
        details += [f"from {units.listed(sorted({trace.source for trace in known}), 3)}"] if known else []
        self.needed = f"the sources of {units.counted(len(self.discarded), 'trace') if self.discarded else 'some rows'}"
        self.needed += f" ({', '.join(details)})" if details else ""

    def _write(self, pattern: DataPath, tables: dict[str, pa.Table]) -> list[DataFile]:
        tables = {name: table for name, table in tables.items() if table.num_rows}
        return write_tables(self._storage, pattern, tables, step_groups(distinct_steps(tables), None), rule_versions())

    def _copy_without(self, file: DataFile, traces: set[int], pattern: DataPath) -> list[DataFile]:
        rest = _without(read_file(self._storage, file), traces)
        place = file.place._replace(number=pattern.number, token=pattern.token, serial=pattern.serial)
        return [write_file(self._storage, place, rest, file.rule)] if rest.num_rows else []


def _without(table: pa.Table, traces: set[int]) -> pa.Table:
    return without_pieces(table, {piece for piece in pieces(table) if piece[0] in traces})
