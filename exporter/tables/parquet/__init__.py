"""Encode Arrow tables as Parquet, with the C page encoder, or with Arrow's writer if the encoder was not compiled.

Choices made for speed:
- The page encoder is in C. Arrow's writer spends 10 ns or more on each value, even in a constant column, and Python is
  too slow per page for small files. Arrow's writer is the test oracle and the fallback.
- Scattered rows are encoded in place. A profile is ordered by line but stored by step, and Arrow's `take` costs as much
  as the encoding.
- Integers are delta-encoded, and zstd runs at level 1. Neighbouring times are close, and the rest is mostly noise.
- Only `run`, `step`, `trace_id` and `device` have statistics, since only they let a reader skip data.
"""

from functools import cache
from importlib.util import find_spec

import pyarrow as pa

from exporter.tables.arrays import as_one_array, with_columns
from exporter.tables.picked import Part

_HASHES = "op_id"  # few distinct values over a wide range, so dictionary encoding suits them best


@cache
def _is_compiled() -> bool:
    return find_spec("exporter.tables.parquet._pages") is not None


def encode(table: Part) -> bytes:
    if isinstance(table, pa.Table) and _HASHES in table.schema.names and table[_HASHES].type == pa.int64():
        table = with_columns(table, **{_HASHES: as_one_array(table[_HASHES]).dictionary_encode()})
    if _is_compiled():
        from exporter.tables.parquet import encoder

        # The encoder returns None for an unknown type, which compaction may meet in a later release's files.
        if data := encoder.encode(table):
            return data
    from exporter.tables.parquet import arrow_writer

    return arrow_writer.encode(table)
