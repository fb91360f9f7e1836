"""The lines of a Delta commit, which its protocol calls actions."""

import json
import time
from functools import cache
from typing import Any

from exporter.lake.layout import RUNS_TABLE
from exporter.lake.records import DataFile
from exporter.tables import declarations

Action = dict[str, Any]

# Other engines do not know this feature, so they refuse to write. Their VACUUM would delete unpublished files.
PROTOCOL: Action = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["steplakeOwned"]}}

_TYPES = {
    "binary": "binary",
    "bool": "boolean",
    "double": "double",
    "float": "float",
    "int32": "integer",
    "int64": "long",
    "string": "string",
    "uint32": "long",
    "uint64": "decimal(20,0)",
}
_RUNS_COLUMNS = {
    "run": "string",
    "labels": {"type": "map", "keyType": "string", "valueType": "string", "valueContainsNull": True},
}


def _type_of(column: declarations.Column) -> object:
    item = _TYPES[column.item_type]
    return {"type": "array", "elementType": item, "containsNull": True} if column.is_list else item


@cache
def schema_of(table: str) -> str:
    """Return a table's Delta schema as JSON. Every column is nullable, since older files may lack it."""
    types = _RUNS_COLUMNS if table == RUNS_TABLE else {c.name: _type_of(c) for c in declarations.table(table).columns}
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in types.items()]
    return as_json({"type": "struct", "fields": fields})


def metadata(table: str, table_id: str) -> Action:
    """Return a table's metaData action. It declares no partitions: engines skip files by their statistics instead."""
    return {
        "metaData": {
            "id": table_id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": schema_of(table),
            "partitionColumns": [],
            "configuration": {},
            "createdTime": _now_ms(),
        }
    }


def path_in_table(file: DataFile) -> str:
    return file.path.partition("/")[2]


def statistics(run: str, file: DataFile) -> dict[str, Any]:
    has_steps = file.step_min is not None
    return {
        "numRecords": file.rows,
        "minValues": {"run": run} | ({"step": file.step_min} if has_steps else {}),
        "maxValues": {"run": run} | ({"step": file.step_max} if has_steps else {}),
        "nullCount": {"run": 0, "step": file.step_nulls},
    }


def add(path: str, size: int, stats: dict[str, Any]) -> Action:
    fields = {"path": path, "partitionValues": {}, "size": size, "modificationTime": _now_ms(), "dataChange": True}
    return {"add": fields | {"stats": as_json(stats)}}


def remove(path: str) -> Action:
    return {"remove": {"path": path, "deletionTimestamp": _now_ms(), "dataChange": True}}


def commit_info() -> Action:
    return {"commitInfo": {"timestamp": _now_ms(), "operation": "WRITE", "engineInfo": "steplake"}}


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _now_ms() -> int:
    return time.time_ns() // 10**6
