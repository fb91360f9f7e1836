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
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

import click

from exporter import units
from exporter.cli.common import printable

Rows = Iterable[Sequence[Any]]

_NARROWEST_NAME, _NARROWEST_TEXT = 30, 14
_EPOCH_SIZED = 10**17


def _readable(column: str, value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return printable(_text(value))
    if not math.isfinite(value):
        return str(value)
    column = re.sub(r"^(?:max|min|sum|avg|median)\((\w+)\)$", r"\1", column)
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


@dataclass
class _Column:
    cells: list[str]  # the heading first
    is_text: bool
    width: int

    @property
    def slack(self) -> int:
        """How much of its width it can give up. Names need more than types and devices do."""
        least = _NARROWEST_NAME if self.cells[0].endswith(("name", "scope", "path")) else _NARROWEST_TEXT
        return self.width - max(least, len(self.cells[0])) if self.is_text else 0

    def cell(self, row: int) -> str:
        text = _shortened(self.cells[row], self.width)
        padding = " " * (self.width - _width(text))
        return text + padding if self.is_text else padding + text


def _fit(columns: list[_Column], room: int) -> list[_Column]:
    """Narrow a table for a terminal: drop what says least, shorten text, then drop from the right."""

    def excess() -> int:
        return sum(column.width + 2 for column in columns) - 2 - room

    for column in list(columns):
        name, values = column.cells[0], set(column.cells[1:])
        says_little = name == "trace_id" or values == {"NULL"} or (name == "run" and len(values) == 1)
        if says_little and excess() > 0 and len(columns) > 1:
            columns = [other for other in columns if other is not column]
    while excess() > 0:
        widest = max(columns, key=lambda column: column.slack)
        if widest.slack > 0:
            widest.width -= 1
        elif len(columns) > 1:
            columns = columns[:-1]
        else:
            break
    return columns


def print_table(names: Sequence[str], rows: Rows, limit: int = 0) -> int:
    """Print at most `limit` rows, or all if it is 0, and return how many that was."""
    rows = iter(rows)
    shown = list(islice(rows, limit or None))
    columns = []
    for index, name in enumerate(names):
        cells = [printable(name), *(_readable(name, row[index]) for row in shown)]
        columns.append(
            _Column(cells, any(isinstance(row[index], str | list) for row in shown), max(map(_width, cells)))
        )
    fitted = _fit(columns, shutil.get_terminal_size().columns) if sys.stdout.isatty() else columns
    for row in range(len(shown) + 1):
        click.secho("  ".join(column.cell(row) for column in fitted).rstrip(), bold=row == 0 or None)
    if not shown:
        click.echo("(no rows)", err=True)
    elif next(rows, None) is not None:
        click.echo(f"(the first {units.counted(limit, 'row')}; --limit 0 shows all)", err=True)
    if shown and (hidden := [column.cells[0] for column in columns if column not in fitted]):
        click.echo(f"(no room for {', '.join(hidden)}; widen the terminal, or pipe to less -S)", err=True)
    return len(shown)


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
