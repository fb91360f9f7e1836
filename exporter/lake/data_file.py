"""Write and read data files."""

from collections.abc import Mapping

import google_crc32c
import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.errors import SteplakeError
from exporter.base.threads import map_all
from exporter.lake.layout import NO_STEP, DataPath, path_key
from exporter.lake.partition import split
from exporter.lake.records import DataFile, fingerprint
from exporter.storage.filesystem import Storage
from exporter.tables import declarations
from exporter.tables.parquet import encode


def write_tables(
    storage: Storage,
    pattern: DataPath,
    tables: Mapping[str, pa.Table],
    groups: list[list[int]],
    rules: Mapping[str, int],
) -> list[DataFile]:
    """Write a file for each table, group of steps and device. `rules` has the rule version of derived tables."""
    step_from = {step: str(group[0]) for group in groups for step in group}
    parts = []
    for name, table in tables.items():
        levels = declarations.table(name).partition
        group_of_step: Mapping[int, str | None] = step_from if "step" in levels else dict.fromkeys(step_from)
        for group, device, part in split(table, group_of_step, "device" in levels):
            place = pattern._replace(
                table=name,
                step_from=(group or NO_STEP) if "step" in levels else None,
                device_key=None if device is None else path_key(device),
            )
            parts.append((place, part, rules.get(name, 0)))
    return map_all(lambda part: write_file(storage, *part), parts, storage.threads)


def read_file(storage: Storage, file: DataFile, columns: list[str] | None = None) -> pa.Table:
    """Return a committed file's rows, with its text as dictionaries."""
    import pyarrow.parquet as pq

    data = storage.read(file.path)
    if google_crc32c.value(data) != file.crc32c:
        raise SteplakeError(f"{file.path} is damaged; run `steplake verify`")
    text = [field.name for field in pq.read_schema(pa.BufferReader(data)) if field.type == pa.string()]
    return pq.ParquetFile(pa.BufferReader(data), read_dictionary=text).read(columns, use_threads=False)


def write_file(storage: Storage, place: DataPath, table: pa.Table, rule: int) -> DataFile:
    data = encode(table)
    steps = pc.min_max(table["step"]).as_py()
    storage.put(str(place), data, f"{place.run_key}.{place.number}")
    columns = fingerprint(",".join(table.column_names).encode())
    return DataFile(
        str(place), table.num_rows, len(data), google_crc32c.value(data), columns, steps["min"], steps["max"], rule
    )


def empty_file() -> bytes:
    """DuckDB cannot read an empty list of files, so views.sql always lists this one."""
    return encode(pa.table({"run": pa.array([], pa.string())}))


def is_empty_file(data: bytes) -> bool:
    import pyarrow.parquet as pq

    try:
        metadata = pq.read_metadata(pa.BufferReader(data))
    except (pa.ArrowException, OSError):
        return not data  # as a kill leaves it where files do not appear whole
    return bool(metadata.num_rows == 0 and metadata.schema.names == ["run"])
