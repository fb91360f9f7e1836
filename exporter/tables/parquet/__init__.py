"""Arrow tables to Parquet bytes: by the C page encoder, or by Arrow's writer where that was not compiled."""

from functools import cache
from importlib.util import find_spec

from exporter.tables.picked import Part


@cache
def _is_compiled() -> bool:
    return find_spec("exporter.tables.parquet._pages") is not None


def encode(table: Part) -> bytes:
    if _is_compiled():
        from exporter.tables.parquet import encoder

        # Compaction may meet a type that only a later release declares.
        if data := encoder.encode(table):
            return data
    from exporter.tables.parquet import arrow_writer

    return arrow_writer.encode(table)
