"""What the Delta tables hold, as the log in `_published` records it.

Its entries have two more keys than a run's:

- `published`: an object with `runs` and `tables`. `runs` has, by run key, the number of the published entry, a
  fingerprint of the run's files, when its first kept file expires, its name and its labels. `tables` has each table's
  version, id and schema fingerprint and, for the table `runs`, its data file.
- `delta_commits`: by table, the next version, its actions, and whether they list the whole table.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from exporter.lake.layout import FORMAT_VERSION, RUNS_TABLE
from exporter.lake.records import DataFile, fingerprint
from exporter.lake.state import RunState
from exporter.tables.declarations import table_names


class PublishedRun(NamedTuple):
    head: int  # the number of the run's newest published entry
    files: str  # a fingerprint of the run's file paths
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
    file: str = ""  # only for the table `runs`: its one data file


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
    """Return whether all of a run's files are of the present format and of declared tables.

    A file of an older format may have unsigned columns. A placeholder for a missing file in a rebuilt log has format 0.
    """
    return all(file.format >= FORMAT_VERSION and file.place.table in table_names() for file in state.files.values())


def all_table_names() -> tuple[str, ...]:
    return (*table_names(), RUNS_TABLE)
