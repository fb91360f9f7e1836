"""Build one log entry that replaces some of a run's rows."""

from collections.abc import Iterable
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from exporter.lake.commit import Attempt
from exporter.lake.data_file import read_file, traces_in, write_file, write_tables
from exporter.lake.records import DataFile, Entry


class Swap:
    def __init__(self, attempt: Attempt, removed: Iterable[str] = (), first_serial: int = 0) -> None:
        self._storage, self._run = attempt.storage, attempt.state.run
        self._patterns = (attempt.begin_writing()._replace(serial=serial) for serial in count(first_serial))
        self._removed, self._added = list(removed), list[DataFile]()

    def add(self, tables: dict[str, pa.Table]) -> None:
        tables = {name: table for name, table in tables.items() if table.num_rows}
        self._added += write_tables(self._storage, next(self._patterns), tables)

    def remove(self, traces: set[int], files: Iterable[DataFile]) -> set[int]:
        """Rewrite the files that hold any of these traces, leaving those traces out. Return the ids that were found."""
        found: set[int] = set()
        for file in files if traces else ():
            held = set(traces_in(self._storage, file))
            if held & traces:
                found |= held & traces
                self._removed.append(file.path)
                if held - traces:
                    rest = _without_traces(read_file(self._storage, file), traces)
                    new = next(self._patterns)
                    place = file.place._replace(number=new.number, token=new.token, serial=new.serial)
                    self._added.append(write_file(self._storage, place, rest, file.rule))
        return found

    def entry(self) -> Entry:
        return Entry(self._run, add=self._added, remove=self._removed)


def _without_traces(table: pa.Table, traces: set[int]) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table["trace_id"], pa.array(traces, pa.int64()))))
