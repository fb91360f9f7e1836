"""Apply the rules to one trace, of any size."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import scratch
from exporter.base.loops import Ints
from exporter.families.definition import Interpreted, TraceFacts
from exporter.families.kineto.context import Contexts
from exporter.families.kineto.events import Events
from exporter.families.kineto.gather import Gathered
from exporter.families.kineto.header import Header
from exporter.families.kineto.host_time import host_spans, label_of
from exporter.families.kineto.kinds import HOST_COLLECTIVE, KERNEL, MARKER, MEMORY, NOTHING, EventKind
from exporter.families.kineto.memory import allocations
from exporter.families.kineto.problems import options_off, problems
from exporter.families.kineto.steps import Steps, find_steps
from exporter.families.kineto.work import find_work, uncounted_products, without_flops
from exporter.tables.arrays import as_one_array, from_columns, from_rows, null_unless, spread, with_columns
from exporter.tables.columns import extents, from_arrow, known, take, take_longs, to_arrow
from exporter.timings.tables import Tables, timing_tables


def interpret(trace: Mapping[str, Any], gathered: Gathered) -> Interpreted:
    """Derive the steps, ops and problems of one trace. `trace` is its row of kineto_traces."""
    run, trace_id, header = trace["run"], trace["trace_id"], Header(trace["header"])
    events = Events(gathered, trace["host"])
    contexts, steps = Contexts(events), find_steps(events, trace_id)
    spans = host_spans(events, contexts)
    work = find_work(events, contexts, steps, spans, run, trace_id)
    if uncounted := uncounted_products(work):  # a step's FLOPs would be partial, e.g. only the last layer's
        work = without_flops(work)
    rows = _Rows(events, steps, run, trace_id)

    def derived() -> Iterator[Tables]:
        yield {"kineto_devices": rows.devices(header), "kineto_host_spans": rows.host_spans(spans)}
        for some, columns in allocations(events, contexts, steps.of_events, header):
            yield {"kineto_allocations": rows.table("kineto_allocations", some, columns)}
        if work.op_rows:
            yield from timing_tables(work)

    timed = events.rows(KERNEL, HOST_COLLECTIVE)
    (first,), (last,) = extents(timed, scratch.ints(events.size), 1, events.starts, events.lengths)
    start, end = (None, None) if known(last) is None else (first, last)
    facts = TraceFacts(
        events.host, start, end, len(events.rows(MEMORY)) > 0, None, "pytorch", options_off(events, work.ops)
    )
    found = [
        {"trace_id": trace_id, "problem": name, "message": text}
        for name, text in problems(events, steps, work.ops, uncounted)
    ]
    numbers = {step.number for step in steps.all if step.number is not None}
    return Interpreted({trace_id: facts}, found, derived(), numbers, rows.complete)


class _Rows:
    def __init__(self, events: Events, steps: Steps, run: str, trace_id: int) -> None:
        self._events, self._steps, self._of_trace = events, steps, {"run": run, "trace_id": trace_id}
        self._numbers = pa.array([step.number for step in steps.all], pa.int64())
        self._occurrences = pa.array([step.occurrence for step in steps.all], pa.int32())
        self._gpus = {kind.pid for kind in events.kinds if kind.event_type == KERNEL}
        self._devices = pa.array([*map(self._device_of, events.kinds)], pa.string())

    def _device_of(self, kind: EventKind) -> str:
        """Return a kind's device. Besides kernels, flows and annotations can be on a GPU's streams."""
        is_on_gpu = kind.event_type == NOTHING and kind.pid in self._gpus and kind.ph is not None
        return f"{self._events.host}/GPU:{kind.pid}" if is_on_gpu else self._events.device(kind)

    def _places(self, rows: Ints) -> dict[str, pa.Array]:
        steps = to_arrow(take(self._steps.of_events, rows))
        return {"step": self._numbers.take(steps), "occurrence": self._occurrences.take(steps)}

    def table(self, name: str, rows: Ints, columns: Mapping[str, Any]) -> pa.Table:
        ids = pc.subtract(to_arrow(rows), pa.scalar(1, pa.int32()))
        return from_columns(name, len(rows), event_id=ids, **self._of_trace, **self._places(rows), **columns)

    def devices(self, header: Header) -> pa.Table:
        gpus = {pid: header.gpu(int(pid)) for pid in self._gpus if pid and pid.isdecimal() and len(pid) < 10}
        found = [
            gpu._asdict() | {"device": f"{self._events.host}/GPU:{pid}"} for pid, gpu in sorted(gpus.items()) if gpu
        ]
        return from_rows("kineto_devices", found, **self._of_trace)

    def host_spans(self, rows: Ints) -> pa.Table:
        events = self._events
        of_kinds, labels = to_arrow(take(events.of_kinds, rows)), [*map(label_of, events.kinds)]
        columns = {
            "lane": spread([kind.lane for kind in events.kinds], of_kinds),
            "cause": spread([label.cause for label in labels], of_kinds),
            "name": spread([label.name for label in labels], of_kinds),
            "start_ns": to_arrow(take_longs(events.starts, rows)),
            "duration_ns": to_arrow(take_longs(events.lengths, rows)),
        }
        return self.table("kineto_host_spans", rows, columns)

    def complete(self, piece: Mapping[str, pa.Table]) -> Tables:
        if not (facts := piece.get("kineto_events")):
            return {}
        events, rows = self._events, from_arrow(pc.add(as_one_array(facts["event_id"]), pa.scalar(1, pa.int32())))
        types = to_arrow(take(events.types, rows))
        is_span = pc.or_(pc.equal(types, KERNEL), pc.greater(types, MARKER))
        own = pc.subtract(to_arrow(take_longs(events.lengths, rows)), to_arrow(take_longs(events.nested, rows)))
        columns = self._places(rows) | {
            "device": spread(self._devices, to_arrow(take(events.of_kinds, rows))),
            "depth": null_unless(is_span, to_arrow(take(events.depths, rows))),
            "self_ns": null_unless(is_span, pc.max_element_wise(own, pa.scalar(0, pa.int64()))),
        }
        return {"kineto_events": with_columns(facts, **columns)}
