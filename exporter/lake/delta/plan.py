"""Work out the Delta commits that bring the tables from what is published to the runs' present states."""

import secrets
import uuid
from collections import defaultdict
from collections.abc import Collection

from exporter.base.threads import map_all
from exporter.lake.delta import actions, table_log
from exporter.lake.delta.actions import Action
from exporter.lake.delta.published import Published, PublishedRun, PublishedTable, paths_fingerprint
from exporter.lake.delta.table_log import Commit, TableState
from exporter.lake.layout import PUBLISHED, RUNS_TABLE
from exporter.lake.records import DataFile, fingerprint
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage


class PublishPlan:
    """The next commit of each Delta table.

    The tables in `restarted` are written from scratch. If there are any, `states` must have every run.
    """

    def __init__(self, storage: Storage, before: Published, states: list[RunState], restarted: Collection[str]) -> None:
        self._storage, self._before, self._restarted = storage, before, restarted
        self.after = Published(dict(before.runs), dict(before.tables))
        self.commits: dict[str, Commit] = {}
        self.table_states: dict[str, TableState] = {}  # of the tables whose logs had to be read
        self._files = defaultdict[str, list[tuple[str, DataFile]]](list)  # by table, each with its run's name
        self._rewritten: set[str] = set()  # the folders of runs that have changed other than by adding files
        if restarted:  # a run with an unreadable log is left out, so it must be compared again later
            self.after.runs = {key: run._replace(head=0, files="") for key, run in before.runs.items()}
        for state in states:
            self._add_run(state)
        tables = {*self._files, *restarted, *(before.tables if self._rewritten else ()), RUNS_TABLE}
        map_all(self._plan_table, sorted(tables), storage.threads)

    def _add_run(self, state: RunState) -> None:
        """Collect a run's files to publish. The entry number in a file's name tells whether the file is new."""
        self.after.runs[state.key] = PublishedRun.of(state)
        old, files = self._before.runs.get(state.key), list(state.files.values())
        if old and (self._restarted or paths_fingerprint(f for f in files if f.place.number <= old.head) != old.files):
            self._rewritten.add(f"run_key={state.key}")
        elif old:
            files = [file for file in files if file.place.number > old.head]
        for file in files:
            self._files[file.place.table].append((state.run, file))

    def _plan_table(self, table: str) -> None:
        old = None if table in self._restarted else self._before.tables.get(table)
        if table == RUNS_TABLE and old and self.after.labels == self._before.labels:
            return
        version = old.version + 1 if old else table_log.version_to_start_at(self._storage, table)
        if old and (self._rewritten or version % table_log.CHECKPOINT_EVERY == 0):
            self.table_states[table] = table_log.read(self._storage, table, old.version)
        changes = self._runs_changes(version, old) if table == RUNS_TABLE else self._file_changes(table)
        if not changes and (old or not version):
            return
        new = PublishedTable(
            version, old.id if old else str(uuid.uuid4()), fingerprint(actions.schema_of(table).encode())
        )
        schema = [] if old and old.schema == new.schema else [actions.metadata(table, new.id)]
        # BigQuery looks for the protocol in the newest commit. commitInfo comes last, so that truncation shows.
        self.commits[table] = Commit(version, [actions.PROTOCOL, *schema, *changes, actions.commit_info()], not old)
        self.after.tables[table] = new._replace(file=changes[-1]["add"]["path"]) if table == RUNS_TABLE else new

    def _file_changes(self, table: str) -> list[Action]:
        listed = self.table_states.get(table, TableState()).files
        wanted = {actions.path_in_table(file): (run, file) for run, file in self._files.get(table, ())}
        gone = [path for path in listed if path not in wanted and path.partition("/")[0] in self._rewritten]
        new = [(path, file.size, actions.statistics(run, file)) for path, (run, file) in wanted.items()]
        return [*map(actions.remove, gone), *(actions.add(*one) for one in new if one[0] not in listed)]

    def _runs_changes(self, version: int, old: PublishedTable | None) -> list[Action]:
        from exporter.lake.delta import runs_table  # late: it loads Arrow

        path, data = f"part-{version:020d}-{secrets.token_hex(6)}.parquet", runs_table.encode(self.after.labels)
        self._storage.put(f"{RUNS_TABLE}/{path}", data, PUBLISHED)
        added = actions.add(path, len(data), {"numRecords": len(self.after.labels)})
        return [actions.remove(old.file), added] if old else [added]
