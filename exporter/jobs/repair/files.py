"""Replace a run's damaged files by exporting their traces again in full."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from exporter.base import units
from exporter.base.errors import SteplakeError
from exporter.jobs.repair.sources import SourceFinder, folders_of
from exporter.jobs.swap import Swap
from exporter.lake.commit import Attempt
from exporter.lake.data_file import TraceRows, trace_rows
from exporter.lake.migrate import traces_of_damaged
from exporter.lake.new_ops import NewOps
from exporter.lake.records import Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage


@dataclass
class Restoring:
    storage: Storage
    finder: SourceFinder
    damaged: Collection[str]
    remade: Collection[str]  # the damaged files that will be derived again, and must stay listed until then
    doubtful: set[int]  # traces that may have lost files along with the log; those with a source are exported again
    discard: bool
    has_lost_log: bool
    restored: set[str] = field(default_factory=set)
    unrestored: set[str] = field(default_factory=set)
    exported: set[int] = field(default_factory=set)
    discarded: set[int] = field(default_factory=set)
    obstacle: str = ""  # why some files are unrestored

    def plan(self, state: RunState, attempt: Attempt | None) -> Entry | None:
        """Return the entry that repairs the run. Without an attempt, only work out what would change."""
        healthy = [file for path, file in state.files.items() if path not in self.damaged]
        rows = trace_rows(self.storage, healthy)
        sources = {trace: row["source"] for trace, row in rows.items()}
        others = replace(state, files={path: file for path, file in state.files.items() if path not in self.remade})
        held = traces_of_damaged(self.storage, others, healthy)
        lost = set().union(*held.values())
        self.doubtful = self.doubtful & rows.keys()
        found = {trace for ids, _ in self.finder.find(state, sources, lost | self.doubtful) for trace in ids}
        # Discard nothing while a source is unreachable, since it may still hold the traces.
        self.discarded = lost - found if self.discard and not self.finder.failures else set()
        blocked, self.unrestored = lost - found - self.discarded, set()
        self.obstacle = _obstacle(rows, blocked, self.finder.failures)
        # An unrestored file keeps its rows of other traces too, so those traces must not be written again.
        while more := {path for path, traces in held.items() if traces & blocked} - self.unrestored:
            self.unrestored |= more
            blocked = blocked.union(*(held[path] for path in more))
        self.restored, self.exported = held.keys() - self.unrestored, found - blocked
        # The lost log may have been the only record of the run's source folders.
        folders = sorted(set(folders_of(sources.values())) - set(state.folders)) if self.has_lost_log else []
        if attempt is None or not (self.restored or self.exported or folders):
            return None
        swap, left = Swap(attempt, removed=sorted(self.restored)), set(self.exported)
        swap.remove(self.exported | self.discarded, healthy)
        ops = NewOps()
        for ids, tables in self.finder.find(state, sources, self.exported):
            left.difference_update(ids)
            swap.add(ops.take_from(tables))
        swap.add(ops.missing_from(self.storage, healthy))
        if left:
            raise SteplakeError(f"{state.run}: nothing was restored, since a source went away meanwhile; try again")
        entry = replace(swap.entry(), folders=folders)
        if not (entry.add or any(others.files[path].holds_traces for path in others.files.keys() - set(entry.remove))):
            entry = replace(entry, remove=sorted(state.files), labels=dict.fromkeys(state.labels, ""))  # as in a drop
        return _forgetting(self.discarded, entry, state)


def _forgetting(discarded: set[int], entry: Entry, state: RunState) -> Entry:
    """Return the entry, made to forget the discarded traces and all read offsets, so an export can add them again."""
    if not discarded:
        return entry
    sources = {url: replace(record, offset=0, version="") for url, record in state.sources.items()}
    traces, folders = sorted(state.traces - discarded), [*state.folders, *entry.folders]
    return replace(entry, reset=True, traces=traces, sources=sources, folders=folders)


def _obstacle(rows: TraceRows, traces: set[int], failures: list[str]) -> str:
    if failures:
        return f", since a source cannot be read: {failures[0]}. Try again, or give --source if it has moved"
    known = [rows[trace] for trace in traces & rows.keys()]
    steps = sorted({row["step"] for row in known} - {None})
    details = [f"steps {steps[0]} to {steps[-1]}"] if len(steps) > 1 else [f"step {step}" for step in steps]
    details.append(f"from {units.listed(sorted({row['source'] for row in known}), 3) or 'unknown files'}")
    return (
        f" without the sources of {units.counted(len(traces), 'trace')} ({', '.join(details)}). "
        "Give --source if they have moved, or --discard to remove just those traces"
    )
