"""The views in queries/: their SQL, their documentation and the order to create them in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

from exporter import tables
from exporter.resources import data_folder


@dataclass(frozen=True)
class View:
    name: str
    topic: str
    statement: str
    headings: dict[str, str]  # Question, Row, and perhaps Note and Profiles
    columns: dict[str, str]

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def is_macro(self) -> bool:
        return self.statement.startswith("CREATE OR REPLACE MACRO")


def _parse(name: str, topic: str, text: str) -> View:
    header, create, body = text.partition("CREATE OR REPLACE")
    header = re.sub(r"(?m)^-- ?", "", header)
    about, _, columns = header.partition("\nColumns:\n")

    def entries(block: str, indent: str) -> dict[str, str]:
        found = re.findall(rf"(?m)^{indent}(\w+): (.*(?:\n{indent} .*)*)", block)
        return {key: " ".join(value.split()) for key, value in found}

    return View(name, topic, (create + body).strip(), entries(about, ""), entries(columns, "  "))


@cache
def views() -> dict[str, View]:
    paths = sorted(data_folder("queries").glob("*/*.sql"), key=lambda path: path.stem)
    return {path.stem: _parse(path.stem, path.parent.name, path.read_text(encoding="utf-8")) for path in paths}


def public_views() -> list[View]:
    return [view for view in views().values() if view.is_public]


def public_names() -> list[str]:
    return [view.name for view in public_views()] + list(tables.table_names())


def describe(name: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the headings and the columns' documentation of a table or a view."""
    if view := views().get(name):
        return view.headings, view.columns
    table = tables.table(name)
    return {"Row": table.row}, {column.name: column.doc for column in table.columns}


def suggest(name: str) -> str:
    close = get_close_matches(name.lower(), public_names(), n=3)
    hint = f"did you mean {' or '.join(close)}?" if close else "`steplake views` lists them"
    return f"there is no table or view named {name!r}; {hint}"


def with_dependencies(names: Iterable[str]) -> list[str]:
    """Return the tables and views among `names` and all that they use, each after what it needs."""
    ordered: dict[str, None] = {}

    def visit(name: str) -> None:
        if name in views() and name not in ordered:
            code = re.sub(r"--.*", "", views()[name].statement)
            for relation, macro in re.findall(r"\b(?:FROM|JOIN) (\w+)|\b(_\w+)\(", code):
                if (used := relation or macro) != name:
                    visit(used)
        if name in views() or name in tables.table_names():
            ordered[name] = None

    for name in names:
        visit(name)
    return list(ordered)
