"""Arrow tables to Parquet bytes: by the C page encoder, or by Arrow's writer where that was not compiled."""

from functools import cache
from importlib.util import find_spec

import pyarrow as pa

from exporter.tables.arrays import whole, with_columns
from exporter.tables.picked import Part

_HASHES = "op_id"  # a few values that lie far apart, which a dictionary stores best


@cache
def _is_compiled() -> bool:
    return find_spec("exporter.tables.parquet._pages") is not None


def encode(table: Part) -> bytes:
    if isinstance(table, pa.Table) and _HASHES in table.schema.names and table[_HASHES].type == pa.int64():
        table = with_columns(table, **{_HASHES: whole(table[_HASHES]).dictionary_encode()})
    if _is_compiled():
        from exporter.tables.parquet import encoder

        # Compaction may meet a type that only a later release declares.
        if data := encoder.encode(table):
            return data
    from exporter.tables.parquet import arrow_writer

    return arrow_writer.encode(table)
