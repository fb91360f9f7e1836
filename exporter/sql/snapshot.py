"""What a lake has committed at one moment, as DuckDB tables and views."""

import json
import os
import re
import secrets
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import duckdb

from exporter.base.errors import MissingFileError, SteplakeError
from exporter.base.threads import interruptibly, map_all
from exporter.base.units import counted, in_natural_order
from exporter.derived import ADVICE, is_derived, is_outdated
from exporter.lake import log
from exporter.lake.layout import NO_STEP
from exporter.lake.records import DataFile
from exporter.lake.root import Chosen, Lake, with_capture
from exporter.sql import catalog, script
from exporter.sql.captures import matching_captures
from exporter.sql.mount import mount
from exporter.sql.remote import GONE
from exporter.sql.retry import LakeChangedError
from exporter.tables import declarations

Steps = tuple[int, int]  # first and last

_RESOURCES = "SELECT current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))"
_BYTES_PER_THREAD = 150_000_000
_MANY_ROWS = 2_000_000
_HOSTS = "_hosts"  # computed once, since most views read it several times, and it opens a file of every run


class RunOrCapture(NamedTuple):
    """A run, or one capture of it."""

    run: str
    capture: str | None = None

    @property
    def name(self) -> str:
        return with_capture(self.run, self.capture)


