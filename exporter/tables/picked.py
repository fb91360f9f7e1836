"""A selection of a table's rows, in any order, which the page encoder writes without copying."""

from typing import TypeAlias

import pyarrow as pa

from exporter.tables.arrays import take_rows


class Picked:
    """The part of a table's interface that the writers need. `rows` holds 64-bit indices into the batch."""

    def __init__(self, batch: pa.RecordBatch, rows: pa.Array) -> None:
        self.batch, self.rows = batch, rows
        self.schema, self.num_rows = batch.schema, len(rows)

    def column(self, name: str) -> pa.Array:
        return take_rows(self.batch[name], self.rows)

    def slice(self, offset: int, length: int) -> "Picked":
        return Picked(self.batch, self.rows.slice(offset, length))


Part: TypeAlias = pa.Table | Picked


def as_table(part: Part) -> pa.Table:
    if isinstance(part, Picked):
        return pa.table([take_rows(column, part.rows) for column in part.batch.columns], schema=part.schema)
    return part


def as_batch(part: Part) -> pa.RecordBatch:
    """Return a non-empty part as one batch, copying only if its rows are not contiguous."""
    table = as_table(part)
    batches = table.to_batches()
    (batch,) = batches if len(batches) == 1 else table.combine_chunks().to_batches()
    return batch
