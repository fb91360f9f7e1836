"""Inspect protobuf bytes without a full parse or a copy, to unwrap and recognise messages."""

from collections.abc import Iterator

Payload = bytes | memoryview  # one encoded message

VARINT, FIXED64, LENGTH, FIXED32 = 0, 1, 2, 5


class WireError(Exception):
    """The bytes are not protobuf."""


class CutShortError(WireError):
    """The bytes end inside a field."""


def read_varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """Return the number at `at` and the position after it."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & (2**64 - 1), at + index + 1
    raise CutShortError("a number is cut short") if at + 10 > len(data) else WireError("a number is too long")


def read_field(data: memoryview, at: int) -> tuple[int, int, int, int]:
    """Return a field's number and wire type, then its value or size, and where its bytes start."""
    tag, at = read_varint(data, at)
    number, kind = tag >> 3, tag & 7
    if not 0 < number < 2**29 or kind not in (VARINT, FIXED64, LENGTH, FIXED32):
        raise WireError("a field has an invalid tag")
    if kind in (VARINT, LENGTH):
        return number, kind, *read_varint(data, at)
    return number, kind, 8 if kind == FIXED64 else 4, at


def fields(data: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """Yield each top-level field's number with its integer or its bytes."""
    at = 0
    while at < len(data):
        number, kind, value, at = read_field(data, at)
        if kind == VARINT:
            yield number, value
        elif at + value > len(data):
            raise CutShortError(f"field {number} needs {value:,} bytes and {len(data) - at:,} are left")
        else:
            yield number, data[at : at + value]
            at += value


def children(data: memoryview, number: int) -> Iterator[memoryview]:
    """Yield the bytes of each occurrence of one field."""
    return (value for found, value in fields(data) if found == number and isinstance(value, memoryview))


def reaches(data: memoryview, numbers: tuple[int, ...]) -> bool:
    """Say whether there is a field at the end of this path of field numbers."""
    return not numbers or any(reaches(child, numbers[1:]) for child in children(data, numbers[0]))


def varint(value: int) -> bytes:
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*groups, value])


def wrap(number: int, data: bytes | memoryview) -> bytes:
    """Return a message whose only field holds `data`."""
    return varint(number << 3 | LENGTH) + varint(len(data)) + data
