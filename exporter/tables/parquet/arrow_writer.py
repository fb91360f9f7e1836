"""Write Parquet with Arrow's writer: the page encoder's test oracle, and the writer without a compiler."""

import pyarrow as pa
import pyarrow.parquet as pq

from exporter.tables.arrays import used_text
from exporter.tables.parquet.row_groups import PRUNING_COLUMNS, ZSTD_LEVEL, row_groups, signed
from exporter.tables.picked import Part, as_batch


def encode(table: Part) -> bytes:
    schema, sink = pa.schema(map(signed, table.schema)), pa.BufferOutputStream()
    integers = [field.name for field in schema if pa.types.is_integer(field.type)]
    others = [f.name + (".list.element" if pa.types.is_list(f.type) else "") for f in schema if f.name not in integers]
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level=ZSTD_LEVEL,
        use_dictionary=others,
        column_encoding=dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
        write_statistics=list(PRUNING_COLUMNS),
        write_page_checksum=True,
        store_schema=False,  # so that readers see plain strings
    ) as writer:
        for group in map(as_batch, row_groups(table)):
            # Arrow would copy a whole dictionary into each row group, with other devices' and steps' strings.
            writer.write_table(
                pa.table([used_text(column) for column in group.columns], schema=table.schema).cast(schema)
            )
    return bytes(sink.getvalue().to_pybytes())
