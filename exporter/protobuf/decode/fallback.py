"""The Python fallback for the C decoder, built on the protobuf library. It is also the C decoder's test oracle."""

import struct
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, repeat
from typing import Any

import pyarrow as pa
from google.protobuf.message import DecodeError

from exporter.base import limits
from exporter.protobuf import wire
from exporter.protobuf.decode.digest import MASK, hash_text, mix
from exporter.protobuf.decode.plan import Level, Plan, Wire
from exporter.protobuf.decode.result import Decoded, Rows, too_many_rows
from exporter.protobuf.pool import literal_class

_POSITIONS = 3  # a stored row is parent, ordinal, serial and then its slots
_FIXED_BYTES = {Wire.FIXED64: 8, Wire.FIXED32: 4}


def decode(plan: Plan, messages: Sequence[bytes | memoryview]) -> Decoded:
    walker = _Walker(plan)
    digests, refusals = [], {}
    for index, message in enumerate(messages):
        try:
            digests.append(walker.add_message(message, index))
        except DecodeError as error:
            walker.undo_message()
            refusals[index] = str(error)
    levels: dict[str, Rows] = {}
    for level, rows in zip(plan.levels, walker.rows, strict=True):
        levels[level.path] = _to_arrow(level, rows, len(messages if level.parent is None else levels[level.parent]))
    return Decoded(levels, digests, refusals)


class _Walker:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.rows: list[list[tuple[Any, ...]]] = [[] for _ in plan.levels]
        self.first_rows: list[int] = []

    def add_message(self, data: bytes | memoryview, index: int) -> int:
        self.first_rows = [len(rows) for rows in self.rows]
        most = limits.most_rows(len(data))
        if len(data) >= most:
            # Count rows in the encoded bytes, since parsing would already allocate the memory.
            with suppress(wire.WireError):
                if any(islice(self._rows_on_wire(memoryview(data), 0), most - 1, None)):
                    raise DecodeError(too_many_rows(len(data), most))
        message = literal_class(self.plan.root, self.plan.mends_text).FromString(bytes(data))
        values: list[Any] = [None] * len(self.plan.levels[0].slots)
        return self._close_row(0, index, 0, values, self._fill(message, 0, 0, values))

    def undo_message(self) -> None:
        for rows, first in zip(self.rows, self.first_rows, strict=True):
            del rows[first:]

    def _rows_on_wire(self, data: memoryview, node: int) -> Iterator[bool]:
        fields = {field.number: field for field in self.plan.nodes[node]}
        for number, value in wire.fields(data):
            if (field := fields.get(number)) is None:
                continue
            if isinstance(value, memoryview) and field.wire is Wire.MESSAGE:
                yield from self._rows_on_wire(value, field.node)
            if isinstance(value, memoryview) and field.level and field.wire <= Wire.BOOL:
                yield from (True for byte in value if byte < 0x80)
            elif isinstance(value, memoryview) and field.level and field.wire in _FIXED_BYTES:
                yield from repeat(True, len(value) // _FIXED_BYTES[field.wire])
            elif field.level:
                yield True

    def _fill(self, message: Any, node: int, level: int, values: list[Any]) -> int:
        """Copy a message into its row, add the rows below it and return their digest."""
        digest = 0
        for field in self.plan.nodes[node]:
            value = getattr(message, field.name)
            if field.level:
                below = self.plan.levels[field.level]
                if below.is_map and len({entry.key for entry in value}) < len(value):
                    raise DecodeError("a map has the same key twice")
                for ordinal, element in enumerate(value):
                    row, children = [element], 0
                    if field.wire is Wire.MESSAGE:
                        row = [None] * len(below.slots)
                        children = self._fill(element, field.node, field.level, row)
                    digest += self._close_row(field.level, len(self.rows[level]), ordinal, row, children)
            elif field.wire is Wire.MESSAGE:
                if message.HasField(field.name):
                    values[field.slot] = True
                    digest += self._fill(value, field.node, level, values)
            elif self.plan.levels[level].slots[field.slot].guard != field.slot or message.HasField(field.name):
                values[field.slot] = value
        return digest

    def _close_row(self, index: int, parent: int, ordinal: int, values: list[Any], digest: int) -> int:
        level, rows = self.plan.levels[index], self.rows[index]
        for position, (slot, value) in enumerate(zip(level.slots, values, strict=True)):
            if value is None:
                if slot.wire is Wire.MESSAGE:
                    values[position] = False
            elif slot.salt and ((bits := _bits(slot.wire, value)) or slot.guard == position):
                digest += mix(slot.salt ^ bits)
        rows.append((parent, ordinal, len(rows) - self.first_rows[index], *values))
        return mix(mix(digest ^ level.salt) + (0 if level.is_map else ordinal)) if level.is_hashed else 0


def _bits(kind: Wire, value: str | bytes | float) -> int:
    if isinstance(value, int):
        return value & (0xFFFFFFFF if kind in (Wire.INT32, Wire.SINT32, Wire.FIXED32) else MASK)
    if isinstance(value, float):
        return int.from_bytes(struct.pack("<f" if kind is Wire.FIXED32 else "<d", value), "little")
    return hash_text(value.encode() if isinstance(value, str) else value)


def _to_arrow(level: Level, rows: list[tuple[Any, ...]], parent_rows: int) -> Rows:
    columns = list(zip(*rows, strict=True)) or [()] * (_POSITIONS + len(level.slots))
    parents, ordinals, serials = (pa.array(column, pa.int32()) for column in columns[:_POSITIONS])
    arrays = {}
    for slot, column in zip(level.slots, columns[_POSITIONS:], strict=True):
        array = pa.array(column, slot.decoded_type)
        if slot.wire in (Wire.STRING, Wire.BYTES):
            array = array.dictionary_encode()
            array = pa.DictionaryArray.from_arrays(array.indices, slot.finished(array.dictionary))
        arrays[slot.path] = array
    offsets = pa.array([bisect_left(columns[0], parent) for parent in range(parent_rows + 1)], pa.int32())
    return Rows(level, offsets, parents, ordinals, serials, arrays)
