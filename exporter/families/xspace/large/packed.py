"""Keep a number for each of many millions of events."""

import pyarrow as pa
import pyarrow.parquet as pq

from exporter.tables.arrays import whole
from exporter.tables.parquet import encode


class Packed:
    """Neighbours have close values, which Parquet stores in a few bits."""

    def __init__(self, **columns: pa.Array) -> None:
        self._data = encode(pa.table(columns))

    def unpack(self) -> list[pa.Array]:
        return [whole(column) for column in pq.ParquetFile(pa.BufferReader(self._data)).read(use_threads=False)]
