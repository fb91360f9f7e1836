"""Print rows: as a table for people, or exactly as CSV or JSON."""

import base64
import csv
import json
import math
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

import click

from exporter import units
from exporter.cli.common import printable

Rows = Iterable[Sequence[Any]]

_NARROWEST_TEXT = 24
_EPOCH_SIZED = 10**17


def _readable(column: str, value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return printable(_text(value))
    if not math.isfinite(value):
        return str(value)
    if column.endswith("_ns"):
        is_moment = re.search(r"(start|time|timestamp)_ns$", column) and _EPOCH_SIZED < value < 2**63
        return units.moment(int(value)) if is_moment else units.duration(float(value))
    if column.endswith("_ps"):
        return units.duration(float(value) / 1000)
    if re.search(r"(^|_)bytes(_per_step)?$", column):
        return units.size(float(value))
    if column.endswith(("share", "utilization")):
        return units.percent(float(value))
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _shortened(text: str, width: int) -> str:
    """Cut from the middle, since op names differ at both ends."""
    return text if len(text) <= width else f"{text[: width // 3]}…{text[width // 3 + 1 - width :]}"


def print_table(columns: Sequence[str], rows: Rows, limit: int = 0) -> None:
    rows = iter(rows)
    shown = list(islice(rows, limit or None))
    is_text = [any(isinstance(row[i], str | list) for row in shown) for i in range(len(columns))]
    lines = [[printable(c) for c in columns], *([*map(_readable, columns, row)] for row in shown)]
    widths = [max(map(_width, cells)) for cells in zip(*lines, strict=True)]
    if sys.stdout.isatty():
        while sum(widths) + 2 * len(widths) > shutil.get_terminal_size().columns + 2:
            widest = max(range(len(widths)), key=lambda i: widths[i] * is_text[i])
            if widths[widest] <= _NARROWEST_TEXT or not is_text[widest]:
                break
            widths[widest] -= 1
    for number, line in enumerate(lines):
        cells = [_shortened(cell, width) for cell, width in zip(line, widths, strict=True)]
        pads = [" " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True)]
        text = "  ".join(c + p if left else p + c for c, p, left in zip(cells, pads, is_text, strict=True))
        click.secho(text.rstrip(), bold=number == 0)
    if not shown:
        click.echo("(no rows)", err=True)
    elif next(rows, None) is not None:
        click.echo(f"(the first {units.counted(limit, 'row')}; --limit 0 shows all)", err=True)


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


def _text(value: Any) -> str:
    plain = _plain(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def print_csv(columns: Sequence[str], rows: Rows) -> None:
    on_terminal = sys.stdout.isatty()

    def cell(value: Any) -> str:
        text = "" if value is None else _text(value)
        if isinstance(value, str) and text.startswith(("=", "+", "-", "@", "\t", "\r")):
            text = "'" + text  # or a spreadsheet runs it as a formula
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
