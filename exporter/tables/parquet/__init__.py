"""Arrow tables to Parquet bytes: by the C page encoder, or by Arrow's writer where that was not compiled.

Choices made for speed:

- A page encoder in C: Arrow's writer spends 10 ns or more on each value, even of a constant column, and Python too much
  on each page of a small file. It remains the oracle and the fallback.
- Scattered rows are encoded where they lie: A profile comes line by line and is stored step by step, and Arrow's `take`
  cost as much as the encoding.
- Delta-encoded integers and zstd 1: Times are close to their neighbours, and most of what is left is noise.
- Statistics on four columns only: Only `run`, `step`, `trace_id` and `device` let a reader skip anything.
"""

from functools import cache
from importlib.util import find_spec

import pyarrow as pa

from exporter.tables.arrays import as_one_array, with_columns
from exporter.tables.picked import Part

_HASHES = "op_id"  # a few values that lie far apart, which a dictionary stores best


@cache
def _is_compiled() -> bool:
    return find_spec("exporter.tables.parquet._pages") is not None


def encode(table: Part) -> bytes:
    if isinstance(table, pa.Table) and _HASHES in table.schema.names and table[_HASHES].type == pa.int64():
        table = with_columns(table, **{_HASHES: as_one_array(table[_HASHES]).dictionary_encode()})
    if _is_compiled():
        from exporter.tables.parquet import encoder

        # Compaction may meet a type that only a later release declares.
        if data := encoder.encode(table):
            return data
    from exporter.tables.parquet import arrow_writer

    return arrow_writer.encode(table)
