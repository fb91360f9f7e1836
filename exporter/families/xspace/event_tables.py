"""The derived columns of a profile's events, and the tables that list some of them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.loops import Ints
from exporter.families.xspace.events import Events
from exporter.families.xspace.faulty_times import FAULTS
from exporter.families.xspace.gather import EVENTS, STATS
from exporter.families.xspace.host_time import HostSpans
from exporter.families.xspace.input_stages import Stage, stage_settings
from exporter.families.xspace.kinds import Kinds, Mask
from exporter.families.xspace.op_facts import OpFacts, core_op_name
from exporter.families.xspace.steps import Steps
from exporter.families.xspace.vocabulary import Name, OwnNumber
from exporter.tables.arrays import as_one_array, from_columns, from_rows, null_unless, spread, with_columns
from exporter.tables.columns import MOST, UNKNOWN, lacking, to_arrow
from exporter.timings.tables import Tables, slices
from exporter.timings.work import Step

_OF_ALLOCATIONS: dict[str, OwnNumber] = {
    "address": "addr",
    "size_bytes": "allocation_bytes",
    "allocated_bytes": "bytes_allocated",
    "reserved_bytes": "bytes_reserved",
    "available_bytes": "bytes_available",
}


def _of(column: Ints, ids: pa.Array | slice, null: int | None = None) -> pa.Array:
    """Return a column's values for some event ids."""
    if isinstance(ids, slice):
        return to_arrow(column[1:][ids], null)
    values = to_arrow(column[1:]).take(ids)
    return values if null is None else null_unless(pc.not_equal(values, pa.scalar(null, values.type)), values)


def _allocators(kinds: Kinds) -> dict[int, str]:
    """Return allocator names by kind. The device ordinal is added if the name is missing or shared by devices."""
    is_memory = (kinds.named(Name.ALLOCATION) | kinds.named(Name.DEALLOCATION)) & kinds.has_start
    stats = {number: kinds.all[number].stats for number in kinds.numbers(is_memory)}
    keys = {n: (s.get("allocator_name"), s.get("index_on_host", s.get("device_ordinal"))) for n, s in stats.items()}
    devices = Counter(name for name, ordinal in set(keys.values()) if ordinal is not None)
    unit = "GPU" if kinds.is_kernel else "TPU"
    return {
        number: name if name is not None and (ordinal is None or devices[name] == 1) else f"{name or unit}_{ordinal}"
        for number, (name, ordinal) in keys.items()
        if name is not None or ordinal is not None
    }


