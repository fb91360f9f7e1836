"""Write a run's damaged files again, from its sources."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa

from exporter.base import units
from exporter.jobs.repair.holes import Hole, Survey
from exporter.jobs.repair.sources import Originals, folders_of
from exporter.jobs.swap import Swap, without_traces
from exporter.lake.commit import Attempt
from exporter.lake.records import Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage


class Restoring:
    """A hole is filled if the sources give exactly as many rows as it had.

    Otherwise every trace that may have been in it is exported afresh, or discarded if it has no source.
    """

    def __init__(self, storage: Storage, originals: Originals, damaged: Collection[str], discard: bool) -> None:
        self._storage, self._originals, self._discard = storage, originals, discard
        self._damaged = set(damaged)
        self.restored: set[str] = set()
        self.discarded: set[int] = set()
        self.unrestored: list[str] = []
        self.needed = ""  # what those would take

    def plan(self, state: RunState, attempt: Attempt | None) -> Entry | None:
        """Without an attempt, only work out what would be done."""
        damaged = self._damaged & state.files.keys()
        if not damaged - set(self.unrestored):  # the last plan was committed, or another job has seen to them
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
        swap = Swap(attempt, removed=sorted(self.restored))
        for hole in filled:
            for table in hole.found:
                swap.add({hole.table: without_traces(table, afresh)})
        swap.remove(afresh, survey.healthy)
        for _, tables in self._find(state, survey, afresh & available):
            swap.add(tables)
        entry = swap.entry()
        if not (entry.add or state.files.keys() - set(entry.remove)):  # as after a drop
            entry = replace(entry, labels=dict.fromkeys(state.labels, ""))
        if not self.discarded:
            return entry
        # Forget them, and how far each source was read, so that an export adds them again if they turn up.
        sources = {url: replace(record, offset=0, version="") for url, record in state.sources.items()}
        traces = sorted(state.traces - self.discarded)
        return replace(entry, reset=True, traces=traces, sources=sources, folders=state.folders)

    def _find(
        self, state: RunState, survey: Survey, wanted: set[int]
    ) -> Iterator[tuple[list[int], dict[str, pa.Table]]]:
        likely = sorted({survey.traces[trace].source for trace in wanted & survey.traces.keys()})
        if not state.folders:  # they were lost with the log
            likely += folders_of(trace.source for trace in survey.traces.values())
        return self._originals.find(state, wanted, likely)

    def _describe(self, survey: Survey, holes: list[Hole]) -> None:
        self.unrestored = sorted(file.path for hole in holes for file in hole.files)
        known = [survey.traces[trace] for trace in self.discarded & survey.traces.keys()]
        steps = sorted(trace.step for trace in known if trace.step is not None)
        details = [f"steps {steps[0]} to {steps[-1]}"] if len(set(steps)) > 1 else [f"step {n}" for n in steps[:1]]
        details += [f"from {units.listed(sorted({trace.source for trace in known}), 3)}"] if known else []
        self.needed = f"the sources of {units.counted(len(self.discarded), 'trace') if self.discarded else 'some rows'}"
        self.needed += f" ({', '.join(details)})" if details else ""
