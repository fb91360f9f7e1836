"""Write and read data files."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import google_crc32c
import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.threads import map_all
from exporter.lake import checksums
from exporter.lake.layout import FORMAT_VERSION, NO_STEP, DataPath, path_key
from exporter.lake.partition import distinct_values, split, step_groups
from exporter.lake.records import DataFile, fingerprint
from exporter.storage.filesystem import Storage
from exporter.tables import declarations
from exporter.tables.arrays import stored_type, with_columns
from exporter.tables.parquet import encode
from exporter.tables.parquet.row_groups import signed
from exporter.tables.picked import Part

TraceStep = tuple[int, int | None]  # a trace and a step
TraceRows = dict[int, dict[str, Any]]  # by trace id

_SYNCED_TOGETHER = 12


def write_tables(
    storage: Storage,
    pattern: DataPath,
    tables: Mapping[str, pa.Table],
    groups: list[list[int]] | None = None,
    threads: int = 1,
) -> list[DataFile]:
    """Write a file for each table, group of steps and device.

    Without `groups`, all steps form one group. Up to `threads` files are encoded at once.
    """
    if groups is None:
        least = [pc.min(table["step"]).as_py() for table in tables.values()]
        groups = step_groups(set(least) - {None}, None)
    firsts = [group[0] for group in groups]
    parts = []
    for name, table in tables.items():
        levels = declarations.table(name).partition
        for group, device, part in split(table, firsts if "step" in levels else None, "device" in levels):
            place = pattern._replace(
                table=name,
                step_from=(NO_STEP if group is None else str(group)) if "step" in levels else None,
                device_key=None if device is None else path_key(device),
            )
            parts.append((place, part, declarations.RULE_VERSION * declarations.table(name).derived))
    size = _SYNCED_TOGETHER if storage.is_local else 1
    some = (parts[start : start + size] for start in range(0, len(parts), size))
    written = map_all(partial(_write_files, storage, threads=threads), some, storage.threads)
    return [file for files in written for file in files]


def read_file(storage: Storage, file: DataFile, columns: list[str] | None = None) -> pa.Table:
    """Return a committed file's rows, with its text as dictionaries."""
    return as_declared(file.place.table, decode(checksums.read_checked(storage, file), columns))


def decode(data: bytes, columns: list[str] | None = None) -> pa.Table:
    return opened(data).read(columns, use_threads=False)


def as_declared(name: str, rows: pa.Table) -> pa.Table:
    """Cast the unsigned columns, which a file stores in a wider type, back to their declared types."""
    columns = declarations.table(name).columns if name in declarations.table_names() else ()
    unsigned = [c for c in columns if c.item_type.startswith("uint") and c.name in rows.column_names]
    return with_columns(rows, **{column.name: rows[column.name].cast(stored_type(column)) for column in unsigned})


def opened(data: bytes) -> Any:
    import pyarrow.parquet as pq

    text = [field.name for field in pq.read_schema(pa.BufferReader(data)) if field.type == pa.string()]
    return pq.ParquetFile(pa.BufferReader(data), read_dictionary=text, page_checksum_verification=True)


def has_unsigned_columns(data: bytes) -> bool:
    """Return whether a Parquet file has unsigned columns, as only a file of format 1 or 2 can."""
    return any(signed(field).type != field.type for field in opened(data).schema_arrow)


def write_file(storage: Storage, place: DataPath, table: pa.Table, rule: int) -> DataFile:
    return _write_files(storage, [(place, table, rule)])[0]


def _write_files(storage: Storage, parts: list[tuple[DataPath, Part, int]], threads: int = 1) -> list[DataFile]:
    contents = map_all(encode, [table for _, table, _ in parts], threads)
    encoded = [(str(place), data, table, rule) for (place, table, rule), data in zip(parts, contents, strict=True)]
    files, (first, *_) = [describe(*one) for one in encoded], parts[0]
    storage.put_all({path: data for path, data, *_ in encoded}, f"{first.run_key}.{first.number}")
    return files


def describe(path: str, data: bytes, table: Part, rule: int) -> DataFile:
    steps = pc.min_max(step_column := table.column("step")).as_py()
    columns = fingerprint(",".join(table.schema.names).encode())
    return DataFile(
        path,
        rows=table.num_rows,
        size=len(data),
        crc32c=google_crc32c.value(data),
        blocks=checksums.of_blocks(data),
        columns=columns,
        step_min=steps["min"],
        step_max=steps["max"],
        step_nulls=step_column.null_count,
        rule=rule,
        format=FORMAT_VERSION,
        traces=tuple(sorted(distinct_values([table.column("trace_id")]))),
    )


def traces_in(storage: Storage, file: DataFile) -> tuple[int, ...]:
    """Return the ids of the traces that have rows in a file, which is read only if the log does not say."""
    if file.traces is not None:
        return file.traces
    return tuple(pc.unique(read_file(storage, file, ["trace_id"])["trace_id"]).drop_null().to_pylist())


def trace_rows(storage: Storage, files: Iterable[DataFile]) -> TraceRows:
    """Return the rows of `traces` in these files, each with its file's `path`."""
    files = [file for file in files if file.place.table == "traces"]
    tables = zip(files, map_all(partial(read_file, storage), files, storage.threads), strict=True)
    return {row["trace_id"]: row | {"path": file.path} for file, table in tables for row in table.to_pylist()}


def trace_steps(table: pa.Table) -> list[TraceStep]:
    found = table.select(["trace_id", "step"]).group_by(["trace_id", "step"], use_threads=False).aggregate([])
    return list(zip(found["trace_id"].to_pylist(), found["step"].to_pylist(), strict=True))


def without_trace_steps(table: pa.Table, unwanted: set[TraceStep]) -> pa.Table:
    if not unwanted:
        return table
    rows = zip(table["trace_id"].to_pylist(), table["step"].to_pylist(), strict=True)
    return table.filter(pa.array([trace_step not in unwanted for trace_step in rows], pa.bool_()))


def empty_file() -> bytes:
    """Return a Parquet file with no rows. views.sql always lists it, since DuckDB cannot read an empty file list."""
    return encode(pa.table({"run": pa.array([], pa.string())}))


def is_empty_file(data: bytes) -> bool:
    import pyarrow.parquet as pq

    try:
        metadata = pq.read_metadata(pa.BufferReader(data))
    except (pa.ArrowException, OSError):
        return empty_file().startswith(data)  # truncated by a kill, on a store without atomic writes
    return bool(metadata.num_rows == 0 and metadata.schema.names == ["run"])
