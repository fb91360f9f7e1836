"""Make up for what only a lost log knew: where a run came from, and whether any of its files is gone too."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from exporter.jobs.repair.sources import Originals, folders_of
from exporter.jobs.swap import Swap
from exporter.lake.commit import Attempt
from exporter.lake.data_file import read_file
from exporter.lake.records import Entry
from exporter.tables import declarations


def claim_folders(attempt: Attempt) -> Entry | None:
    """Or else another folder of the same name would merge with the run."""
    if attempt.state.folders:
        return None
    folders = folders_of(_sources(attempt).values())
    return Entry(attempt.state.run, folders=folders) if folders else None


class Completing:
    """Exports those traces afresh that have fewer rows than their sources give."""

    def __init__(self, originals: Originals, trace_ids: set[int]) -> None:
        self._originals, self._trace_ids = originals, trace_ids
        self.completed: set[int] = set()
        self.unchecked: set[int] = set()

    def plan(self, attempt: Attempt) -> Entry | None:
        state, sources = attempt.state, _sources(attempt)
        wanted = self._trace_ids & sources.keys()
        likely = sorted({sources[trace] for trace in wanted})
        stored = _rows((f.place.table, read_file(attempt.storage, f, ["trace_id"])) for f in state.files.values())
        given, self.unchecked = Counter[tuple[str, int]](), set(wanted)
        for trace_ids, tables in self._originals.find(state, wanted, likely, must_reach=False):
            self.unchecked.difference_update(trace_ids)
            given.update(_rows(tables.items()))
        if not (short := {trace for _, trace in given - stored}):
            return None
        self.completed |= short
        swap = Swap(attempt)
        swap.remove(short, state.files.values())
        for trace_ids, tables in self._originals.find(state, short, likely):
            short.difference_update(trace_ids)
            swap.add(tables)
        return None if short else swap.entry()  # unless a source has gone just now


def _sources(attempt: Attempt) -> dict[int, str]:
    files = (file for file in attempt.state.files.values() if file.place.table == "traces")
    tables = (read_file(attempt.storage, file, ["trace_id", "source"]) for file in files)
    return {row["trace_id"]: row["source"] for table in tables for row in table.to_pylist()}


def _rows(tables: Iterable[tuple[str, pa.Table]]) -> Counter[tuple[str, int]]:
    """Count each trace's rows in the tables of facts. `refresh` sees to the others."""
    facts = {table.name for table in declarations.all_tables() if table.rows}
    counts: Counter[tuple[str, int]] = Counter()
    for name, table in tables:
        for found in pc.value_counts(table["trace_id"]).to_pylist() if name in facts else ():
            counts[name, found["values"]] += found["counts"]
    return counts
