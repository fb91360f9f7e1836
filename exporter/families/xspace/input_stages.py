"""Charge each wait for input to the tf.data stages behind it. The rules are in docs/explain.md."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events, matches
from exporter.families.xspace.lookup import Span, all_of, any_of, has_any, only, rows_where
from exporter.families.xspace.vocabulary import Name
from exporter.tables.arrays import from_rows

_WRAPPERS = ("Iterator::Root", "Iterator::Model")
_NUMBERED_COPY = re.compile(r"(Interleave(?:V\d+)?|FlatMap)\[\d+\]")  # these make their input anew for each element


class Stage(NamedTuple):
    path: str
    label: str | None

    def __str__(self) -> str:
        kind = self.path.rpartition("::")[2]
        return f"{self.label} ({kind})" if self.label else self.path.removeprefix("Iterator::")


def input_waits(events: Events) -> pa.Array:
    """Tell the events in which the program waits for an element. A pipeline's own threads wait on its behalf."""
    for_pipeline = pc.and_not(matches(events.lines, "^tf_data_"), matches(events.lines, "^tf_data_iterator_get"))
    is_named = pc.or_(events.named(Name.WAIT_FOR_INPUT), events.named(Name.ROOT_STAGE))
    waits = all_of(events.on_host, events.has_place, is_named, pc.invert(for_pipeline))
    if not has_any(waits):
        return waits
    holders = any_of(waits, events.named(Name.STAGE), events.named(Name.FROM_SHARD))
    return pc.and_(waits, events.nearest(holders).is_null())


def charge_stages(events: Events, waits: pa.Array) -> dict[int, Counter[Stage]]:
    """Return the parts of each wait. Every instant goes to the deepest stage that was working on its element."""
    if not has_any(waits):
        return {}
    pipeline = _Pipeline(events, waits)
    charged: dict[int, Counter[int]] = {}
    for wait in events.spans(waits, events.rows):
        own = charged[wait.value] = Counter()
        open_spans, seen = [wait], set()
        for span in open_spans:
            if span not in seen:  # in a damaged profile, links may form a cycle
                seen.add(span)
                inputs = pipeline.inputs(*span)
                own[span.value] += span.end - span.start - sum(piece.end - piece.start for piece in inputs)
                open_spans += inputs
    stages = _stages(events, [row for own in charged.values() for row in own])
    parts: dict[int, Counter[Stage]] = defaultdict(Counter)
    for wait_row, own in charged.items():
        for row, length in own.items():
            if length and row in stages:
                parts[wait_row][stages[row]] += length
    return parts


def wait_rows(charged: dict[int, Counter[Stage]], steps: pa.Array, space: dict[str, Any]) -> pa.Table:
    rows = [
        space | {"step": steps[row].as_py(), "event_id": row, "stage": path, "label": label, "wait_ns": length}
        for row, lengths in charged.items()
        for (path, label), length in lengths.items()
    ]
    return from_rows("xplane_input_waits", rows)


def _without_overlap(spans: list[Span], start: int, end: int) -> list[Span]:
    pieces = []
    for span in sorted(spans):
        if (first := max(start, span.start)) < (last := min(end, span.end)):
            pieces.append(Span(first, last, span.value))
            start = last
    return pieces


def _during(in_a_row: list[Span], start: int, end: int) -> list[Span]:
    first = bisect_right(in_a_row, start, key=lambda span: span.end)
    return _without_overlap(in_a_row[first : bisect_left(in_a_row, end, key=lambda span: span.start)], start, end)


def _stages(events: Events, rows: list[int]) -> dict[int, Stage]:
    picked = pa.array(rows, pa.int32())
    found = zip(rows, events.names.take(picked).to_pylist(), events.text("name").take(picked).to_pylist(), strict=True)
    return {row: _stage(path, name or "") for row, path, name in found if path.startswith("Iterator::")}


@lru_cache(maxsize=1024)
def _stage(path: str, name: str) -> Stage:
    """A user's name is an identifier. A fused stage lists those of its parts, and a root repeats its input's."""
    labels = [part for part in re.split(r"fused\(|[,)]", name) if part.isidentifier() and path not in _WRAPPERS]
    return Stage(_NUMBERED_COPY.sub(r"\1", path), ", ".join(labels) or None)


class _Pipeline:
    """Which iterator events made the element that another one gave out."""

    def __init__(self, events: Events, waits: pa.Array) -> None:
        is_stage = all_of(events.named(Name.STAGE), events.has_place)
        is_produce = events.named(Name.PRODUCE)
        holders = events.nearest(any_of(waits, is_stage, is_produce))
        element_ids = events.number("element_id")
        elements = only(is_produce, element_ids).take(holders)

        consumers: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        is_consume = all_of(events.named(Name.CONSUME), is_stage.take(holders))
        stage_ids = events.number("id").take(holders)
        for stage_id, element, end, row in rows_where(
            is_consume, stage_ids, element_ids, events.times[1].take(holders), holders
        ):
            consumers[stage_id, element].append((end, row))
        for found in consumers.values():
            found.sort()

        self._inputs: dict[int, list[Span]] = defaultdict(list)
        produced: dict[int, list[Span]] = defaultdict(list)
        for start, end, row, holder, parent_id, element in rows_where(
            all_of(is_stage, holders.is_valid()),
            *events.times,
            events.rows,
            holders,
            events.number("parent_id"),
            elements,
        ):
            if element is not None:  # older versions use an id again, so take its next consumer
                produced[parent_id].append(Span(start, end, row))
                found = consumers.get((parent_id, element), [])
                holder = found[place][1] if (place := bisect_left(found, (start,))) < len(found) else -1
            self._inputs[holder].append(Span(start, end, row))

        busy = {stage_id: _without_overlap(spans, -(2**63), 2**63) for stage_id, spans in produced.items()}
        self._busy_threads = {row: busy.get(stage, []) for (stage, _), found in consumers.items() for _, row in found}

        self._to_device = {row for (row,) in rows_where(events.named(Name.STAGE_TO_DEVICE), events.rows)}
        is_apart = all_of(events.named(Name.ROOT_STAGE), holders.is_null(), pc.invert(waits))
        self._host_roots = _without_overlap(list(events.spans(is_apart, events.rows)), -(2**63), 2**63)

    def inputs(self, start: int, end: int, row: int) -> list[Span]:
        """Return what an event was waiting for in this stretch, without overlap."""
        if row in self._to_device and row not in self._inputs:  # no id links the two pipelines, so time must serve
            return _during(self._host_roots, start, end)
        own = self._inputs.get(row, [])
        # Until its element is begun, it waits for a thread, and so for the elements that the threads are making.
        begun = min((span.start for span in own), default=start)
        return _during(self._busy_threads.get(row, []), start, min(begun, end)) + _without_overlap(own, start, end)
