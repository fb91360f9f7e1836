"""Query the views for one run."""

from typing import Any

from exporter.base.errors import SteplakeError, UsageError
from exporter.lake.root import Lake
from exporter.sql.query import Row, fetch
from exporter.sql.snapshot import Snapshot

MOST_RUNS = 12


class RunViews:
    """Every table and view holds only this run, so a query need not name it."""

    def __init__(self, lake: Lake, run: str, step: int | None = None) -> None:
        self.lake, self.run = lake, run
        self._snapshot = Snapshot(lake, run, step)
        self._snapshot.bound_memory()
        self.whole_run = self._snapshot.members[0].run  # without a capture
        self.labels = self._snapshot.labels[self.whole_run]
        self._snapshot.db.execute("SET VARIABLE run = $1", [self.whole_run])  # for SQL that also runs on a whole lake

    def rows(self, sql: str, **parameters: Any) -> list[Row]:
        return fetch(self._snapshot, sql, **parameters)

    def first(self, sql: str) -> Row | None:
        return next(iter(self.rows(sql)), None)

    def slowest_step(self) -> Row | None:
        return self.first("FROM step_summary ORDER BY wall_ns DESC NULLS LAST, step LIMIT 1")

    def warnings(self) -> list[str]:
        return self._snapshot.warnings()

    def keep(self, *views: str) -> None:
        """Compute views once that several queries will read."""
        self._snapshot.materialize(views)

    def at_step(self, step: int | None) -> "RunViews":
        """Return views narrowed to one step's files, which avoids computing every step's critical path."""
        return self if step is None else RunViews(self.lake, self.run, step)


def first_runs(names: list[str]) -> tuple[list[str], list[str]]:
    """Return the first MOST_RUNS runs, and a warning if there are more."""
    if len(names) > MOST_RUNS:
        return names[:MOST_RUNS], [f"these are the first {MOST_RUNS} of {len(names)} runs; choose one with --run"]
    return names or [only_run(names)], []


def only_run(names: list[str]) -> str:
    if not names:
        raise SteplakeError("the lake holds no run")
    if len(names) > 1:
        raise UsageError(f"there are {len(names)} runs, such as {names[0]!r}; choose one with --run")
    return names[0]
