"""Print rows as a table for people."""

import math
import re
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

import click

from exporter.base import units
from exporter.base.text import printable
from exporter.cli.csv_json import Rows, as_text

_NARROWEST_NAME, _NARROWEST_TEXT = 30, 14
IDS = ("trace_id", "program_id")
_NUMBERED = (*IDS, "step", "occurrence", "node_id")
_SHORT_ID = 9
_EPOCH_SIZED = 10**17
_ROWS_AT_ONCE = 500  # so that a pager shows the first rows of a long table immediately


def readable(column: str, value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, datetime) and column.endswith("_at"):
        value = value.replace(microsecond=0)
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return printable(as_text(value))
    if not math.isfinite(value):
        return str(value)
    column = re.sub(r"^(?:max|min|sum|avg|median)\((\w+)\)$", r"\1", column)
    if column.endswith("_ns"):
        is_moment = re.search(r"(start|time|timestamp)_ns$", column) and _EPOCH_SIZED < value < 2**63
        return units.moment(int(value)) if is_moment else units.duration(float(value))
    if column.endswith("_ps"):
        return units.duration(float(value) / 1000)
    rate = "/s" if column.endswith("_per_second") else ""
    if re.search(r"(^|_)bytes(_per_step|_per_second|_accessed)?$", column):
        return units.size(float(value)) + rate
    if re.search(r"(^|_)flops(_per_step|_per_second)?$", column):
        return units.flops(float(value)) + rate
    if column.endswith(("share", "utilization", "mfu")):
        return units.percent(float(value))
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)


def _shortened(text: str, width: int) -> str:
    """Shorten text by cutting its middle, since op names differ at both ends."""
    from rich.cells import cell_len, set_cell_size

    if cell_len(text) <= width:
        return text
    start, end = set_cell_size(text, width // 3), text[-width:]
    while end and (cell_len(start + end) >= width or not cell_len(end[0])):
        end = end[1:]
    return f"{start.rstrip()}…{end}"


@dataclass
class _Column:
    cells: list[str]  # the heading first
    is_text: bool
    width: int

    @property
    def slack(self) -> int:
        """How much narrower the column can be made. Names keep more width than types and devices."""
        least = _NARROWEST_NAME if self.cells[0].endswith(("name", "scope", "path")) else _NARROWEST_TEXT
        return self.width - max(least, len(self.cells[0])) if self.is_text else 0


def _without_long_ids(columns: list[_Column], ids: Collection[str]) -> list[_Column]:
    """Drop columns of long ids, unless an id is needed to tell rows apart."""
    for column in list(columns):
        if column.cells[0] in ids and max(map(len, column.cells[1:]), default=0) > _SHORT_ID:
            others = [other for other in columns if other is not column]
            keys = [other.cells for other in others if other.is_text or other.cells[0] in _NUMBERED]
            if len(set(zip(*keys, column.cells, strict=True))) == len(set(zip(*keys, strict=True))):
                columns = others
    return columns


def _fit(columns: list[_Column], room: int) -> list[_Column]:
    """Fit a table to a terminal: drop uninformative columns, then the rightmost if shortening is not enough."""

    def excess() -> int:
        return sum(column.width + 2 for column in columns) - 2 - room

    for column in list(columns):
        name, values = column.cells[0], set(column.cells[1:])
        says_little = values == {"NULL"} or (name == "run" and len(values) == 1)
        if says_little and excess() > 0 and len(columns) > 1:
            columns = [other for other in columns if other is not column]
    while len(columns) > 1 and excess() > sum(max(0, column.slack) for column in columns):
        columns = columns[:-1]
    while excess() > 0 and (widest := max(columns, key=lambda column: column.slack)).slack > 0:
        widest.width -= 1
    return columns


def _draw(columns: list[_Column], rows: slice) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=False)
    for column in columns:
        table.add_column(width=column.width, justify="left" if column.is_text else "right", no_wrap=True)
    # One tall cell for each column, which rich draws twice as fast as a cell for each value.
    table.add_row(*(Text("\n".join(_shortened(cell, c.width) for cell in c.cells[rows])) for c in columns))
    console = Console(width=sum(column.width + 2 for column in columns))
    for number, line in enumerate(console.render_lines(table), rows.start):
        click.secho("".join(segment.text for segment in line).rstrip(), bold=number == 0 or None)


def print_table(names: Sequence[str], rows: Rows, limit: int = 0, spare_ids: Collection[str] = ()) -> int:
    """Print at most `limit` rows, or all if it is 0, and return how many that was. `spare_ids` may be left out."""
    from rich.cells import cell_len

    rows = iter(rows)
    shown = list(islice(rows, limit or None))
    columns = []
    for index, name in enumerate(names):
        cells = [printable(name), *(readable(name, row[index]) for row in shown)]
        columns.append(
            _Column(cells, any(isinstance(row[index], str | list | dict) for row in shown), max(map(cell_len, cells)))
        )
    columns = _without_long_ids(columns, spare_ids)
    fitted = _fit(columns, shutil.get_terminal_size().columns) if sys.stdout.isatty() else columns
    for first in range(0, len(shown) + 1, _ROWS_AT_ONCE):
        _draw(fitted, slice(first, first + _ROWS_AT_ONCE))
    if not shown:
        click.echo("(no rows)", err=True)
    elif next(rows, None) is not None:
        click.echo(f"(the first {units.counted(limit, 'row')}; --limit 0 shows all)", err=True)
    if shown and (hidden := [column.cells[0] for column in columns if column not in fitted]):
        click.echo(f"(no room for {', '.join(hidden)}; widen the terminal, or pipe to less -S)", err=True)
    return len(shown)
