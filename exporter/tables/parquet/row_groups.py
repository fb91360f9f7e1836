"""What both writers put in a file."""

from collections.abc import Iterator
from itertools import pairwise

import pyarrow as pa

from exporter.tables.picked import Part

ROW_GROUP_ROWS = 65_536
PRUNING_COLUMNS = ("run", "step", "trace_id", "device")  # only these get statistics
ZSTD_LEVEL = 1


def row_groups(table: Part) -> Iterator[pa.RecordBatch]:
    """Cut a table into equal row groups, one at a time since each may be a copy."""
    if isinstance(table, pa.Table) and 0 < table.num_rows <= ROW_GROUP_ROWS:
        return iter([_as_batch(table)])
    count = -(-table.num_rows // ROW_GROUP_ROWS)
    edges = [table.num_rows * index // count for index in range(1, count + 1)]
    return (_as_batch(table.slice(start, end - start)) for start, end in pairwise([0, *edges]))


def _as_batch(table: pa.Table) -> pa.RecordBatch:
    batches = table.to_batches()
    (batch,) = batches if len(batches) == 1 else table.combine_chunks().to_batches()
    return batch
