"""The row groups, settings and types that both Parquet writers use."""

from collections.abc import Iterator
from itertools import pairwise

import pyarrow as pa

from exporter.tables.picked import Part

ROW_GROUP_ROWS = 65_536
PRUNING_COLUMNS = ("run", "step", "trace_id", "device")  # only these get statistics
ZSTD_LEVEL = 1
# Most engines refuse Parquet's unsigned types, or read them as negative.
SIGNED_TYPES = {pa.uint32(): pa.int64(), pa.uint64(): pa.decimal128(20, 0)}


def row_groups(table: Part) -> Iterator[Part]:
    """Cut a table into equal row groups."""
    if 0 < table.num_rows <= ROW_GROUP_ROWS:
        return iter([table])
    count = -(-table.num_rows // ROW_GROUP_ROWS)
    edges = [table.num_rows * index // count for index in range(1, count + 1)]
    return (table.slice(start, end - start) for start, end in pairwise([0, *edges]))


def signed(field: pa.Field) -> pa.Field:
    """Return the field with the type that it has in a file."""
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(signed(field.type.value_field)))
    return field.with_type(SIGNED_TYPES.get(field.type, field.type))
