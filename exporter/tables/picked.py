"""Rows of a table in another order, without a copy of all of them at once."""

from typing import TypeAlias

import pyarrow as pa

from exporter.tables.arrays import taken, whole


class Picked:
    """Has as much of a table's interface as writing needs. Rows are copied as they are sliced."""

    def __init__(self, table: pa.Table, rows: pa.Array) -> None:
        """Each column of the table should be one chunk."""
        self._table, self._rows = table, rows
        self.schema, self.num_rows = table.schema, len(rows)

    def column(self, name: str) -> pa.Array:
        return taken(whole(self._table[name]), self._rows)

    def slice(self, offset: int = 0, length: int | None = None) -> pa.Table:
        rows = self._rows.slice(offset, length)
        return pa.table([taken(whole(column), rows) for column in self._table.columns], schema=self.schema)


Part: TypeAlias = pa.Table | Picked
