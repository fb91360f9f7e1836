"""What both writers put in a file."""

from collections.abc import Iterator
from itertools import pairwise

from exporter.tables.picked import Part

ROW_GROUP_ROWS = 65_536
PRUNING_COLUMNS = ("run", "step", "trace_id", "device")  # only these get statistics
ZSTD_LEVEL = 1


def row_groups(table: Part) -> Iterator[Part]:
    """Cut a table into equal row groups."""
    if 0 < table.num_rows <= ROW_GROUP_ROWS:
        return iter([table])
    count = -(-table.num_rows // ROW_GROUP_ROWS)
    edges = [table.num_rows * index // count for index in range(1, count + 1)]
    return (table.slice(start, end - start) for start, end in pairwise([0, *edges]))
