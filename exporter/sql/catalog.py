"""The views in queries/: their SQL, their documentation and the order to create them in."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from exporter.base.errors import SteplakeError
from exporter.base.resources import data_folder
from exporter.tables import declarations

_FINDINGS = "findings"  # the one folder whose files are queries, not views
# `_all_device_steps` is `device_steps` whatever --step says, for the views that look at a step's neighbours.
ALL_STEPS = "_all_"


class ColumnType(NamedTuple):
    sql: str
    default: int | None = None  # replaces NULL


@dataclass(frozen=True)
class View:
    name: str
    topic: str  # its folder below queries/
    statement: str
    uses: tuple[str, ...]  # the tables and views that it reads
    feeds: str | None = None  # the section of staging/columns.toml whose union includes this view
    headings: dict[str, str] = field(default_factory=dict)  # Question, Row, and perhaps Note and Profiles
    columns: dict[str, str] = field(default_factory=dict)
    shown_by: str | None = None  # the ORDER BY for printing it as a table, if the view has no order

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def is_macro(self) -> bool:
        return "MACRO" in self.statement.upper().split(maxsplit=4)[:4]


def _read(path: str | Path) -> str:
    return (data_folder("queries") / path).read_text(encoding="utf-8")


def prelude() -> str:
    return _read("prelude.sql")


def finding_query(name: str) -> str:
    return _read(f"{_FINDINGS}/{name}.sql").strip()


def _parse(path: Path) -> View:
    lines = _read(path).splitlines()
    header = [line[3:] for line in takewhile(lambda line: line.startswith("--"), lines)]

    def entries(block: str, indent: str) -> dict[str, str]:
        found = re.findall(rf"(?m)^{indent}(\w+): (.*(?:\n{indent} .*)*)", block)
        return {key: " ".join(value.split()) for key, value in found}

    headings = entries("\n".join(header), "")
    columns = entries("\n".join(header).partition("\nColumns:\n")[2], "  ")
    uses, feeds = tuple(headings.pop("Uses", "").replace(",", " ").split()), headings.pop("Feeds", None)
    statement = "\n".join(lines[len(header) :]).strip()
    shown_by = headings.pop("Shown", None)
    return View(path.stem, path.parent.as_posix(), statement, uses, feeds, headings, columns, shown_by)


@cache
def staged_columns() -> dict[str, dict[str, ColumnType]]:
    """Return the columns of each staging view, which is a union over the families."""
    sections = tomllib.loads(_read("staging/columns.toml"))
    shared = sections.pop("shared")

    def column_type(kind: str, _meaning: str, default: int | None = None) -> ColumnType:
        return ColumnType(kind, default)

    return {
        name: {column: column_type(*(shared[column] if spec == "shared" else spec)) for column, spec in columns.items()}
        for name, columns in sections.items()
    }


def union_statement(name: str, types: dict[str, ColumnType], parts: Iterable[str], condition: str = "true") -> str:
    """Return the SQL for a view with these columns over a union of SELECTs. Missing columns are NULL."""
    nulls = ", ".join(f'NULL::{kind.sql} AS "{column}"' for column, kind in types.items())
    names = ", ".join(f'{_value(column, kind)} AS "{column}"' for column, kind in types.items())
    union = "\n    UNION ALL BY NAME\n    ".join([f"SELECT {nulls} WHERE false", *parts])
    return f"CREATE OR REPLACE VIEW {name} AS SELECT {names} FROM (\n    {union}\n) WHERE {condition};"


def _value(column: str, kind: ColumnType) -> str:
    value = f'"{column}"::{kind.sql}' if kind.sql.startswith("U") else f'"{column}"'  # files have no unsigned types
    return value if kind.default is None else f"coalesce({value}, {kind.default})"


@cache
def _written() -> dict[str, View]:
    folder = data_folder("queries")
    paths = sorted((path.relative_to(folder) for path in folder.glob("*/**/*.sql")), key=lambda path: path.stem)
    return {path.stem: _parse(path) for path in paths if path.parts[0] != _FINDINGS}


@cache
def views(empty_tables: frozenset[str] = frozenset()) -> dict[str, View]:
    """Return every view. The unions omit families whose tables are all empty, so that they bind faster."""
    written = _written()
    read: dict[str, set[str]] = defaultdict(set)
    of_families = {table.name for table in declarations.all_tables() if table.family}
    for view in written.values():
        read[view.topic].update(of_families.intersection(name.removeprefix(ALL_STEPS) for name in view.uses))
    staged = {}
    for name, types in staged_columns().items():
        feeders = tuple(v.name for v in written.values() if v.feeds == name and not read[v.topic] <= empty_tables)
        statement = union_statement(name, types, (f"SELECT * FROM {feeder}" for feeder in feeders))
        staged[name] = View(name, "staging", statement, feeders)
    topics = {name: view.topic for view in written.values() for name in view.uses if name.startswith(ALL_STEPS)}
    for name, topic in topics.items():
        table = name.removeprefix(ALL_STEPS)
        statement = f"CREATE OR REPLACE VIEW {name} AS FROM {table};"
        staged[name] = View(name, topic if table in of_families else "internal", statement, (table,))
    return written | staged


def public_views() -> list[View]:
    return [view for view in views().values() if view.is_public]


@cache
def public_names() -> tuple[str, ...]:
    return (*(view.name for view in public_views()), *declarations.table_names())


def describe(name: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the headings and the columns' documentation of a table or a view."""
    if name not in public_names():
        raise SteplakeError(suggest(name))
    if view := views().get(name):
        return view.headings, view.columns
    table = declarations.table(name)
    return {"Row": table.row}, {column.name: column.doc for column in table.columns}


def suggest(name: str) -> str:
    close = get_close_matches(name.lower(), public_names(), n=3)
    hint = f"did you mean {' or '.join(close)}?" if close else "`steplake views` lists them"
    return f"there is no table or view named {name!r}; {hint}"


def with_dependencies(names: Iterable[str], among: Mapping[str, View]) -> list[str]:
    """Return the named tables and views with all their dependencies, in dependency order."""
    uses = dict.fromkeys(declarations.table_names(), ()) | {name: view.uses for name, view in among.items()}
    needed: dict[str, tuple[str, ...]] = {}
    waiting = [name for name in names if name in uses]
    for name in waiting:
        if name not in uses:
            raise SteplakeError(f"a view's header says that it uses {name}, but {suggest(name)}")
        if name not in needed:
            needed[name] = uses[name]
            waiting += uses[name]
    try:
        return list(TopologicalSorter(needed).static_order())
    except CycleError as error:
        raise SteplakeError(f"these views use each other: {', '.join(error.args[1][1:])}") from None
