"""Protobuf JSON to wire bytes: one document, JSON Lines, or JSON saved as a quoted string."""

import json
import re
from collections.abc import Iterator
from typing import Any

from exporter import limits
from exporter.errors import DamagedInputError
from exporter.sources import framing
from exporter.sources.file import Cursor
from exporter.sources.kinds import Kind
from exporter.sources.text import OLD_FIELD_NAMES, UNEXPORTED, line_at, shorten, to_root

_SPACE = re.compile(r"\s*")


def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


_RENAMED = OLD_FIELD_NAMES | {_camel(old): _camel(new) for old, new in OLD_FIELD_NAMES.items()}
_DROPPED = {*UNEXPORTED, *map(_camel, UNEXPORTED)}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {_RENAMED.get(key, key): value for key, value in pairs}
    if len(found) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


def _number(text: str) -> float | int:
    """Keep 1.7e18 exact, should it be meant for an integer field."""
    from decimal import Decimal

    number = float(text)
    return int(Decimal(text)) if 2**53 <= abs(number) <= 2**64 else number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number)


def _parse(text: str, at: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, at)
        return _DECODER.decode(value) if isinstance(value, str) else value, end
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise DamagedInputError(f"{where}: invalid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        cause = f"nested more than {limits.NESTING} deep" if isinstance(error, RecursionError) else shorten(error)
        raise DamagedInputError(f"line {line_at(text, at)}: {cause}") from None


def _to_root(value: Any, kind: Kind) -> bytes | memoryview:
    from google.protobuf import json_format

    if not isinstance(value, dict):
        raise DamagedInputError(f"a JSON object was expected for {kind.title}")
    value = {key: item for key, item in value.items() if key not in _DROPPED}
    failures = (json_format.ParseError, ValueError, TypeError, OverflowError, SystemError)
    try:
        return to_root(kind, lambda message: json_format.ParseDict(value, message), failures)
    except failures as error:
        raise DamagedInputError(
            shorten(re.sub(r"Failed to parse \w+ field: ", "", str(error)).partition("\n")[0])
        ) from None


def documents(text: str, kind: Kind) -> Iterator[bytes | memoryview]:
    """Yield each message of a text that holds one JSON value or several, or an array of them."""
    _check_density(text.count("{") + text.count("["), len(text))
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = _parse(text, space.end())
        for item in value if isinstance(value, list) else [value]:
            yield _to_root(item, kind)


def _check_density(objects: int, size: int) -> None:
    if objects > limits.ROWS_FREE + size // limits.BYTES_PER_JSON_OBJECT:
        raise DamagedInputError(f"it holds {objects:,} JSON objects, past the limit for {size:,} bytes")


def is_line_of_json(line: bytes) -> bool:
    _check_density(line.count(b"{") + line.count(b"["), len(line))
    try:
        return line.endswith(b"\n") and isinstance(json.loads(line.decode("utf-8-sig")), dict | str)
    except (ValueError, RecursionError):
        return False


def lines(cursor: Cursor) -> Iterator[framing.Record]:
    while line := cursor.read_line(limits.TEXT_BYTES + 1):
        start = cursor.offset - len(line)
        framing.check_size(len(line), limits.TEXT_BYTES)
        if not line.strip():
            continue
        if not line.endswith(b"\n") and not is_line_of_json(line + b"\n"):
            raise framing.incomplete_tail(start)
        yield start, line
