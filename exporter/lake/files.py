"""Write one data file, and describe it for the log."""

import google_crc32c
import pyarrow as pa
import pyarrow.compute as pc

from exporter.lake.layout import DataPath
from exporter.lake.state import DataFile
from exporter.lake.store import Store
from exporter.parquet import encode
from exporter.sources.position import fingerprint


def write_file(store: Store, place: DataPath, table: pa.Table) -> DataFile:
    data = encode(table)
    steps = pc.min_max(table["step"]).as_py()
    store.put(str(place), data, f"{place.run_key}.{place.number}")
    columns = fingerprint(",".join(table.column_names).encode())
    return DataFile(
        str(place), table.num_rows, len(data), google_crc32c.value(data), columns, steps["min"], steps["max"]
    )


def empty_file() -> bytes:
    """DuckDB cannot read an empty list of files, so views.sql always lists this one."""
    return encode(pa.table({"run": pa.array([], pa.string())}))