class Snapshot:
    """Defines tables and views on demand, since each costs a DuckDB bind and perhaps a storage request."""

    def __init__(
        self,
        lake: Lake,
        run: str | Iterable[str | Chosen] | None = None,
        step: int | Steps | None = None,
        for_user: bool = False,
    ) -> None:
        self._storage = lake.storage
        self._steps = (step, step) if isinstance(step, int) else step
        if run is None:
            chosen = [Chosen(state) for state in lake.with_data()]
        else:
            names = [run] if isinstance(run, str) else run
            found = map_all(lambda n: lake.choose(n) if isinstance(n, str) else [n], names, lake.storage.threads)
            chosen = [one for some in found for one in some]
        self._states = {one.state.key: one.state for one in chosen}
        states = self._states.values()
        self.labels = {state.run: dict(sorted(state.labels.items())) for state in states}
        self._outdated = {state.key: state for state in states if is_outdated(state)}
        self._files = [
            file
            for state in states
            for file in state.files.values()
            if self._may_hold_steps(file) and not (state.key in self._outdated and is_derived(file.place.table))
        ]
        self._defined, self._saved = set[str](), set[str]()
        # DuckDB spills to the working directory by default, which may be read-only.
        spill = os.path.join(tempfile.gettempdir(), f"steplake-{secrets.token_hex(6)}")
        self.db = duckdb.connect(config={"temp_directory": spill, "autoinstall_known_extensions": False})
        self.db.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")
        self.db.execute(catalog.prelude())
        if self._steps:
            self.db.execute(f"CREATE OR REPLACE MACRO _is_chosen(step) AS {self._among_steps}")
        self._mount = mount(self.db, lake.storage, self._files, for_user)
        self._is_bounded = False
        self._left_out: list[int] = []  # traces outside the chosen captures
        if any(self.labels.values()):
            labels = [{"run": r, "key": k, "value": v} for r, pairs in self.labels.items() for k, v in pairs.items()]
            self.db.execute(script.insert_labels("$1"), [json.dumps(labels)])
        self.members = list(dict.fromkeys(member for one in chosen for member in self.members_of(one)))
        if any(member.capture is not None for member in self.members):
            self._narrow_to_members()

    def members_of(self, chosen: Chosen) -> list[RunOrCapture]:
        run = chosen.state.run
        if chosen.capture is None:
            return [RunOrCapture(run)]
        return [RunOrCapture(run, name) for name in matching_captures(run, chosen.capture, self.captures(run))]

    def captures(self, run: str) -> list[str]:
        found = {capture for of_run, capture, _ in self._traces if of_run == run and capture is not None}
        return sorted(found, key=in_natural_order)

    @cached_property
    def _traces(self) -> list[tuple[str, str | None, int]]:
        self.define(["_origins"])
        return self.db.execute("SELECT run, capture, trace_id FROM _origins").fetchall()

    def _narrow_to_members(self) -> None:
        wanted = set(self.members)
        self._left_out = [
            trace_id
            for run, capture, trace_id in self._traces
            if not {RunOrCapture(run), RunOrCapture(run, capture)} & wanted
        ]
        self._defined &= {_HOSTS}  # a capture's name depends on the other captures

    def _may_hold_steps(self, file: DataFile) -> bool:
        place = file.place
        if self._steps is None or place.step_from is None or (place.table, place.step_from) == ("traces", NO_STEP):
            return True
        first, last = self._steps
        return (
            file.step_min is not None and file.step_max is not None and file.step_min <= last and first <= file.step_max
        )

    @property
    def _among_steps(self) -> str:
        return "step BETWEEN {:d} AND {:d}".format(*self._steps) if self._steps else "true"

    @cached_property
    def _derived_aside(self) -> dict[str, list[str]]:
        """Derive the outdated runs' tables again outside the lake, and return the files' paths by table."""
        found = defaultdict(list)
        for state in self._outdated.values():
            from exporter.derived.again import derive_aside  # late: it loads Arrow

            folder, files = derive_aside(self._storage, state)
            for file in filter(self._may_hold_steps, files):
                found[file.place.table].append(folder.full_path(file.path))
        return found

    @cached_property
    def _views(self) -> dict[str, catalog.View]:
        filled = {file.place.table for state in self._states.values() for file in state.files.values()}
        return catalog.views(frozenset() if self._outdated else frozenset(declarations.table_names()) - filled)

    def define(self, names: Iterable[str]) -> None:
        for name in catalog.with_dependencies(names, self._views):
            if name not in self._defined:
                self._execute(self._statement(name))
                self._defined.add(name)
                if name == _HOSTS:
                    self.materialize([name])

    def define_catalog(self) -> None:
        """Define every public table and view with its comments, for a user to browse. This computes nothing."""
        for name in catalog.with_dependencies(catalog.public_names(), self._views):
            if name not in self._defined:
                self._execute("\n".join([self._statement(name), *script.comments(name)]))
                self._defined.add(name)

    def for_user(self) -> duckdb.DuckDBPyConnection:
        """Return the connection, with every table and view. The snapshot must have been made `for_user`."""
        self.define_catalog()
        self._mount.begin_queries()
        return self.db

    def bound_memory(self) -> None:
        """Limit DuckDB's memory for steplake's own queries, so that it spills to disk on large profiles."""
        if self._outdated or sum(file.rows for file in self._files) > _MANY_ROWS:
            ((threads, most),) = self.db.execute(_RESOURCES).fetchall()
            self.db.execute(f"SET memory_limit = '{min(most, threads * _BYTES_PER_THREAD)}B'")
            self._is_bounded = True

    def execute(self, sql: str, parameters: Mapping[str, Any] | None = None) -> duckdb.DuckDBPyConnection:
        def run() -> duckdb.DuckDBPyConnection:
            return interruptibly(lambda: self.db.execute(sql, parameters), self.db.interrupt)

        if self._is_bounded:
            with suppress(duckdb.OutOfMemoryException, duckdb.IOException):  # not everything can be spilled
                return run()
            self.db.execute("RESET memory_limit")
            self._is_bounded = False
        return run()

    def _execute(self, sql: str) -> duckdb.DuckDBPyConnection:
        try:
            return self.execute(sql)
        except duckdb.Error as error:
            raise self.explain(error) from None

    def warnings(self) -> list[str]:
        runs = sorted(state.run for state in self._outdated.values())
        others = f" and {counted(len(runs) - 1, 'other run')}" if len(runs) > 1 else ""
        return (
            [f"{runs[0]}{others}: {ADVICE}"]
            if runs and any(map(is_derived, self._defined & {*declarations.table_names()}))
            else []
        )

    def materialize(self, views: Iterable[str]) -> None:
        """Compute views once; later queries, and views built on them, read the result."""
        for name in (name for name in views if name not in self._saved):
            self._saved.add(name)
            self.define([name])
            self._execute(
                f"CREATE TABLE _saved_{name} AS FROM {name}; CREATE OR REPLACE VIEW {name} AS FROM _saved_{name}"
            )

    def explain(self, error: duckdb.Error) -> SteplakeError:
        """Convert a DuckDB error for the user. If it names a lake file, say whether that was removed or damaged."""
        text = str(error)
        failure = self._mount.take_failure()
        if failure and not isinstance(failure, MissingFileError):
            return failure
        culprit = next((file for file in self._files if file.path in f"{text} {failure}"), None)
        if culprit is None and GONE in text:
            culprit = next((file for file in self._files if not self._storage.file(file.path)), None)
        if culprit is None:
            return SteplakeError(text)
        if culprit.path not in log.read_log(self._storage, self._states[culprit.place.run_key]).files:
            return LakeChangedError("the lake was compacted or changed while it was being read; try again")
        cause = str(failure or text).partition("\n")[0]
        return SteplakeError(f"{cause}. A file of the lake seems damaged; run `steplake repair`")

    def _statement(self, name: str) -> str:
        if name in self._views and not (self._steps and name.startswith(catalog.ALL_STEPS)):
            return _unbound(self._views[name].statement)
        table = declarations.table(name.removeprefix(catalog.ALL_STEPS))
        # Files with the same columns share one scan, so that binding need not open every footer.
        groups: dict[str, list[str]] = defaultdict(list)
        for file in sorted((f for f in self._files if f.place.table == table.name), key=_reading_order):
            groups[file.columns].append(file.path)
        scans = [script.read_parquet(self._mount.sql_for(paths)) for paths in groups.values()]
        if table.derived and (aside := self._derived_aside.get(table.name)):
            scans.append(script.read_parquet(script.literals(aside)))
        condition = self._among_steps if name == table.name else "true"
        if name == "traces" or not ("step" in table.partition or catalog.ALL_STEPS + name in self._views):
            condition += " OR step IS NULL"  # a row that describes a whole trace
        if self._left_out:
            condition = f"({condition}) AND coalesce(trace_id NOT IN ({', '.join(map(str, self._left_out))}), true)"
        return script.table_statement(table, scans, condition, name)


def _unbound(statement: str) -> str:
    """Add DEFER_BINDING on DuckDB 2 or later. Without it, creating a view binds all its dependencies again."""
    if int(duckdb.__version__.partition(".")[0]) < 2:
        return statement
    return re.sub(r"(?i)\A(CREATE OR REPLACE VIEW \w+) AS\b", r"\1 WITH (DEFER_BINDING) AS", statement)


def _reading_order(file: DataFile) -> tuple[str, int, str]:
    return file.place.run_key, file.step_min or 0, file.path
