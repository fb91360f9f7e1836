"""Recompute a run's derived tables from its stored facts, by the present rules.

`export`, `read()`, `refresh` and `repair` run the same rules. This package feeds them stored facts instead of decoded
ones, and writes the result into the lake or, for a command that only reads an outdated run, into a temporary folder.
"""

from exporter.lake.layout import FORMAT_VERSION
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage
from exporter.tables import declarations

ADVICE = "stored under older rules, so each command first derives the tables again; `steplake refresh` stores them"


def is_derived(table: str) -> bool:
    """Return whether a table is derived. A table that is no longer declared counts as derived."""
    return table not in declarations.table_names() or declarations.table(table).derived


def is_outdated(state: RunState) -> bool:
    return any(
        file.format < FORMAT_VERSION or (file.rule < declarations.RULE_VERSION and is_derived(file.place.table))
        for file in state.files.values()
    )


def derive_again(storage: Storage, state: RunState, always: bool = False, grace_seconds: float | None = 0) -> RunState:
    """Replace an outdated run's derived files, and any other files of an older format, in one commit."""
    if not (always or is_outdated(state)):
        return state
    from exporter.derived.again import swap  # late: it loads Arrow

    return swap(storage, state, always, grace_seconds)
