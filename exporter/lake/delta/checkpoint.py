"""A Delta checkpoint: all of a table's actions in one Parquet file."""

import pyarrow as pa
import pyarrow.parquet as pq

from exporter.lake.delta.actions import Action

_TEXT, _NUMBER = pa.string(), pa.int64()
_PAIRS, _NAMES = pa.map_(_TEXT, _TEXT), pa.list_(_TEXT)
_ACTIONS = {
    "txn": {"appId": _TEXT, "version": _NUMBER, "lastUpdated": _NUMBER},
    "add": {
        "path": _TEXT,
        "partitionValues": _PAIRS,
        "size": _NUMBER,
        "modificationTime": _NUMBER,
        "dataChange": pa.bool_(),
        "stats": _TEXT,
    },
    "remove": {"path": _TEXT, "deletionTimestamp": _NUMBER, "dataChange": pa.bool_()},
    "metaData": {
        "id": _TEXT,
        "format": pa.struct({"provider": _TEXT, "options": _PAIRS}),
        "schemaString": _TEXT,
        "partitionColumns": _NAMES,
        "configuration": _PAIRS,
        "createdTime": _NUMBER,
    },
    "protocol": {"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32(), "writerFeatures": _NAMES},
}
_SCHEMA = pa.schema({name: pa.struct(fields) for name, fields in _ACTIONS.items()})


def encode(actions: list[Action]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(actions, _SCHEMA), sink, store_schema=False, write_page_checksum=True)
    return bytes(sink.getvalue().to_pybytes())


def decode(data: bytes) -> list[Action]:
    """Return a checkpoint's actions, or raise ValueError if the file is damaged."""
    try:
        table = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read(use_threads=False)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(str(error)) from None
    return [{name: action} for name in _ACTIONS for action in table[name].drop_null().to_pylist()]
