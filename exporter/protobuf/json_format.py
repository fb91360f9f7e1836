"""Read protobuf's JSON: one document or several, an array of them, or JSON saved as a quoted string."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.base.text import line_at, shorten
from exporter.protobuf.dialect import Dialect

_SPACE = re.compile(r"\s*")


def parse_json(text: str, dialect: Dialect) -> Iterator[Any]:
    """Yield each message of a text."""
    check_density(text)
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = _value_at(text, space.end(), _json_decoder(dialect))
        for item in value if isinstance(value, list) else [value]:
            yield _to_message(item, dialect)


def check_density(text: str) -> None:
    objects = text.count("{") + text.count("[")
    if objects > limits.ROWS_FREE + len(text) // limits.BYTES_PER_JSON_OBJECT:
        raise DamagedInputError(f"it holds {objects:,} JSON objects, past the limit for {len(text):,} bytes")


def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


@cache
def _json_decoder(dialect: Dialect) -> json.JSONDecoder:
    renamed = {spell(old): spell(new) for old, new in dialect.renamed.items() for spell in (str, _camel)}

    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = {renamed.get(key, key): value for key, value in pairs}
        if len(found) < len(pairs):
            raise ValueError("an object has the same key twice")
        return found

    return json.JSONDecoder(object_pairs_hook=to_object, parse_float=_number)


def _number(text: str) -> float | int:
    """Parse a JSON float. A large one such as 1.7e18 becomes an exact int, since its field may be an integer."""
    from decimal import Decimal

    number = float(text)
    return int(Decimal(text)) if 2**53 <= abs(number) <= 2**64 else number


def _value_at(text: str, at: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
    try:
        value, end = decoder.raw_decode(text, at)
        return decoder.decode(value) if isinstance(value, str) else value, end
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise DamagedInputError(f"{where}: invalid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        cause = f"nested more than {limits.NESTING} deep" if isinstance(error, RecursionError) else shorten(error)
        raise DamagedInputError(f"line {line_at(text, at)}: {cause}") from None


def _to_message(value: Any, dialect: Dialect) -> Any:
    from google.protobuf import json_format

    if not isinstance(value, dict):
        raise DamagedInputError(f"a JSON object was expected for {dialect.protos[0]}")
    ignored = {*dialect.ignored, *map(_camel, dialect.ignored)}
    value = {key: item for key, item in value.items() if key not in ignored}
    failures = (json_format.ParseError, ValueError, TypeError, OverflowError, SystemError)
    try:
        return dialect.parse(lambda message: json_format.ParseDict(value, message), failures)
    except failures as error:
        cause = re.sub(r"Failed to parse \w+ field: ", "", str(error)).partition("\n")[0]
        raise DamagedInputError(shorten(cause)) from None
