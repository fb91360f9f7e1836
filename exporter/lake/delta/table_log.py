"""Read and write one table's _delta_log."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.base.errors import MissingFileError, SteplakeError
from exporter.base.threads import map_all
from exporter.lake.delta.actions import Action, as_json
from exporter.lake.layout import DELTA_LOG, PUBLISHED, RUNS_TABLE
from exporter.storage.filesystem import Storage

CHECKPOINT_EVERY = 20  # versions
VERSIONS_KEPT = 100  # at least, so that a reader that is opening an older version can finish

_VERSIONED = re.compile(rf"(?:{DELTA_LOG}/|{RUNS_TABLE}/part-)(\d{{20}})[^/]*$")


class DamagedTableError(SteplakeError):
    def __init__(self, table: str, problem: str) -> None:
        super().__init__(f"{table}/{DELTA_LOG} is damaged: {problem}")
        self.table = table


class Commit(NamedTuple):
    version: int
    actions: list[Action]
    is_whole: bool  # the commit lists the whole table, and does not depend on earlier versions


@dataclass
class TableState:
    """A table's state after the actions up to some version."""

    files: dict[str, Action] = field(default_factory=dict)  # by path, the action that added the file
    others: dict[str, Action] = field(default_factory=dict)  # the newest protocol and metaData

    def apply(self, actions: list[Action]) -> "TableState":
        for action in actions:
            ((kind, fields),) = action.items()
            if kind == "add":
                self.files[fields["path"]] = action
            elif kind == "remove":
                del self.files[fields["path"]]
            elif kind != "commitInfo":
                self.others[kind] = action
        return self


def commit_path(table: str, version: int) -> str:
    return f"{table}/{DELTA_LOG}/{version:020d}.json"


def checkpoint_path(table: str, version: int) -> str:
    return f"{table}/{DELTA_LOG}/{version:020d}.checkpoint.parquet"


def pointer_path(table: str) -> str:
    return f"{table}/{DELTA_LOG}/_last_checkpoint"


def versions_under(storage: Storage, folder: str) -> dict[str, int]:
    return {path: int(match[1]) for path in storage.paths_under(folder) if (match := _VERSIONED.search(path))}


def version_to_start_at(storage: Storage, table: str) -> int:
    """Return the version at which to rewrite a table. It skips one, so that no reader applies it to a cached state."""
    return max(versions_under(storage, f"{table}/{DELTA_LOG}").values(), default=-2) + 2


def _checkpoints(table: str, versions: Mapping[str, int]) -> list[int]:
    return [version for path, version in versions.items() if path == checkpoint_path(table, version)]


def read(storage: Storage, table: str, version: int) -> TableState:
    listed = versions_under(storage, f"{table}/{DELTA_LOG}")
    start = max((number for number in _checkpoints(table, listed) if number <= version), default=-1)
    paths = [commit_path(table, number) for number in range(start + 1, version + 1)]
    if start >= 0:
        paths.insert(0, checkpoint_path(table, start))
    state = TableState()
    try:
        for path, data in zip(paths, map_all(storage.read, paths, storage.threads), strict=True):
            state.apply(_parse(path, data))
        if state.others.keys() != {"protocol", "metaData"}:
            raise ValueError("it has no schema")
    except MissingFileError as error:
        raise DamagedTableError(table, f"{error.url.rpartition('/')[2]} is missing") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedTableError(table, f"{path.rpartition('/')[2]} cannot be read") from None
    return state


def _parse(path: str, data: bytes) -> list[Action]:
    if path.endswith(".parquet"):
        from exporter.lake.delta import checkpoint  # late: it loads Arrow

        return checkpoint.decode(data)
    actions = [json.loads(line) for line in data.splitlines()]
    if not actions or "commitInfo" not in actions[-1]:
        raise ValueError("it is cut short")
    return actions


def write(storage: Storage, commits: Mapping[str, Commit], before: Mapping[str, TableState]) -> None:
    """Write one version of each table. The content is already agreed, so several jobs may do this at once.

    `before` has the previous state of each table that may get a checkpoint.
    """
    restarted = [table for table, commit in commits.items() if commit.is_whole and commit.version]
    due = [table for table in before if table in commits and commits[table].version % CHECKPOINT_EVERY == 0]
    contents = {
        commit_path(table, commit.version): "".join(f"{as_json(action)}\n" for action in commit.actions).encode()
        for table, commit in commits.items()
    }

    def save(table: str) -> None:
        state = TableState() if commits[table].is_whole else before[table]
        _write_checkpoint(storage, table, commits[table].version, state.apply(commits[table].actions))

    map_all(save, restarted, storage.threads)  # first, since those versions need their checkpoints
    if contents:
        storage.put_all(contents, PUBLISHED)
    map_all(save, due, storage.threads)
    map_all(lambda table: _prune(storage, table, commits[table]), [*restarted, *due], storage.threads)


def _write_checkpoint(storage: Storage, table: str, version: int, state: TableState) -> None:
    from exporter.lake.delta import checkpoint  # late: it loads Arrow

    actions = [*state.others.values(), *state.files.values()]
    storage.put(checkpoint_path(table, version), checkpoint.encode(actions), PUBLISHED)
    storage.put(pointer_path(table), as_json({"version": version, "size": len(actions)}).encode(), PUBLISHED)


def _prune(storage: Storage, table: str, newest: Commit) -> None:
    """Delete the versions that need not be kept. For the table `runs`, delete each version's data file too."""
    listed = versions_under(storage, table if table == RUNS_TABLE else f"{table}/{DELTA_LOG}")
    old_enough = [number for number in _checkpoints(table, listed) if number <= newest.version - VERSIONS_KEPT]
    first_kept = newest.version if newest.is_whole else max(old_enough, default=0)
    storage.delete([path for path, version in listed.items() if version < first_kept])
