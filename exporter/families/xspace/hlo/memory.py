"""The memory that the compiler assigned to a program, and the buffers that are live at the peak."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from exporter.families.xspace.hlo.shapes import part_of, spell
from exporter.timings.model_names import Place

_ON_DEVICE = 0  # the memory space. Others are the host's, or on the chip
_FREE, _SHARE_WITH = 1, 2

Located = Mapping[int | str, tuple[Any, Place]]  # instructions by id and by name


def _kind(allocation: Any) -> str:
    if allocation.is_entry_computation_parameter:
        return "argument"
    return "output" if allocation.maybe_live_out else "constant" if allocation.is_constant else "temp"


def _counted(assignment: Any) -> list[Any]:
    allocations = assignment.buffer_allocations
    return [one for one in allocations if one.color == _ON_DEVICE and not one.is_thread_local and 0 < one.size < 2**50]


def totals(assignment: Any) -> dict[str, int]:
    """Return the memory columns of xplane_programs. A donated argument also counts as an output."""
    if not assignment.buffer_allocations:
        return {}
    sizes = Counter[str]()
    for one in _counted(assignment):
        sizes[_kind(one)] += one.size
        sizes["alias"] += one.size * (one.is_entry_computation_parameter and one.maybe_live_out)
    sizes["output"] += sizes["alias"]
    return {f"{kind}_bytes": min(sizes[kind], 2**60) for kind in ("argument", "output", "alias", "temp")}


def buffer_rows(assignment: Any, located: Located, parameters: Mapping[int, Any]) -> Iterator[dict[str, Any]]:
    """Return rows of xplane_buffers. `parameters` are the entry's instructions, by their number."""
    buffers = {buffer.id: buffer for buffer in assignment.logical_buffers}
    traces = {trace.events[0].buffer_id: trace.events for trace in assignment.heap_simulator_traces if trace.events}
    for allocation in _counted(assignment):
        kind, sizes = _kind(allocation), {one.logical_buffer_id: one.size for one in allocation.assigned}
        if kind == "argument" and (parameter := parameters.get(allocation.parameter_number)):
            name, shape = parameter.metadata.op_name, part_of(parameter.shape, allocation.parameter_shape_index)
            yield {
                "kind": kind,
                "size_bytes": allocation.size,
                "shape": spell(shape),
                "op_name": name or parameter.name,
            }
            continue
        # Without a heap simulator trace, attribute the whole allocation to its largest buffer.
        held = {max(sizes, key=sizes.__getitem__, default=-1): allocation.size}
        if kind == "temp" and (events := next((traces[number] for number in sizes if number in traces), None)):
            held = _live_at_peak(events, sizes)
        for number, size in held.items():
            row = {"kind": kind, "size_bytes": size}
            at = buffers[number].defined_at if number in buffers else None
            if at and (found := located.get(at.instruction_name or at.instruction_id)):
                op, place = found
                row |= {"shape": spell(part_of(op.shape, at.shape_index)), "op_name": op.name, **place._asdict()}
            yield row


def _live_at_peak(events: Any, sizes: Mapping[int, int]) -> dict[int, int]:
    levels = [level for level, _ in _replay(events, sizes)]
    return next(islice(_replay(events, sizes), levels.index(max(levels)), None))[1]


def _replay(events: Any, sizes: Mapping[int, int]) -> Iterator[tuple[int, dict[int, int]]]:
    """Yield the bytes in use and the live buffers after each event. Buffers that share memory count once."""
    level, live, owners, holders, users = 0, dict[int, int](), dict[int, int](), dict[int, int](), Counter[int]()
    for event in events:
        number = event.buffer_id
        if event.kind == _SHARE_WITH:
            owners[number] = owners.get(event.share_with_canonical_id, event.share_with_canonical_id)
        owner = owners.get(number, number)
        if event.kind != _FREE and not users[owner]:
            holders[owner], live[number] = number, min(max(0, sizes.get(number, 0)), 2**50)
            level += live[number]
        elif event.kind == _FREE and users[owner] == 1:
            level -= live.pop(holders[owner], 0)
        users[owner] = max(0, users[owner] + (-1 if event.kind == _FREE else 1))
        yield level, live