class EventTables:
    def __init__(self, events: Events, steps: Steps, faults: Ints, facts: OpFacts) -> None:
        self._facts = facts
        self._events, self._steps, self._faults = events, steps, faults
        self._trace = {"run": events.outline.run, "trace_id": events.outline.trace_id}
        self._numbers = pa.array([None, *(number for number, _ in steps.names)], pa.int64())
        self._occurrences = pa.array([None, *(occurrence for _, occurrence in steps.names)], pa.int32())
        self._markers, self._allocators = events.flagged(steps.markers), _allocators(events.kinds)

    def _flags(self, mask: Mask) -> pa.Array:
        return to_arrow(memoryview(self._events.kinds.flags(mask))).cast(pa.bool_())

    @cached_property
    def _has_place(self) -> pa.Array:
        return self._flags(self._events.kinds.has_place)

    def complete(self, piece: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
        """Return a piece of the events or their stats, with the derived columns added."""
        events, found = self._events, {}
        if rows := piece.get(EVENTS):
            ids = as_one_array(rows["event_id"])
            if ids.equals(to_arrow(events.itself[(first := ids[0].as_py()) : first + len(ids)])):
                ids = slice(first, first + len(ids))
            steps, has_place = _of(self._steps.of_events, ids), self._has_place.take(_of(events.of_kinds, ids))
            found[EVENTS] = with_columns(
                rows,
                step=self._numbers.take(steps),
                occurrence=self._occurrences.take(steps),
                marks_step=_of(self._markers, ids).cast(pa.bool_()),
                depth=null_unless(has_place, _of(events.depths, ids)),
                nested_ps=null_unless(has_place, _of(events.nested_ps, ids)),
                time_fault=spread(FAULTS, _of(self._faults, ids, 0)),
                origin_ns=pc.subtract(
                    _of(events.exact_starts, ids, UNKNOWN), pc.divide(as_one_array(rows["offset_ps"]), 1000)
                ),
            )
        if rows := piece.get(STATS):
            found[STATS] = with_columns(
                rows, step=self._numbers.take(_of(self._steps.of_events, as_one_array(rows["event_id"])))
            )
        return found

    def tables(self, windows: list[Step], spans: HostSpans, stages: Mapping[int, Counter[Stage]]) -> Iterator[Tables]:
        events, kinds = self._events, self._events.kinds
        yield self._small_tables(windows, stages)
        yield from (self._host_spans(spans, some) for some in slices(len(spans.rows)))
        rows = lacking(events.rows(kinds.mask_of(self._allocators)), self._faults)
        yield from (self._allocations(rows[some]) for some in slices(len(rows)))
        is_copy = kinds.where(kinds.on_line("", "^Async XLA Ops$"), lambda kind: "copy-start" in (kind.name or ""))
        yield from (self._copies(events.rows(is_copy)[some]) for some in slices(len(events.rows(is_copy))))

    def _small_tables(self, steps: list[Step], stages: Mapping[int, Counter[Stage]]) -> dict[str, pa.Table]:
        windows = [s.window._asdict() | {"step": s.number, "occurrence": s.occurrence} for s in steps if s.window]
        settings = stage_settings(self._events)
        waits = [
            {
                "step": steps[self._steps.of_events[row]].number,
                "event_id": row - 1,
                "stage": path,
                "label": label,
                "wait_ns": ns,
                **settings.get(Stage(path, label), {}),
            }
            for row, lengths in stages.items()
            for (path, label), ns in lengths.items()
        ]
        tables = {"xplane_steps": windows, "xplane_input_waits": waits}
        return {name: from_rows(name, rows, **self._trace) for name, rows in tables.items() if rows}

    def _listed(self, rows: Ints) -> tuple[pa.Array, dict[str, object]]:
        ids = pc.subtract(to_arrow(rows), pa.scalar(1, pa.int32()))
        return ids, {"event_id": ids, "step": self._numbers.take(_of(self._steps.of_events, ids)), **self._trace}

    def _host_spans(self, spans: HostSpans, some: slice) -> dict[str, pa.Table]:
        (ids, columns), labels = self._listed(spans.rows[some]), to_arrow(spans.of_labels[some])
        lines, causes, names = zip(spans.labels[0], *spans.labels, strict=True)
        columns |= {
            "plane_index": pa.array([line.plane_index for line in lines], pa.int32()).take(labels),
            "line": spread([line.name for line in lines], labels),
            "cause": spread(causes, labels),
            "name": spread(names, labels),
            "start_ns": _of(self._events.exact_starts, ids),
            "duration_ns": _of(self._events.exact_lengths, ids),
        }
        return {"xplane_host_spans": from_columns("xplane_host_spans", len(ids), **columns)}

    def _copies(self, rows: Ints) -> dict[str, pa.Table]:
        events, (ids, columns) = self._events, self._listed(rows)
        of_kinds = _of(events.of_kinds, ids).dictionary_encode()
        kinds, places = [events.kinds.all[number] for number in of_kinds.dictionary.to_pylist()], of_kinds.indices
        stats = (self._facts.of_metadata.get((kind.line.plane_index, kind.metadata_id), {}) for kind in kinds)
        sizes = [size if (size := one.get("bytes_accessed")) is None or size <= MOST else None for one in stats]
        columns |= {
            "occurrence": self._occurrences.take(_of(self._steps.of_events, ids)),
            "device": spread([kind.line.device for kind in kinds], places),
            "op_name": spread([core_op_name(kind.name, None) for kind in kinds], places),
            "size_bytes": pa.array(sizes, pa.int64()).take(places),
            "start_ns": _of(events.exact_starts, ids, UNKNOWN),
            "duration_ns": _of(events.exact_lengths, ids, UNKNOWN),
        }
        return {"xplane_async_copies": from_columns("xplane_async_copies", len(ids), **columns)}

    def _allocations(self, rows: Ints) -> dict[str, pa.Table]:
        events, (ids, columns) = self._events, self._listed(rows)
        kinds, of_kinds = events.kinds, _of(events.of_kinds, ids)
        columns |= {
            "occurrence": self._occurrences.take(_of(self._steps.of_events, ids)),
            "device": spread([kind.line.device for kind in kinds.all], of_kinds),
            "time_ns": _of(events.exact_starts, ids),
            "is_allocation": self._flags(kinds.named(Name.ALLOCATION)).take(of_kinds),
            "allocator": spread([*map(self._allocators.get, range(len(kinds.all)))], of_kinds),
            "op_name": spread([kind.stats.get("tf_op") or None for kind in kinds.all], of_kinds),
        }
        for name, stat in _OF_ALLOCATIONS.items():
            columns[name] = null_unless(self._flags(kinds.has(stat)).take(of_kinds), _of(events.numbers(stat), ids))
        return {"xplane_allocations": from_columns("xplane_allocations", len(ids), **columns)}
