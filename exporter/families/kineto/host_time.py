"""What the host did while a device may have been waiting for it."""

import re
from typing import NamedTuple

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, compiled
from exporter.families.kineto.context import IN_COMPILER, IN_LOADER, Contexts
from exporter.families.kineto.events import Events
from exporter.families.kineto.kinds import (
    ANNOTATION,
    COMPILER,
    LOADER,
    MARKER,
    MODEL_FRAME,
    MODULE,
    OPTIMIZER,
    USER_FRAME,
    EventKind,
    function_name,
)
from exporter.tables.columns import having


class Label(NamedTuple):
    cause: str
    name: str


def host_spans(events: Events, contexts: Contexts) -> Ints:
    """Return the outermost input waits, compilations and annotations, and the loop's user calls outside the model."""
    in_loop, is_span = scratch.ints(events.size), scratch.ints(events.size)
    _mark_loop(events.order, events.types, events.frames, in_loop)
    _mark_spans(events.order, events.types, events.parents, events.frames, contexts.flags, in_loop, is_span)
    return having(events.order, is_span)


def label_of(kind: EventKind) -> Label:
    name = kind.name or ""
    if kind.event_type == LOADER:
        return Label("input", re.sub(r"^enumerate\(\w+\)#|\.__next__$", "", name))
    if kind.event_type == COMPILER:
        return Label("compile", "torch.compile")
    return Label("host", function_name(name) if kind.event_type == USER_FRAME else name)


@compiled
def _mark_loop(order: Ints, types: Ints, frames: Ints, in_loop: IntsOut) -> None:
    """Mark the frames in which a step begins or the model runs."""
    for at in range(len(order)):
        row = order[at]
        if types[row] == MARKER or types[row] == MODEL_FRAME or types[row] == MODULE:
            row = frames[row] if types[row] == MARKER else row
            while row and not in_loop[row]:
                in_loop[row], row = 1, frames[row]


@compiled
def _mark_spans(
    order: Ints, types: Ints, parents: Ints, frames: Ints, flags: Ints, in_loop: Ints, is_span: IntsOut
) -> None:
    for at in range(len(order)):
        row, event_type = order[at], types[order[at]]
        if event_type == LOADER or event_type == COMPILER:  # noqa: SIM109
            is_span[row] = not flags[parents[row]] & (IN_LOADER if event_type == LOADER else IN_COMPILER)
        elif event_type == ANNOTATION or event_type == OPTIMIZER:  # noqa: SIM109
            is_span[row] = not parents[row]
        elif event_type == USER_FRAME and not in_loop[row]:
            is_span[row] = in_loop[frames[row]] and not _in_model(row, types, frames)


@compiled
def _in_model(row: int, types: Ints, frames: Ints) -> bool:
    while row and types[row] != MODULE and types[row] != MODEL_FRAME:
        row = frames[row]
    return row > 0
