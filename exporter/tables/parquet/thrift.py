"""Thrift's compact protocol, as far as Parquet's footer needs it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from exporter.protobuf.wire import varint

Value = tuple[int, bytes]  # its type's number, and its encoding

_I32, _I64, _BINARY, _LIST, _STRUCT = 5, 6, 8, 9, 12


@lru_cache(maxsize=4096)
def i32(number: int) -> Value:
    """Encode an i32. Parquet's numbers are never negative, so zigzag encoding only doubles them."""
    return _I32, varint(number << 1)


@lru_cache(maxsize=4096)
def i64(number: int) -> Value:
    return _I64, varint(number << 1)


def binary(data: bytes) -> Value:
    return _BINARY, varint(len(data)) + data


def sequence(items: Sequence[Value]) -> Value:
    kind = items[0][0] if items else _STRUCT
    header = bytes([len(items) << 4 | kind]) if len(items) < 15 else bytes([0xF0 | kind]) + varint(len(items))
    return _LIST, header + b"".join([data for _, data in items])


def structs(encoded: Sequence[bytes]) -> Value:
    return sequence([(_STRUCT, item) for item in encoded])


def some_fields(fields: Mapping[int, Value | None]) -> bytes:
    """Encode struct fields without the stop byte. Ids must ascend, at most 15 apart. None values are skipped."""
    encoded, after = bytearray(), 0
    for number, value in fields.items():
        if value:
            encoded.append(number - after << 4 | value[0])
            encoded += value[1]
            after = number
    return bytes(encoded)


def struct(fields: Mapping[int, Value | None]) -> Value:
    return _STRUCT, some_fields(fields) + b"\0"
