"""Turn a message descriptor into the plan that both decoders follow.

Each repeated field is a level, with one row per element. Singular messages are folded into the
row that holds them, and each of their fields is a slot there.
"""

import struct
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa
from google.protobuf.descriptor import FieldDescriptor

from exporter.protobuf.decode.digest import hash_text
from exporter.protobuf.pool import descriptor, is_repeated

MAX_SLOTS = 32  # as in decoder.c
MAX_FIELD_NUMBER = 2**16  # the C decoder's table has an entry for each number up to a message's highest

HashedFields = Mapping[str, Container[int]]  # field numbers, by the name of their message without its package


class Wire(IntEnum):
    """How a field is read. Varints come first and then the other numbers, as in decoder.c."""

    INT64 = 1
    INT32 = 2
    SINT64 = 3
    SINT32 = 4
    BOOL = 5
    FIXED64 = 6
    FIXED32 = 7
    STRING = 8
    BYTES = 9
    MESSAGE = 10  # its slot says whether the message is present


_TYPES = {
    FieldDescriptor.TYPE_INT64: (Wire.INT64, pa.int64()),
    FieldDescriptor.TYPE_UINT64: (Wire.INT64, pa.uint64()),
    FieldDescriptor.TYPE_INT32: (Wire.INT32, pa.int32()),
    FieldDescriptor.TYPE_ENUM: (Wire.INT32, pa.int32()),
    FieldDescriptor.TYPE_UINT32: (Wire.INT32, pa.uint32()),
    FieldDescriptor.TYPE_SINT64: (Wire.SINT64, pa.int64()),
    FieldDescriptor.TYPE_SINT32: (Wire.SINT32, pa.int32()),
    FieldDescriptor.TYPE_BOOL: (Wire.BOOL, pa.bool_()),
    FieldDescriptor.TYPE_FIXED64: (Wire.FIXED64, pa.uint64()),
    FieldDescriptor.TYPE_SFIXED64: (Wire.FIXED64, pa.int64()),
    FieldDescriptor.TYPE_DOUBLE: (Wire.FIXED64, pa.float64()),
    FieldDescriptor.TYPE_FIXED32: (Wire.FIXED32, pa.uint32()),
    FieldDescriptor.TYPE_SFIXED32: (Wire.FIXED32, pa.int32()),
    FieldDescriptor.TYPE_FLOAT: (Wire.FIXED32, pa.float32()),
    FieldDescriptor.TYPE_STRING: (Wire.STRING, pa.string()),
    FieldDescriptor.TYPE_BYTES: (Wire.BYTES, pa.binary()),
    FieldDescriptor.TYPE_MESSAGE: (Wire.MESSAGE, pa.bool_()),
}


@dataclass(frozen=True)
class Slot:
    path: str
    wire: Wire
    type: pa.DataType
    salt: int  # 0 if the slot is not hashed
    guard: int | None  # this slot is NULL if the guard slot is absent. A oneof member guards itself
    enum: Any

    def finished(self, texts: pa.Array) -> pa.Array:
        """Cast a string or bytes field's decoded values to the slot's type, replacing invalid UTF-8."""
        try:
            return texts if texts.type == self.type else texts.cast(self.type)
        except pa.ArrowInvalid:
            return pa.array([text.decode(errors="replace") for text in texts.to_pylist()], self.type)

    @property
    def decoded_type(self) -> pa.DataType:
        return pa.binary() if self.wire is Wire.BYTES else self.type


@dataclass
class Level:
    path: str
    parent: str | None
    is_map: bool
    salt: int
    guard: str | None  # the singular message that holds the repeated field
    slots: list[Slot] = field(default_factory=list)

    @property
    def is_hashed(self) -> bool:
        return self.parent is None or self.salt != 0


@dataclass
class Field:
    """What to do with one field of one message."""

    name: str
    number: int
    wire: Wire
    slot: int = 0
    node: int = 0
    level: int = 0  # 0 for a singular field
    rivals: int = 0  # bit mask of the other slots in its oneof


def join(*paths: str) -> str:
    return ".".join(path for path in paths if path not in ("", "."))


class _Place(NamedTuple):
    """The position of a nested message, relative to the root."""

    level: Level
    path: str = ""
    numbers: str | None = ""  # the path as field numbers; None below a field that is not hashed
    guard: int | None = None
    within: tuple[Any, ...] = ()


