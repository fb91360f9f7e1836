"""All that the rules need of a profile apart from its events."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.tables.arrays import as_one_array, python_values, texts_with

# A recorded time beyond these comes from a broken clock. Within them, a start plus a length fits 64 bits.
_LONGEST_NS, _LATEST_NS, _LATEST_EPOCH_NS = 10**17, 9 * 10**18, 4 * 10**18
_FIRST_DATE_NS = 1_262_304_000 * 10**9  # a time before 2010 counts from something other than 1970
_TELLING_LINES = re.compile(
    r"Stream #|tf_data_(iterator_get)?|(XLA|Sparse Core) (Ops|Modules)\Z"
    r"|((Sparse Core )?Steps|Async XLA Ops|XLA TraceMe)\Z"
)
_TELLING_PLANES = re.compile("/device:(GPU)?")


class Line(NamedTuple):
    plane_index: int = -1
    line_index: int = -1
    plane: str = ""
    device: str = ""
    name: str = ""
    start_ns: int | None = None  # since 1970, if the profile says when it began
    prefixes: tuple[str, str] = "", ""  # the prefixes of the plane's name and the line's name that the rules test


def is_a_date(ns: int) -> bool:
    return _FIRST_DATE_NS <= ns <= _LATEST_EPOCH_NS


class Outline:
    def __init__(self, tables: Mapping[str, pa.Table]) -> None:
        self._tables = tables
        ((self.run, self.trace_id, self.host, self.errors, self.warnings),) = self.rows(
            "xplane_spaces", "run", "trace_id", "host", "errors", "warnings"
        )
        self.planes = {
            index: (name, device) for index, name, device in self.rows("xplane_planes", "plane_index", "name", "device")
        }
        self.plane_stats = self.numbers("profile_start_time", "profile_stop_time", "dropped_traces")
        began, ended = (
            max((value for _, name, value in self.plane_stats if name == wanted), default=-1)
            for wanted in ("profile_start_time", "profile_stop_time")
        )
        epoch = began if 0 <= began <= _LATEST_EPOCH_NS else None
        self.lines: dict[tuple[int, int], Line] = {}
        recorded = self.rows("xplane_lines", "plane_index", "line_index", "name", "timestamp_ns")
        for plane_index, index, name, ns in recorded:
            # Early profilers state no start, but count their lines from 1970.
            start = (epoch or 0) + ns if abs(ns) <= _LONGEST_NS else ns if 0 <= ns <= _LATEST_NS else None
            plane, device = self.planes[plane_index]
            of_plane, of_line = _TELLING_PLANES.match(plane), _TELLING_LINES.match(name)
            prefixes = of_plane[0] if of_plane else "", of_line[0] if of_line else ""
            self.lines[plane_index, index] = Line(plane_index, index, plane, device, name, start, prefixes)
        dates = [epoch] if epoch and is_a_date(epoch) else [ns for *_, ns in recorded if is_a_date(ns)]
        self.start_ns, self.end_ns = min(dates, default=epoch), ended if epoch is not None and epoch < ended else None

    def rows(self, table: str, *columns: str, named: tuple[str, ...] = ()) -> list[tuple[Any, ...]]:
        """Return some columns of a small table as tuples. With `named`, only rows with one of those names."""
        rows = self._tables[table]
        if named and rows:
            names = as_one_array(rows["name"])
            rows = rows.select(columns).filter(pc.is_in(names.dictionary, pa.array(named)).take(names.indices))
        return list(zip(*(python_values(rows[name]) for name in columns), strict=True)) if rows else []

    def numbers(self, *names: str) -> list[tuple[int, str, int]]:
        stats = self.rows("xplane_plane_stats", "plane_index", "name", "int64_value", "uint64_value", named=names)
        return [(plane, name, signed or unsigned or 0) for plane, name, signed, unsigned in stats]

    @cached_property
    def metadata(self) -> dict[tuple[int, int], tuple[str | None, str | None]]:
        """Each entry's name and display name, by its plane and its key."""
        entries = self.rows("xplane_event_metadata", "plane_index", "metadata_id", "name", "display_name")
        return {(plane, key): (name, shown) for plane, key, name, shown in entries}

    @cached_property
    def names(self) -> dict[tuple[int, int], str | None]:
        return {key: name for key, (name, _) in self.metadata.items()}

    def texts_with(self, character: str) -> list[str]:
        """Return the names and text values in the small tables that contain `character`."""
        columns = (
            chunk for table in self._tables.values() if table for column in table.columns for chunk in column.chunks
        )
        texts = [c for c in columns if isinstance(c, pa.DictionaryArray) and c.type.value_type == pa.string()]
        return texts_with(character, texts)
