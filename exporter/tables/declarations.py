"""The table declarations in schemas/."""

import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Any

from exporter.base.resources import data_folder

RULE_VERSION = 6  # of all derived tables. Raise it whenever the same input would give different rows

_SQL_TYPES = {
    "binary": "BLOB",
    "bool": "BOOLEAN",
    "double": "DOUBLE",
    "float": "FLOAT",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "string": "VARCHAR",
    "uint32": "UINTEGER",
    "uint64": "UBIGINT",
}


@dataclass(frozen=True)
class Column:
    """A column. With no `field`, `ordinal` or `serial`, its message family's code supplies it.

    Paths are dotted field names from the family's root message; "." is the table's own rows.
    """

    name: str
    type: str
    doc: str
    nullable: bool = False
    field: str | None = None  # the proto field, relative to `of`
    of: str = "."  # the repeated field whose elements hold `field`
    ordinal: str | None = None  # a repeated field: the position within its parent
    serial: str | None = None  # a repeated field: the position within the whole message
    derived: bool = False  # filled in by its family's `interpret`

    @property
    def is_list(self) -> bool:
        return self.type.startswith("list<")

    @property
    def item_type(self) -> str:
        return self.type.removeprefix("list<").removesuffix(">")

    @property
    def sql_type(self) -> str:
        return _SQL_TYPES[self.item_type] + ("[]" if self.is_list else "")


@dataclass(frozen=True)
class Table:
    name: str
    row: str
    columns: tuple[Column, ...]
    partition: tuple[str, ...]  # the folder levels below the run
    family: str | None
    rows: tuple[str, ...]  # the repeated fields whose elements are its rows
    derived: bool  # has derived columns or rows, so `refresh` rewrites it
    cut_by: str | None  # a large trace is written in pieces, each with a range of this column


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads((data_folder("schemas") / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def _shared_columns() -> dict[str, Any]:
    return dict(_load("_shared")["columns"])


@cache
def table_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in data_folder("schemas").glob("[a-z]*.toml")))


@cache
def table(name: str) -> Table:
    declared = _load(name)
    columns = tuple(
        Column(column, **(_shared_columns()[column] if spec == "shared" else spec))
        for column, spec in declared["columns"].items()
    )
    return Table(
        name,
        declared["row"],
        columns,
        tuple(declared["partition"]),
        declared.get("family"),
        tuple(declared.get("rows", ())),
        declared.get("derived", False),
        declared.get("cut_by"),
    )


def all_tables() -> list[Table]:
    return [table(name) for name in table_names()]


def holds_facts(name: str) -> bool:
    """Return whether a table's rows are elements of messages. Some of its columns may still be derived."""
    return name in table_names() and bool(table(name).rows)


def tables_of(family: str) -> list[Table]:
    return [table for table in all_tables() if table.family == family]
