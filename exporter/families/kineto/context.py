"""Locate each host event in the model: its op, phase, layer and source line."""

import json
from typing import Any, NamedTuple

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.kineto.events import Events
from exporter.families.kineto.kinds import (
    COLLECTIVE,
    COLLECTIVE_SIZES,
    COMPILER,
    ENGINE,
    FRAME,
    HELPER,
    HOST_COLLECTIVE,
    LOADER,
    MODULE,
    NODE,
    OPTIMIZER,
    PRODUCT,
    USER_FRAME,
    EventKind,
    module_name,
    source_line,
)
from exporter.tables.columns import UNKNOWN, Numbering, number_of, numbered_rows, slot_of, take

# Flags for what encloses an event. An op has a sequence number only while gradients are being recorded.
IN_BACKWARD, IN_INNER_BACKWARD, IN_OPTIMIZER, IN_LOADER, IN_COMPILER, RECORDS_GRADIENTS = 1, 2, 4, 8, 16, 32
_HAS_HELPER = 64  # set on a recomputed matrix product that encloses a HELPER op


class Context(NamedTuple):
    op: EventKind  # the op that the event is attributed to; its name is None if there is no such op
    detail: Any  # that op's arguments, as `gather.py` keeps them
    sizes: Any  # the arguments of the enclosing record_param_comms
    scope: str | None  # the node of the backward pass, or the optimizer's step
    phase: str
    layer: str | None
    source_line: str | None
    is_input: bool
    was_stopped: bool  # checkpoint recomputation stops in its last op, after saving inputs and before computing

    def path_to(self, name: str) -> str:
        """Return the op's full name: layer, scope (backward node, optimizer step or "recomputed") and `name`."""
        scope = "recomputed" if self.phase == "recomputed" else self.scope
        is_scope = scope is not None and name.endswith(scope)
        return "/".join(filter(None, [self.layer, None if is_scope else scope, name]))


class Contexts:
    def __init__(self, events: Events) -> None:
        order, types, links = events.order, events.types, events.links
        self.owners, self.flags, scopes, collectives, layers, lines = (scratch.ints(events.size) for _ in range(6))
        paths = Numbering(len(events.rows(MODULE)))
        _follow_frames(order, types, events.of_kinds, events.frames, paths.slots, paths.pairs, layers, lines)
        _follow_ops(order, types, links, events.parents, self.owners, self.flags, scopes, collectives)
        if has_backward := len(events.rows(ENGINE, NODE)) > 0:
            forward = Numbering(count := _count_recorded(order, self.flags, links))
            found = forward.slots, forward.pairs, scratch.ints(count + 1)
            _borrow_from_forward(order, links, self.flags, scopes, *found, layers, lines)
        columns = [take(events.of_kinds, self.owners), take(events.of_details, self.owners)]
        columns += take(events.of_details, collectives), take(events.of_kinds, scopes), self.flags, layers, lines
        self.of_events, found_codes = numbered_rows(columns)
        names = _layer_names(events, [(0, 0), *paths])
        self.all = [_context(events, names, has_backward, *(codes or [0] * len(columns))) for codes in found_codes]


def _layer_names(events: Events, paths: list[tuple[int, int]]) -> list[str | None]:
    """Return the layer name of each module path.

    A checkpointed block is recomputed without its enclosing modules. So an outermost module that also appears nested
    elsewhere gets the longer, nested path.
    """
    modules = [module_name(events.kinds[kind].name or "") for _, kind in paths]
    enclosing: dict[str, int] = {}
    for (parent, _), module in zip(paths, modules, strict=True):
        if parent and modules[parent] != module:
            enclosing.setdefault(module, parent)
    names: list[str | None] = [None]
    for number in range(1, len(paths)):
        parts = list[str]()
        while number and len(parts) < 100:
            parts.append(modules[number])
            number = paths[number][0] or (0 if parts.count(parts[-1]) > 1 else enclosing.get(parts[-1], 0))
        names.append("/".join(reversed(parts)))
    return names


def _context(
    events: Events, layers: list[str | None], has_backward: bool, op: int, detail: int, sizes: int, *codes: int
) -> Context:
    scope, flags, layer, line = codes
    if flags & IN_OPTIMIZER:
        phase, layer = "optimizer", 0
    elif flags & IN_BACKWARD:
        phase = "recomputed" if flags & RECORDS_GRADIENTS else "backward"
    else:
        is_forward = layer or flags & RECORDS_GRADIENTS or not has_backward
        phase = "forward" if op and is_forward and not flags & IN_LOADER else "other"
    kind, of_op = events.kinds[op], events.details[detail]
    call_stack = of_op[-1] if kind.event_type >= PRODUCT else of_op if isinstance(of_op, str) else None
    frames = [events.kinds[line].name] if line else (call_stack or "").split(";")
    return Context(
        kind,
        of_op,
        events.details[sizes],
        (events.kinds[scope].name or "").removeprefix("autograd::engine::evaluate_function: ") or None,
        phase,
        layers[layer],
        next(filter(None, map(source_line, frames)), None),
        bool(flags & IN_LOADER),
        phase == "recomputed" and not flags & _HAS_HELPER and kind.name != "aten::bmm",  # bmm may need no helper
    )


