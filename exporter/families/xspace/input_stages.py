"""Attribute each wait for input to the tf.data or Grain stages that caused it.

Each wait is followed down the pipeline: into the events that a stage encloses, and across threads to the event that
produced the consumed element. Each instant goes to the deepest active stage. While an element waits for a thread of its
stage, the time goes to the elements that those threads are making. A distribution strategy's pipeline on the device is
joined to the host's by time. In the `input_stages` view, a stage's `name=` becomes its `label`, and `autotuned`,
`parallelism` and `buffer_size` give its settings.

Any event with an `_ipl_stage_name` stat is a stage too, as in Grain. The outermost such event on the loop's thread is a
wait. The time of a prefetching stage goes to the stages that ran on other threads meanwhile. Stages in other processes
are not in the profile.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

from exporter.base.loops import Ints
from exporter.families.xspace.events import Events, Span
from exporter.families.xspace.kinds import EventKind, Kinds, Mask
from exporter.families.xspace.vocabulary import Name
from exporter.tables.columns import extents, having, lacking

_WRAPPERS = ("Iterator::Root", "Iterator::Model")
_NUMBERED_COPY = re.compile(r"(Interleave(?:V\d+)?|FlatMap)\[\d+\]")  # these make their input anew for each element


class Stage(NamedTuple):
    path: str
    label: str | None

    def __str__(self) -> str:
        kind = self.path.rpartition("::")[2]
        return f"{self.label} ({kind})" if self.label else self.path.removeprefix("Iterator::")


def input_waits(events: Events) -> Ints:
    """Return the events in which the program waits for input, excluding waits on the pipeline's own threads."""
    kinds = events.kinds
    for_pipeline = kinds.on_line("", "^tf_data_$")
    is_named = kinds.named(Name.WAIT_FOR_INPUT) | kinds.named(Name.ROOT_STAGE)
    is_wait = kinds.on_host & kinds.has_place & (is_named | _on_the_loops_threads(kinds, _marked_stages(kinds)))
    if not len(waits := events.rows(is_wait & ~for_pipeline)):
        return waits
    return lacking(waits, events.nearest(waits, events.rows(kinds.named(Name.STAGE) | kinds.named(Name.FROM_SHARD))))


def _marked_stages(kinds: Kinds) -> Mask:
    """Return the kinds that a library, such as Grain, marks as stages with `_ipl_stage_name`."""
    return kinds.on_host & kinds.has("_ipl_stage_name") & ~kinds.named(Name.STAGE)


def _on_the_loops_threads(kinds: Kinds, stages: Mask) -> Mask:
    """Return the `stages` on the loop's threads: those with markers, or else those that call compiled functions."""
    of_loop = kinds.is_host_marker or kinds.named(Name.JAX_CALL) | kinds.has("tf_function_call")
    lines = {kind.line for kind in kinds.among(of_loop if stages else 0)}
    return kinds.where(stages, lambda kind: kind.line in lines if lines else "_c" not in kind.stats)


def charge_stages(events: Events, waits: Ints) -> dict[int, Counter[Stage]]:
    """Return each wait's nanoseconds by stage. An instant goes to the deepest stage working on the awaited element."""
    if not len(waits):
        return {}
    pipeline = _Pipeline(events, waits)
    parts: dict[int, Counter[Stage]] = defaultdict(Counter)
    for wait in map(events.span, waits):
        open_spans, seen = [wait], set()
        for span in open_spans:
            if span not in seen and span.start < span.end:  # in a damaged profile, links may form a cycle
                seen.add(span)
                inputs, kind = pipeline.inputs(*span), events.kind(span.row)
                own = span.end - span.start - sum(piece.end - piece.start for piece in inputs)
                if own and (kind.name or "").startswith("Iterator::"):
                    parts[wait.row][_stage(kind.name, kind.stats.get("name", ""))] += own
                elif own and "_ipl_stage_name" in kind.stats:
                    parts[wait.row][
                        Stage(kind.stats.get("_ipl_dataset_name", kind.stats["_ipl_stage_name"]), None)
                    ] += own
                open_spans += inputs
    return parts


def stage_settings(events: Events) -> dict[Stage, dict[str, Any]]:
    """Return columns of xplane_input_waits: what each stage was set to when it last ran."""
    kinds, settings = events.kinds, {}
    is_set = kinds.named(Name.STAGE) & (kinds.has("autotune") | kinds.has("parallelism") | kinds.has("buffer_limit"))
    if len(rows := events.rows(is_set)):
        _, ends = extents(rows, events.of_kinds, len(kinds.all), events.exact_starts, events.exact_lengths)
        for kind in (kinds.all[number] for number in sorted(kinds.numbers(is_set), key=ends.__getitem__)):
            parallelism, size = (kind.stats.get(stat, -1) for stat in ("parallelism", "buffer_limit"))
            settings[_stage(kind.name, kind.stats.get("name", ""))] = {
                "autotuned": {"true": True, "false": False}.get(kind.stats.get("autotune", "")),
                "parallelism": parallelism if parallelism >= 0 else None,
                "buffer_size": size if size >= 0 else None,
            }
    return settings


