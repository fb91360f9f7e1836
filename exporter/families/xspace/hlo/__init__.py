"""The XLA programs that a profile stores, which tell what each op is, where it came from and what it costs."""

import hashlib
import re
import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError

from exporter.families.xspace.events import Events
from exporter.families.xspace.hlo import program
from exporter.tables.arrays import from_rows, spread, with_columns

_TABLE = "xplane_instructions"
_PROGRAM = r"\((\d{1,20})\)$"
_MOST_REMEMBERED_BYTES = 64 * 2**20


@dataclass
class Programs:
    instructions: dict[int, pa.Table]  # by program id
    unreadable: list[str]

    @cached_property
    def opcodes(self) -> dict[int, dict[str, str]]:
        return {
            number: dict(zip(table["name"].to_pylist(), table["opcode"].to_pylist(), strict=True))
            for number, table in self.instructions.items()
        }


class _Memory:
    """Every host of a job stores the same programs, so a process decodes each once."""

    def __init__(self) -> None:
        self._tables: OrderedDict[bytes, pa.Table] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def decode(self, serialized: bytes) -> pa.Table:
        key = hashlib.blake2b(serialized).digest()
        with self._lock:
            if key not in self._tables:
                while self._bytes > _MOST_REMEMBERED_BYTES:
                    self._bytes -= self._tables.popitem(last=False)[1].nbytes
                self._tables[key] = from_rows(_TABLE, program.instruction_rows(serialized))
                self._bytes += self._tables[key].nbytes
            self._tables.move_to_end(key)
            return self._tables[key]


_MEMORY = _Memory()


def stored_programs(events: Events, run: str, trace_id: int) -> Programs:
    """A profile also stores every program that its process compiled earlier. Those are left out."""
    names = {
        (row["plane_index"], row["metadata_id"]): row["name"]
        for row in events.table("xplane_event_metadata", "plane_index", "metadata_id", "name", named=_PROGRAM)
    }
    found, ran = Programs({}, []), _programs_that_ran(events)
    columns = ("plane_index", "event_metadata_id", "bytes_value")
    for stat in events.table("xplane_metadata_stats", *columns, named="(?i)^hlo proto$"):
        name = names.get((stat["plane_index"], stat["event_metadata_id"]), "")
        if (match := re.search(_PROGRAM, name)) and (number := int(match[1])) in ran:
            try:
                table = _MEMORY.decode(stat["bytes_value"] or b"")
            except (DecodeError, RecursionError):
                found.unreadable.append(name)
                continue
            first = pa.repeat(pa.scalar(0, pa.int32()), table.num_rows)
            found.instructions[number] = with_columns(
                table,
                run=spread([run], first),
                trace_id=pa.repeat(pa.scalar(trace_id, pa.int64()), table.num_rows),
                module=spread([name[: match.start()]], first),
                program_id=pa.repeat(pa.scalar(number, pa.uint64()), table.num_rows),
            )
    return found


def _programs_that_ran(events: Events) -> set[int]:
    """A TPU's ops name their program in their metadata, and others in each event."""
    stats = events.table("xplane_metadata_stats", "device", "int64_value", "uint64_value", named="^program_id$")
    on_tpu = [stat["int64_value"] or stat["uint64_value"] or 0 for stat in stats if "/TPU:" in stat["device"]]
    return {number % 2**64 for number in (*on_tpu, *pc.unique(events.number("program_id")).drop_null().to_pylist())}


def all_instructions(programs: Programs) -> pa.Table:
    return pa.concat_tables([from_rows(_TABLE, []), *programs.instructions.values()]).combine_chunks()


def opcodes(events: Events, programs: Programs) -> pa.Array:
    """Return the opcode of each event that names an XLA op of a stored program."""
    names = events.xla_ops
    if names.null_count == len(names):
        return names
    numbers = events.number("program_id").dictionary_encode()
    count = len(names.dictionary)
    pairs = pc.add(pc.multiply(numbers.indices.cast(pa.int64()), count), names.indices).dictionary_encode()
    ids, texts = [number % 2**64 for number in numbers.dictionary.to_pylist()], names.dictionary.to_pylist()
    known = programs.opcodes
    found = [known.get(ids[pair // count], {}).get(texts[pair % count]) for pair in pairs.dictionary.to_pylist()]
    return spread(found, pairs.indices)
