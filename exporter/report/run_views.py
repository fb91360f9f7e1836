"""Ask the views about one run."""

from typing import Any

from exporter.errors import SteplakeError, UsageError
from exporter.lake.root import Lake
from exporter.sql.connection import Snapshot
from exporter.sql.query import fetch
from exporter.sql.script import literal

Row = dict[str, Any]

SLOWEST_STEP = (
    "SELECT step, trace_id, wall_ns FROM step_summary WHERE {run} ORDER BY wall_ns DESC NULLS LAST, step LIMIT 1"
)


class RunViews:
    """`{run}` in a query stands for the condition that picks the run."""

    def __init__(self, lake: Lake, run: str, step: int | None = None) -> None:
        self.lake, self.run = lake, run
        self._snapshot = Snapshot(lake, run, step)

    def sql(self, template: str) -> str:
        return template.replace("{run}", f"run = {literal(self.run)}")

    def rows(self, template: str) -> list[Row]:
        return fetch(self._snapshot, self.sql(template))

    def first(self, template: str) -> Row | None:
        return next(iter(self.rows(template)), None)

    def keep(self, *views: str) -> None:
        """Compute views once that several queries will read."""
        self._snapshot.materialize(views)

    def at_step(self, step: int | None) -> "RunViews":
        """Narrow to the files of one step, which spares computing every step's critical path."""
        return self if step is None else RunViews(self.lake, self.run, step)


def same_step(step: int | None) -> str:
    return "step IS NULL" if step is None else f"step = {step}"


def only_run(names: list[str]) -> str:
    if not names:
        raise SteplakeError("the lake holds no run")
    if len(names) > 1:
        raise UsageError(f"the lake has {len(names)} runs, such as {names[0]!r}; choose one with --run")
    return names[0]