def _without_overlap(spans: list[Span], start: int, end: int) -> list[Span]:
    spans_left = []
    for span in sorted(spans):
        if (first := max(start, span.start)) < (last := min(end, span.end)):
            spans_left.append(Span(first, last, span.row))
            start = last
    return spans_left


def _during(in_a_row: list[Span], start: int, end: int) -> list[Span]:
    first = bisect_right(in_a_row, start, key=lambda span: span.end)
    return _without_overlap(in_a_row[first : bisect_left(in_a_row, end, key=lambda span: span.start)], start, end)


@lru_cache(maxsize=1024)
def _stage(path: str, name: str) -> Stage:
    """Return a `Stage` labelled with the names that the user gave, which are identifiers.

    A fused stage lists the names of its parts. A root stage only repeats its input's name, and gets no label.
    """
    labels = [part for part in re.split(r"fused\(|[,)]", name) if part.isidentifier() and path not in _WRAPPERS]
    return Stage(_NUMBERED_COPY.sub(r"\1", path), ", ".join(labels) or None)


def _prefetches(kind: EventKind) -> bool:
    return bool(kind.stats.get("_ipl_stage_cat", kind.stats["_ipl_stage_name"]).lower().startswith("prefetch"))


class _Pipeline:
    """Links each iterator event to the events that produced its element."""

    def __init__(self, events: Events, waits: Ints) -> None:
        kinds = events.kinds
        stages, produces = (
            events.rows((kinds.named(Name.STAGE) | (is_marked := _marked_stages(kinds))) & kinds.has_place),
            events.rows(kinds.named(Name.PRODUCE)),
        )
        enclosing, is_stage, is_produce = (
            events.nearest(waits, stages, produces),
            events.flagged(stages),
            events.flagged(produces),
        )

        consumers: dict[tuple[int | None, int | None], list[tuple[int, int]]] = defaultdict(list)
        for row in events.rows(kinds.named(Name.CONSUME)):
            if is_stage[stage := enclosing[row]]:
                key = events.number("id", stage), events.number("element_id", row)
                consumers[key].append((events.span(stage).end, stage))
        for found in consumers.values():
            found.sort()

        self._inputs: dict[int, list[Span]] = defaultdict(list)
        produced: dict[int | None, list[Span]] = defaultdict(list)
        for span in map(events.span, having(stages, enclosing)):
            outer, parent_id = enclosing[span.row], events.number("parent_id", span.row)
            # Older TensorFlow versions reuse element ids, so take the next consumer of this id.
            if is_produce[outer] and (element := events.number("element_id", outer)) is not None:
                produced[parent_id].append(span)
                found = consumers.get((parent_id, element), [])
                outer = found[place][1] if (place := bisect_left(found, (span.start,))) < len(found) else 0
            self._inputs[outer].append(span)

        busy = {stage_id: _without_overlap(spans, -(2**63), 2**63) for stage_id, spans in produced.items()}
        self._busy_threads = {row: busy.get(stage, []) for (stage, _), found in consumers.items() for _, row in found}

        # No id links these stages to the threads that feed them, so they are matched by time.
        prefetches = events.rows(kinds.where(is_marked, _prefetches))
        self._fed_apart = {*events.rows(kinds.named(Name.STAGE_TO_DEVICE)), *prefetches}
        roots = lacking(
            lacking(events.rows((kinds.named(Name.ROOT_STAGE) | is_marked) & kinds.lasts), enclosing),
            events.flagged(waits),
        )
        only_wait = set[int]()
        for row in prefetches:
            while row and row not in only_wait:
                only_wait.add(row)
                row = enclosing[row]
        self._roots_apart = _without_overlap(
            [events.span(row) for row in roots if row not in only_wait], -(2**63), 2**63
        )

    def inputs(self, start: int, end: int, row: int) -> list[Span]:
        """Return what an event was waiting for in this stretch, without overlap."""
        if row in self._fed_apart and row not in self._inputs:
            return _during(self._roots_apart, start, end)
        own = self._inputs.get(row, [])
        # Until work on its element begins, the event waits for a free thread, and so for the threads' current elements.
        begun = min((span.start for span in own), default=start)
        return _during(self._busy_threads.get(row, []), start, min(begun, end)) + _without_overlap(own, start, end)
