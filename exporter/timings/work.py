"""The result of interpreting a family's traces: which op ran when, and in which step."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from exporter.base.loops import Ints, Longs
from exporter.tables.arrays import constant, spread
from exporter.tables.columns import counting, ints_of, sort, to_arrow
from exporter.timings.ops import Op

Result = TypeVar("Result")


class Ops(list[Op]):
    """A list of ops that caches values computed from it, since successive batches of a run have the same ops."""

    def __init__(self, ops: Iterable[Op]) -> None:
        super().__init__(ops)
        self.known: dict[Hashable, Any] = {}  # the cache, keyed by function

    @cached_property
    def devices(self) -> dict[str, int]:
        return places(op.device for op in self)

    @cached_property
    def device_places(self) -> Ints:
        return ints_of(self.devices[op.device] for op in self)

    def numbered_by(self, key: Callable[[Op], Hashable]) -> Ints:
        """Return a number for each op. Ops with the same key get the same number."""
        numbers: dict[Hashable, int] = {}
        return ints_of(numbers.setdefault(key(op), len(numbers)) for op in self)


def once(function: Callable[[Ops], Result]) -> Callable[[Ops], Result]:
    @wraps(function)
    def remembering(ops: Ops) -> Any:
        if function not in ops.known:
            ops.known[function] = function(ops)
        return ops.known[function]

    return remembering


class Window(NamedTuple):
    start_ns: int | None
    wall_ns: int | None
    period_ns: int | None


class Marker(NamedTuple):
    """The span of a step's marker on one device."""

    on_device: bool  # rather than on the host
    start_ns: int | None
    span_ns: int | None


class Step(NamedTuple):
    trace_id: int
    number: int | None  # None for work outside the trace's steps
    occurrence: int = 1
    window: Window | None = None  # if None, the step lasts from its first op to its last
    markers: Mapping[str, Marker] = {}  # by device
    kind: str | None = None  # its marker's name


class Trace(NamedTuple):
    trace_id: int
    rows: slice  # this trace's range in the columns of Work
    lost_events: bool = False  # the profiler reported dropped events, but not their times


@dataclass
class Work:
    """Columns with one row for each timed event. The first `op_rows` rows are ops; spans and lost time follow."""

    run: str
    traces: list[Trace]
    ops: Ops
    steps: list[Step]
    op_rows: int
    of_ops: Ints  # indices into `ops`, from 0
    of_steps: Ints  # indices into `steps`, from 0
    starts: Longs
    lengths: Longs
    source_rows: Ints
    # Extra columns of op_runs, each with the value that stands for NULL.
    further: dict[str, tuple[Ints, int]] = field(default_factory=dict)
    has_all_executions: bool = False  # every kernel has an execution_id, and an execution's rows are adjacent

    @cached_property
    def order(self) -> Ints:
        """The row indices, sorted by start time within each trace."""
        rows = counting(0, len(self.of_ops))
        for trace in self.traces:
            sort(rows[trace.rows], self.starts)
        return rows

    @cached_property
    def _of_each_step(self) -> dict[str, pa.Array]:
        trace_ids, numbers, occurrences, *_ = zip(*self.steps, strict=True)
        return {
            "step": pa.array(numbers, pa.int64()),
            "trace_id": pa.array(trace_ids, pa.int64()),
            "occurrence": pa.array(occurrences, pa.int32()),
        }

    def whereabouts(self, of_steps: Ints, of_ops: Ints) -> dict[str, pa.Array]:
        """Return the run, step, trace_id, occurrence and device columns for some rows."""
        steps, devices = to_arrow(of_steps), to_arrow(self.ops.device_places).take(to_arrow(of_ops))
        columns = {name: values.take(steps) for name, values in self._of_each_step.items()}
        return columns | {"run": constant(self.run, len(steps)), "device": spread([*self.ops.devices], devices)}


def places(names: Iterable[str]) -> dict[str, int]:
    """Return each distinct name's index in sorted order."""
    return {name: place for place, name in enumerate(sorted(set(names)))}