def inputs_of(context: Context) -> list[Any]:
    """Return the shapes, types and values of the inputs of a matrix product or a collective."""
    found = [json.loads(text) for text in context.detail[:3]] if context.op.event_type >= PRODUCT else [None] * 3
    return [some if isinstance(some, list) else [] for some in found]


@compiled
def _follow_frames(
    order: Ints,
    types: Ints,
    kinds: Ints,
    frames: Ints,
    slots: IntsOut,
    pairs: LongsOut,
    layers: IntsOut,
    lines: IntsOut,
) -> None:
    """Set each event's layer and source line from the Python frames that enclose it.

    A layer's number stands for its parent layer and its module. A line is the kind of the innermost user frame.
    """
    for at in range(len(order)):
        row = order[at]
        layers[row], lines[row] = layers[frames[row]], lines[frames[row]]
        if types[row] == MODULE:
            layers[row] = number_of(layers[row], kinds[row], slots, pairs)
        elif types[row] == USER_FRAME:
            lines[row] = kinds[row]


@compiled
def _follow_ops(
    order: Ints,
    types: Ints,
    links: Longs,
    parents: Ints,
    owners: IntsOut,
    flags: IntsOut,
    scopes: IntsOut,
    collectives: IntsOut,
) -> None:
    for at in range(len(order)):
        row, event_type = order[at], types[order[at]]
        if FRAME <= event_type <= MODULE:
            continue
        parent = parents[row]
        owner, flag, scope = owners[parent], flags[parent], scopes[parent]
        if event_type == ENGINE or (event_type == NODE and types[parent] != ENGINE):
            flag, scope = IN_BACKWARD | (IN_INNER_BACKWARD if flag & IN_BACKWARD else 0), row
        elif event_type == OPTIMIZER:
            flag, scope = IN_OPTIMIZER, row
        elif event_type == LOADER:
            flag |= IN_LOADER
        elif event_type == COMPILER:
            flag |= IN_COMPILER
        elif event_type > NODE and links[row] >= 0 and not (types[parent] == ENGINE and links[row] == links[parent]):
            flag |= RECORDS_GRADIENTS
        is_part = owner > 0 and event_type < COLLECTIVE and (types[owner] >= PRODUCT or event_type == HELPER)
        owners[row] = row if ENGINE <= event_type <= HOST_COLLECTIVE and not is_part else owner
        flags[row], scopes[row] = flag, scope
        if event_type == HELPER and types[owner] == PRODUCT and flag & IN_BACKWARD and flag & RECORDS_GRADIENTS:
            flags[owner] |= _HAS_HELPER
        collectives[row] = row if event_type == COLLECTIVE_SIZES else collectives[parent]


@compiled
def _count_recorded(order: Ints, flags: Ints, links: Longs) -> int:
    count = 0
    for at in range(len(order)):
        count += flags[order[at]] & RECORDS_GRADIENTS != 0 and links[order[at]] != UNKNOWN
    return count


@compiled
def _borrow_from_forward(
    order: Ints,
    links: Longs,
    flags: Ints,
    scopes: Ints,
    slots: IntsOut,
    pairs: LongsOut,
    makers: IntsOut,
    layers: IntsOut,
    lines: IntsOut,
) -> None:
    """Give each backward op the layer and source line of the last forward op with the same sequence number.

    Sequence numbers are per thread, so a nested backward pass is matched against the recomputed ops.
    """
    for at in range(len(order)):
        row = order[at]
        if flags[row] & RECORDS_GRADIENTS and links[row] != UNKNOWN and not flags[row] & (IN_LOADER | IN_COMPILER):
            makers[number_of(links[row], flags[row] & IN_BACKWARD, slots, pairs)] = row
    for at in range(len(order)):
        row = order[at]
        if flags[row] & IN_BACKWARD and not flags[row] & RECORDS_GRADIENTS:
            is_inner = flags[row] & IN_INNER_BACKWARD != 0
            maker = makers[slots[slot_of(links[scopes[row]], is_inner, slots, pairs)]]
            layers[row], lines[row] = layers[maker], lines[maker]
