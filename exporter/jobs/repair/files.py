"""Replace a run's damaged files by exporting the traces that they held again, whole."""

from collections.abc import Collection
from dataclasses import replace

from exporter.base import units
from exporter.jobs.repair.contents import Contents
from exporter.jobs.repair.sources import SourceFinder, folders_of
from exporter.jobs.swap import Swap
from exporter.lake.commit import Attempt
from exporter.lake.records import Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage


class Restoring:
    """`doubtful` are traces that may have lost files along with the log. Those with a source are exported again too."""

    def __init__(
        self, storage: Storage, finder: SourceFinder, damaged: Collection[str], doubtful: set[int], discard: bool
    ) -> None:
        self._storage, self._finder, self._discard = storage, finder, discard
        self._damaged, self._doubtful = set(damaged), doubtful
        self.restored: set[str] = set()
        self.unrestored: set[str] = set()
        self.completed: set[int] = set()  # of the doubtful traces
        self.unchecked: set[int] = set()  # the others
        self.discarded: set[int] = set()
        self.obstacle = ""  # why some files are unrestored

    def plan(self, state: RunState, attempt: Attempt | None) -> Entry | None:
        """Return the entry that mends the run. Without an attempt, only work out what it would do."""
        damaged = self._damaged & state.files.keys()
        if not damaged and not self._doubtful:
            return None
        contents = Contents(self._storage, state, damaged)
        doubtful, lost = self._doubtful & contents.sources.keys(), contents.traces_of(damaged)
        search = self._finder.search(state, contents.sources)
        found = {trace for trace_ids, _ in search.find(lost | doubtful) for trace in trace_ids}
        # A source that is only out of reach may still hold them.
        may_discard = self._discard and not search.failures
        self.discarded = lost - found if may_discard else set()
        self.unrestored = set() if may_discard else _blocked(contents, lost - found)
        if self.unrestored:
            self.obstacle = _obstacle(contents, lost - found, search.failures)
        again = found - contents.traces_of(self.unrestored)
        self.restored, self.completed, self.unchecked = damaged - self.unrestored, doubtful & again, doubtful - found
        # A lost log may have been all that knew where the run comes from.
        folders = sorted(set(folders_of(contents.sources.values())) - set(state.folders)) if self._doubtful else []
        if attempt is None or not (self.restored or again or folders):
            return None
        swap = Swap(attempt, removed=sorted(self.restored))
        swap.remove(again | self.discarded, contents.healthy)
        for trace_ids, tables in search.find(again):
            again = again.difference(trace_ids)
            swap.add(tables)
        if again:
            raise search.vanished()
        return self._finished(replace(swap.entry(), folders=folders), state)

    def _finished(self, entry: Entry, state: RunState) -> Entry:
        if not (entry.add or state.files.keys() - set(entry.remove)):  # as after a drop
            entry = replace(entry, labels=dict.fromkeys(state.labels, ""))
        if not self.discarded:
            return entry
        # Forget them, and how far each source was read, so that an export adds them again if they turn up.
        sources = {url: replace(record, offset=0, version="") for url, record in state.sources.items()}
        traces = sorted(state.traces - self.discarded)
        return replace(entry, reset=True, traces=traces, sources=sources, folders=[*state.folders, *entry.folders])


def _blocked(contents: Contents, traces: set[int]) -> set[str]:
    """Return the files that must stay as they are: those with one of the traces, or with a trace of such a file."""
    blocked = {path for path, held in contents.damaged.items() if held is None}
    while more := {path for path, held in contents.damaged.items() if held and held & traces} - blocked:
        blocked |= more
        traces = contents.traces_of(blocked)
    return blocked


def _obstacle(contents: Contents, traces: set[int], failures: list[str]) -> str:
    if failures:
        return f", since a source cannot be read: {failures[0]}. Try again, or give --source if it has moved"
    steps = sorted({step for trace in traces if (step := contents.steps.get(trace)) is not None})
    sources = sorted({contents.sources[trace] for trace in traces & contents.sources.keys()})
    details = [f"steps {steps[0]} to {steps[-1]}"] if len(steps) > 1 else [f"step {step}" for step in steps]
    if sources:
        details.append(f"from {units.listed(sources, 3)}")
    needed = units.counted(len(traces), "trace") if traces else "some rows"
    if details:
        needed += f" ({', '.join(details)})"
    return (
        f" without the sources of {needed}. Give --source if they have moved, or --discard to remove just those traces"
    )
