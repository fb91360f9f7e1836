"""Arrow tables to Parquet bytes: by the C page encoder, or by Arrow's writer where that was not compiled."""

from functools import cache
from importlib.util import find_spec

import pyarrow as pa

ROW_GROUP_ROWS = 65_536
PRUNING_COLUMNS = ("run", "step", "trace_id", "device")  # only these get statistics
ZSTD_LEVEL = 1


def row_groups(table: pa.Table) -> list[pa.Table]:
    """Cut a table into equal row groups, each with one array for a column."""
    if 0 < table.num_rows <= ROW_GROUP_ROWS:
        return [table.combine_chunks()]
    count = -(-table.num_rows // ROW_GROUP_ROWS)
    edges = [table.num_rows * index // count for index in range(1, count + 1)]
    return [table.slice(start, end - start).combine_chunks() for start, end in zip([0, *edges], edges, strict=False)]


@cache
def _is_compiled() -> bool:
    return find_spec("exporter.parquet._pages") is not None


def encode(table: pa.Table) -> bytes:
    if _is_compiled():
        from exporter.parquet import native

        # Compaction may meet a type that only a later release declares.
        if all(map(native.is_supported, table.schema)):
            return native.encode(table)
    from exporter.parquet import library

    return library.encode(table)
