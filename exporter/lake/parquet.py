"""Write one Parquet file, tuned for traces: see docs/performance.md for the reasons."""

import google_crc32c
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from exporter.lake.layout import DataPath
from exporter.lake.state import DataFile
from exporter.lake.store import Store
from exporter.sources.position import fingerprint

ROW_GROUP_ROWS = 65_536
_PRUNING_COLUMNS = ["run", "step", "trace_id", "device"]
_SMALL_DICTIONARY = 64


def _without_unused_text(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """The writer copies a whole dictionary into each row group, with other devices' and steps' strings."""
    if not pa.types.is_dictionary(column.type):
        return column
    if column.num_chunks == 1 and len(column.chunk(0).dictionary) <= _SMALL_DICTIONARY:
        return column
    array = column.combine_chunks()
    if len(array.dictionary) <= _SMALL_DICTIONARY:
        return array
    used = array.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, array.dictionary.take(used.dictionary), safe=False)


def encode(table: pa.Table) -> bytes:
    schema = table.schema
    integers = [field.name for field in schema if pa.types.is_integer(field.type)]
    others = [
        f"{f.name}.list.element" if pa.types.is_list(f.type) else f.name for f in schema if f.name not in integers
    ]
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=others,
        column_encoding=dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
        write_statistics=_PRUNING_COLUMNS,
        dictionary_pagesize_limit=32 * 2**20,
        write_batch_size=ROW_GROUP_ROWS,
        store_schema=False,  # so that readers see plain strings
    ) as writer:
        groups = -(-table.num_rows // ROW_GROUP_ROWS)
        for group in range(groups):
            start, end = (table.num_rows * edge // groups for edge in (group, group + 1))
            columns = [_without_unused_text(column) for column in table.slice(start, end - start).columns]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))
    return bytes(sink.getvalue().to_pybytes())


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
