"""Turn a message descriptor into the plan that both decoders follow.

Each repeated field is a level, with one row per element. Singular messages are folded into the
row that holds them, and each of their fields is a slot there.
"""

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property
from typing import Any

import pyarrow as pa
from google.protobuf.descriptor import FieldDescriptor

from exporter.decode.digest import hash_text
from exporter.messages import descriptor, is_repeated

MAX_SLOTS = MAX_FIELDS = 32  # as in kernel.c


class Wire(IntEnum):
    """How the kernel reads a field."""

    INT64 = 1
    INT32 = 2
    UINT32 = 3
    BOOL = 4
    FIXED64 = 5
    STRING = 6
    BYTES = 7
    MESSAGE = 8  # its slot says whether the message is present


_TYPES = {
    FieldDescriptor.TYPE_INT64: (Wire.INT64, pa.int64()),
    FieldDescriptor.TYPE_UINT64: (Wire.INT64, pa.uint64()),
    FieldDescriptor.TYPE_INT32: (Wire.INT32, pa.int32()),
    FieldDescriptor.TYPE_ENUM: (Wire.INT32, pa.int32()),
    FieldDescriptor.TYPE_UINT32: (Wire.UINT32, pa.uint32()),
    FieldDescriptor.TYPE_BOOL: (Wire.BOOL, pa.bool_()),
    FieldDescriptor.TYPE_FIXED64: (Wire.FIXED64, pa.uint64()),
    FieldDescriptor.TYPE_DOUBLE: (Wire.FIXED64, pa.float64()),
    FieldDescriptor.TYPE_STRING: (Wire.STRING, pa.string()),
    FieldDescriptor.TYPE_BYTES: (Wire.BYTES, pa.binary()),
    FieldDescriptor.TYPE_MESSAGE: (Wire.MESSAGE, pa.bool_()),
}


@dataclass(frozen=True)
class Slot:
    path: str
    wire: Wire
    type: pa.DataType
    salt: int
    guard: int | None  # the slot whose absence makes this one NULL: itself, in a oneof
    enum: Any


@dataclass
class Level:
    path: str
    parent: str | None
    is_map: bool
    salt: int
    guard: str | None  # the singular message that holds the repeated field
    slots: list[Slot] = field(default_factory=list)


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


class Plan:
    def __init__(self, root: str) -> None:
        self.root = root
        self.levels = [Level("", None, False, 0, None)]
        self.nodes: list[list[Field]] = []
        self._add_node(descriptor(root), self.levels[0], "", "", None)

    def _add_node(self, message: Any, level: Level, path: str, numbers: str, guard: int | None) -> int:
        index = len(self.nodes)
        self.nodes.append([])
        fields = {f.name: self._add_field(f, level, path, numbers, guard) for f in message.fields}
        for oneof in message.oneofs:
            members = [fields[member.name] for member in oneof.fields]
            for member in members:
                member.rivals = sum(1 << other.slot for other in members if other is not member)
        self.nodes[index] = list(fields.values())
        return index

    def _add_field(self, proto: Any, level: Level, path: str, numbers: str, guard: int | None) -> Field:
        wire, arrow_type = _TYPES[proto.type]
        path, numbers = join(path, proto.name), f"{numbers}.{proto.number}"
        # Salts come from field numbers, so declaring one more field leaves other digests as they are.
        salt = hash_text(numbers.encode())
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
            planned.node = self._add_node(proto.message_type, level, path, numbers, guard)
        if proto.number >= MAX_FIELDS or planned.slot >= MAX_SLOTS or (planned.level and wire is Wire.FIXED64):
            raise NotImplementedError(f"the kernel cannot decode {proto.full_name}")
        return planned

    @cached_property
    def packed_nodes(self) -> bytes:
        """The kernel's array of Node."""
        layout = struct.Struct("7I4x")
        packed = bytearray(len(self.nodes) * MAX_FIELDS * layout.size)
        for index, node in enumerate(self.nodes):
            for f in node:
                offset = (index * MAX_FIELDS + f.number) * layout.size
                plain_tag = f.number << 3 if f.wire is Wire.INT64 and not f.level else 0
                bit, keep = 1 << f.slot, ~f.rivals & 0xFFFFFFFF
                layout.pack_into(packed, offset, f.wire, f.slot, f.node, f.level, bit, keep, plain_tag)
        return bytes(packed)

    @cached_property
    def packed_levels(self) -> bytes:
        """The kernel's array of LevelPlan."""
        words: list[int] = []
        paths = [level.path for level in self.levels]
        for level in self.levels:
            words += [len(level.slots), paths.index(level.parent or ""), level.is_map, level.salt]
            for slot in level.slots:
                words += [slot.wire, slot.salt, 0 if slot.guard is None else 1 << slot.guard]
            words += [0, 0, 0] * (MAX_SLOTS - len(level.slots))
        return struct.pack(f"{len(words)}Q", *words)


@cache
def plan_for(root: str) -> Plan:
    return Plan(root)