class Plan:
    """The decoding plan for one message type.

    Only the `hashed` fields count in a digest, so that declaring a new field changes no digest. With `only`, a path of
    repeated fields, the plan decodes just the last of them, from the message that holds it. With `mends_text`, strings
    are read as bytes, and invalid UTF-8 becomes U+FFFD.
    """

    def __init__(self, root: str, hashed: HashedFields, only: str | None = None, mends_text: bool = False) -> None:
        self.root, self.hashed, self.mends_text = root, hashed, mends_text
        self.levels = [Level("", None, False, 0, None)]
        self.nodes: list[list[Field]] = []
        message, place = descriptor(root), _Place(self.levels[0])
        if only is None:
            self._add_node(message, place)
            return
        *above, last = only.split(".")
        for name in above:
            holder = message.fields_by_name[name]
            message, place = holder.message_type, place._replace(numbers=f"{place.numbers}.{holder.number}")
        self.nodes.append([])
        self.nodes[0].append(self._add_field(message.fields_by_name[last], place._replace(path=".".join(above))))

    def _add_node(self, message: Any, place: _Place) -> int:
        if message in place.within:
            raise NotImplementedError(f"{message.full_name} holds itself; declare a message for each depth instead")
        index = len(self.nodes)
        self.nodes.append([])
        place = place._replace(within=(*place.within, message))
        fields = {f.name: self._add_field(f, place) for f in message.fields}
        for oneof in message.oneofs:
            members = [fields[member.name] for member in oneof.fields]
            for member in members:
                member.rivals = sum(1 << other.slot for other in members if other is not member)
        self.nodes[index] = list(fields.values())
        return index

    def _add_field(self, proto: Any, place: _Place) -> Field:
        wire, arrow_type = _TYPES[proto.type]
        wire = Wire.BYTES if wire is Wire.STRING and self.mends_text else wire
        level, path, guard = place.level, join(place.path, proto.name), place.guard
        numbers = f"{place.numbers}.{proto.number}" if place.numbers is not None and self._is_hashed(proto) else None
        salt = hash_text(numbers.encode()) if numbers else 0
        planned = Field(proto.name, proto.number, wire)
        if is_repeated(proto):
            is_map = wire is Wire.MESSAGE and proto.message_type.GetOptions().map_entry
            holder = None if guard is None else level.slots[guard].path
            planned.level, guard = len(self.levels), None
            level = Level(path, level.path, is_map, salt, holder)
            self.levels.append(level)
        if not (planned.level and wire is Wire.MESSAGE):
            planned.slot = len(level.slots)
            if wire is Wire.MESSAGE:
                guard, own_guard = planned.slot, None
            else:
                own_guard = planned.slot if proto.containing_oneof else guard
            level.slots.append(Slot(path, wire, arrow_type, salt, own_guard, proto.enum_type))
        if wire is Wire.MESSAGE:
            planned.node = self._add_node(proto.message_type, _Place(level, path, numbers, guard, place.within))
        if proto.number >= MAX_FIELD_NUMBER:
            raise NotImplementedError(f"{proto.full_name} has a number of {MAX_FIELD_NUMBER:,} or more")
        if planned.slot >= MAX_SLOTS:
            raise NotImplementedError(f"with {proto.full_name}, a row has more than {MAX_SLOTS} singular fields")
        return planned

    def _is_hashed(self, proto: Any) -> bool:
        message = proto.containing_type
        name = message.full_name.removeprefix(f"{message.file.package}.")
        return bool(message.GetOptions().map_entry) or proto.number in self.hashed.get(name, ())

    @cached_property
    def packed_fields(self) -> bytes:
        """The C decoder's array of Field: a placeholder for the root, then each message's fields by number."""
        layout = struct.Struct("8I")
        counts = [max((f.number for f in node), default=0) + 1 for node in self.nodes]
        firsts = list(accumulate(counts, initial=1))
        packed = bytearray(firsts[-1] * layout.size)
        layout.pack_into(packed, 0, Wire.MESSAGE, 0, firsts[0], counts[0], 0, 0, 0, 0)
        for first, node in zip(firsts, self.nodes, strict=False):
            for f in node:
                plain_tag = f.number << 3 if f.wire is Wire.INT64 and not f.level else 0
                bit, keep = 1 << f.slot, ~f.rivals & 0xFFFFFFFF
                words = f.wire, f.slot, firsts[f.node], counts[f.node], f.level, bit, keep, plain_tag
                layout.pack_into(packed, (first + f.number) * layout.size, *words)
        return bytes(packed)

    @cached_property
    def packed_levels(self) -> bytes:
        """The C decoder's array of LevelPlan."""
        words: list[int] = []
        paths = [level.path for level in self.levels]
        for level in self.levels:
            words += [len(level.slots), paths.index(level.parent or ""), level.is_map, level.salt, level.is_hashed]
            for slot in level.slots:
                words += [slot.wire, slot.salt, 0 if slot.guard is None else 1 << slot.guard]
            words += [0, 0, 0] * (MAX_SLOTS - len(level.slots))
        return struct.pack(f"{len(words)}Q", *words)
