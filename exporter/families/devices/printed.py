"""Read device lists as people paste them: the printed `list_local_devices()` and `list_devices()`."""

import re
from collections.abc import Iterator
from itertools import pairwise

from exporter.base.errors import DamagedInputError, IncompleteInputError
from exporter.base.text import line_at
from exporter.protobuf.dialect import Dialect
from exporter.protobuf.pool import message_class
from exporter.protobuf.text_format import STRING_OR_COMMENT, parse_text

OPENING = re.compile(r'\[\s*(?=name: "/|_DeviceAttributes\()')

_DIALECT = Dialect(("DeviceAttributes",))
_TOKEN = re.compile(rf"{STRING_OR_COMMENT}|[{{}}\]]|\bname\s*:")
_TUPLE = re.compile(r"_DeviceAttributes\(([^,()]+), *(\w+), *(-?\d{1,19})(?:, *(-?\d{1,20}))?\)[\s,]*")


def in_lists(text: str) -> Iterator[bytes]:
    """Yield the devices of every list in a text, whatever log lines surround the lists."""
    text = re.sub(r"(?m)^[ \t]*#+ ?", "", text)  # pasted into a script as a comment
    at = 0
    while opening := OPENING.search(text, at):
        at = opening.end()
        if text.startswith("_", at):
            while match := _TUPLE.match(text, at):
                yield _from_tuple(match)
                at = match.end()
            if text[at : at + 1] != "]":
                raise _unfinished(text, at)
        else:
            bounds, is_closed = _device_bounds(text, at)
            yield from _parse_each(text, bounds if is_closed else bounds[:-1])
            if not is_closed:
                raise _cut_short(text)
            at = bounds[-1]


def one_after_another(text: str) -> Iterator[bytes]:
    """Yield one device in text format, or several printed one after another."""
    bounds, is_closed = _device_bounds(text, 0)
    if is_closed:
        raise DamagedInputError(f"line {line_at(text, bounds[-1])}: a ] that closes no list")
    return _parse_each(text, bounds)


def _device_bounds(text: str, start: int) -> tuple[list[int], bool]:
    """Return the offsets at which each device starts and the last one ends, and whether a ] closed the list."""
    names: list[int] = []
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0 and token[0] == "]":
            return [start, *names[1:], token.start()], True
        if depth == 0 and token[0].startswith("name"):
            names.append(token.start())
    return [start, *names[1:], len(text)], False


def _parse_each(text: str, bounds: list[int]) -> Iterator[bytes]:
    line = line_at(text, bounds[0])
    for start, end in pairwise(bounds):
        device = re.sub(r"(?m)(?<=incarnation: )-\d{1,19}\b", lambda m: str(int(m[0]) % 2**64), text[start:end])
        yield parse_text(device.rstrip().removesuffix(","), _DIALECT, line).SerializeToString()
        line += text.count("\n", start, end)


def _from_tuple(match: re.Match[str]) -> bytes:
    name, device_type, limit, incarnation = match.groups()
    try:
        device = message_class("DeviceAttributes")(
            name=name,
            device_type=device_type,
            memory_limit=int(limit),
            incarnation=int(incarnation or 0) % 2**64,
        )
    except ValueError as error:
        raise DamagedInputError(f"line {line_at(match.string, match.start())}: {error}") from None
    return bytes(device.SerializeToString())


def _unfinished(text: str, at: int) -> Exception:
    if "]" in text[at:]:
        return DamagedInputError(f"line {line_at(text, at)}: _DeviceAttributes(name, type, limit, ...) was expected")
    return _cut_short(text)


def _cut_short(text: str) -> IncompleteInputError:
    return IncompleteInputError(f"the device list is cut short at line {line_at(text, len(text.rstrip()))}")
