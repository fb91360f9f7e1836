"""Print rows exactly, as CSV or JSON."""

import base64
import csv
import json
import math
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from exporter.base.text import printable

Rows = Iterable[Sequence[Any]]


def _plain(value: Any) -> Any:
    """Return a value that JSON can hold."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def as_text(value: Any) -> str:
    plain = _plain(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def print_csv(columns: Sequence[str], rows: Rows) -> None:
    on_terminal = sys.stdout.isatty()

    def cell(value: Any) -> str:
        text = "" if value is None else as_text(value)
        if isinstance(value, str) and text.startswith(("=", "+", "-", "@", "\t", "\r")):
            text = "'" + text  # otherwise a spreadsheet runs it as a formula
        return printable(text) if on_terminal else text

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


def print_json_rows(columns: Sequence[str], rows: Rows) -> None:
    # A repeated column name would silently lose a value.
    keys = [f"{name}_{n}" if (n := columns[:i].count(name)) else name for i, name in enumerate(columns)]
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        sys.stdout.write(("," if number else "") + "\n" + json.dumps(dict(zip(keys, _plain(row), strict=True))))
    sys.stdout.write("\n]\n")
