"""Store each op once in its run, so that a join with op_kinds cannot repeat rows."""

import threading
from collections.abc import Iterable, Mapping
from functools import partial
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.threads import map_all
from exporter.lake.data_file import read_file
from exporter.lake.records import DataFile
from exporter.storage.filesystem import Storage

TABLE = "op_kinds"

# Data files never change, so a Writer reads each once, and not at every commit. An entry lives as long as its key.
_STORED_IDS = WeakKeyDictionary[DataFile, pa.Array]()


class NewOps:
    """Collects the rows of op_kinds that one commit's batches give. Any thread may add to it."""

    def __init__(self) -> None:
        self.tables: list[pa.Table] = []
        self._ids: set[int] = set()
        self._lock = threading.Lock()

    def add(self, rows: pa.Table) -> None:
        with self._lock:
            places = {op_id: place for place, op_id in enumerate(rows["op_id"].to_pylist()) if op_id not in self._ids}
            if places:
                self._ids.update(places)
                self.tables.append(rows if len(places) == len(rows) else rows.take(sorted(places.values())))

    def take_from(self, tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
        """Collect the op_kinds rows among these tables, and return the other tables."""
        if TABLE in tables:
            self.add(tables[TABLE])
        return {name: rows for name, rows in tables.items() if name != TABLE}

    def missing_from(self, storage: Storage, stored: Iterable[DataFile]) -> dict[str, pa.Table]:
        """Return an op_kinds table of the collected ops that the `stored` files lack, or {} if there are none."""
        if not self.tables:
            return {}
        rows = pa.concat_tables(self.tables, promote_options="permissive")
        ids = {file: _STORED_IDS.get(file) for file in stored if file.place.table == TABLE}
        unread = [file for file, known in ids.items() if known is None]
        tables = map_all(partial(read_file, storage, columns=["op_id"]), unread, storage.threads)
        for file, table in zip(unread, tables, strict=True):
            ids[file] = _STORED_IDS[file] = table["op_id"].combine_chunks()
        if ids:
            rows = rows.filter(pc.invert(pc.is_in(rows["op_id"], pa.concat_arrays([*ids.values()]))))
        return {TABLE: rows} if rows.num_rows else {}
