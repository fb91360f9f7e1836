"""The XLA programs that a profile stores, which tell what each op is, where it came from and what it costs."""

import hashlib
import re
import threading
from collections import OrderedDict
from typing import Any, NamedTuple

import pyarrow as pa
from google.protobuf.message import DecodeError

from exporter.families.xspace.hlo import program
from exporter.families.xspace.outline import Outline
from exporter.tables.arrays import constant, from_rows, with_columns
from exporter.timings.tables import Tables

_PROGRAM = r"\((\d{1,20})\)$"
_MOST_REMEMBERED_BYTES = 8 * 2**20  # of cached tables; their rows as Python objects take several times more

Instructions = dict[str, dict[str, Any]]  # rows by name


class Programs(NamedTuple):
    instructions: dict[int | None, Instructions]  # by program id
    tables: list[Tables]
    unreadable: list[str]


class _Memory:
    """An LRU cache of decoded programs, since every host of a job stores the same programs."""

    def __init__(self) -> None:
        self._tables: OrderedDict[bytes, tuple[Tables, Instructions]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def decode(self, serialized: bytes) -> tuple[Tables, Instructions]:
        key = hashlib.blake2b(serialized).digest()
        with self._lock:
            if key not in self._tables:
                while self._bytes > _MOST_REMEMBERED_BYTES:
                    self._bytes -= _size(self._tables.popitem(last=False)[1][0])
                rows, whole, buffers = program.decode(serialized)
                found = {"xplane_instructions": rows, "xplane_programs": [whole], "xplane_buffers": buffers}
                tables = {name: from_rows(name, some) for name, some in found.items()}
                self._tables[key] = tables, {row["name"]: row for row in rows}
                self._bytes += _size(tables)
            self._tables.move_to_end(key)
            return self._tables[key]


def _size(tables: Tables) -> int:
    return sum(table.nbytes for table in tables.values())


_MEMORY = _Memory()


def stored_programs(outline: Outline, ran: set[int]) -> Programs:
    """Decode the programs whose ids are in `ran`. The profile also stores others that its process compiled earlier."""
    found, tables = Programs({}, [], []), {}
    columns, names = ("plane_index", "event_metadata_id", "bytes_value"), ("Hlo Proto", "HLO Proto", "hlo proto")
    for plane, key, serialized in outline.rows("xplane_metadata_stats", *columns, named=names):
        name = outline.names.get((plane, key)) or ""
        if (match := re.search(_PROGRAM, name)) and (number := int(match[1])) in ran:
            try:
                decoded, found.instructions[number] = _MEMORY.decode(serialized or b"")
            except (DecodeError, RecursionError):
                found.unreadable.append(name)
                continue
            tables[number] = {
                table_name: with_columns(
                    table,
                    run=constant(outline.run, table.num_rows),
                    trace_id=pa.repeat(pa.scalar(outline.trace_id, pa.int64()), table.num_rows),
                    module=constant(name[: match.start()], table.num_rows),
                    program_id=pa.repeat(pa.scalar(number, pa.uint64()), table.num_rows),
                )
                for table_name, table in decoded.items()
            }
    return found._replace(tables=[*tables.values()])
