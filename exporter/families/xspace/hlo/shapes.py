"""The sizes and the text form of XLA's shapes."""

import re
from collections.abc import Iterable
from functools import cache
from math import prod
from typing import Any

from exporter.protobuf.pool import descriptor

_MOST_DIMENSIONS = 64
_UNNUMBERED_BITS = {"pred": 8, "token": 0}


class UnknownCostError(ValueError):
    """The program lacks the information needed to count an op's cost."""


@cache
def _types() -> dict[int, tuple[str, int | None]]:
    """Return each element type's name and bits. The first number in a name is its width."""
    types = {}
    for value in descriptor("xla.ShapeProto").fields_by_name["element_type"].enum_type.values:
        name = value.name.lower()
        types[value.number] = name, int(width[0]) if (width := re.search(r"\d+", name)) else _UNNUMBERED_BITS.get(name)
    return types


def _type(shape: Any) -> tuple[str, int | None]:
    return _types().get(shape.element_type, (f"type{shape.element_type}", None))


def spell(shape: Any) -> str:
    if (name := _type(shape)[0]) == "tuple":
        return f"({', '.join(map(spell, shape.tuple_shapes))})"
    return f"{name}[{','.join(map(str, shape.dimensions))}]"


def dimensions(shape: Any) -> list[int]:
    found = shape.dimensions[:]
    if len(found) > _MOST_DIMENSIONS or min(found, default=0) < 0:  # an unbounded one is negative
        raise UnknownCostError
    return list(found)


def size_bytes(shape: Any) -> int:
    name, bits = _type(shape)
    if name == "tuple":
        return sum(map(size_bytes, shape.tuple_shapes))
    if bits is None:
        raise UnknownCostError
    return (prod(dimensions(shape)) * bits + 7) // 8


def element_bits(shape: Any) -> int | None:
    return _type(shape)[1]


def part_of(shape: Any, index: Iterable[int]) -> Any:
    for place in index:
        shape = shape.tuple_shapes[place] if 0 <= place < len(shape.tuple_shapes) else shape
    return shape


def result(shape: Any) -> Any:
    """Return the result's shape, without the workspace that a library call returns with it in a tuple."""
    return shape.tuple_shapes[0] if shape.tuple_shapes else shape
