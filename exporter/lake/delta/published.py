"""What the Delta tables hold, as the log in _published records it.

Entries of the log in `_published` have two more keys than a run's:

- `published`: `runs` has, by key, each run's published entry, a fingerprint of its files, when a kept one expires, its
  name and its labels. `tables` has each table's version, id and a fingerprint of its schema, and the data file of
  `runs`.
- `delta_commits`: By table: the next version, its actions, and whether it lists the whole table.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from exporter.lake.layout import FORMAT_VERSION, RUNS_TABLE
from exporter.lake.records import DataFile, fingerprint
from exporter.lake.state import RunState
from exporter.tables.declarations import table_names


class PublishedRun(NamedTuple):
    head: int  # of its log
    files: str  # a fingerprint of their paths
    expires: int | None  # when the first of its kept files may be deleted
    name: str | None  # None if it has no files
    labels: dict[str, str]

    @classmethod
    def of(cls, state: RunState) -> "PublishedRun":
        name, expires = state.run if state.files else None, min(state.kept.values(), default=None)
        return cls(state.head, paths_fingerprint(state.files.values()), expires, name, state.labels)


class PublishedTable(NamedTuple):
    version: int
    id: str
    schema: str  # a fingerprint
    file: str = ""  # of `runs`, its one data file


@dataclass
class Published:
    runs: dict[str, PublishedRun] = field(default_factory=dict)  # by key
    tables: dict[str, PublishedTable] = field(default_factory=dict)

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> "Published":
        return cls(
            {key: PublishedRun(*values) for key, values in raw.get("runs", {}).items()},
            {name: PublishedTable(*values) for name, values in raw.get("tables", {}).items()},
        )

    @property
    def labels(self) -> dict[str, dict[str, str]]:
        """The rows of the table `runs`."""
        return {run.name: run.labels for run in self.runs.values() if run.name is not None}


def paths_fingerprint(files: Iterable[DataFile]) -> str:
    return fingerprint("\n".join(sorted(file.path for file in files)).encode())


def is_publishable(state: RunState) -> bool:
    """A file of an older format may have unsigned columns. One that a rebuilt log only misses has no format either."""
    return all(file.format >= FORMAT_VERSION and file.place.table in table_names() for file in state.files.values())


def all_table_names() -> tuple[str, ...]:
    return (*table_names(), RUNS_TABLE)
