"""One stored program as rows of xplane_instructions, xplane_programs and xplane_buffers.

Bytes are the operands and the output, without a library's workspace. A slice, gather or update counts only the part
that it touches, and a fusion only what enters and leaves it.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from exporter.families.xspace.hlo import exchanges, memory
from exporter.families.xspace.hlo.flops import config_of, count_flops, multiplies, precision, stated_flops
from exporter.families.xspace.hlo.shapes import spell
from exporter.families.xspace.hlo.traffic import Instructions, count_bytes, count_fusion_bytes
from exporter.protobuf.pool import message_class
from exporter.timings.model_names import Place, Program, agreed, place_of
from exporter.timings.roles import Of, role_of

_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
_NO_LINE = re.compile(r"^:|tensorflow/python/framework/ops\.py:")  # TensorFlow gives this file for every op
_SHARED = ("parameter", "constant", "broadcast", "bitcast")  # XLA merges equal ones, whatever their names
_RUN_OTHERS = ("while", "conditional", "call", "async-start")  # other ops call only tiny functions, as `reduce` does


class _Work(NamedTuple):
    multiplies: bool | None
    flops: int | None
    metadata: Any  # the metadata that names the op best
    opcodes: frozenset[str] = frozenset()
    inside: Place = Place()  # the phase and layer that a fusion's instructions agree on
    product: Place = Place()  # the phase and layer of the costliest matrix product
    precision: str | None = None


class _Caller(NamedTuple):
    """What an unnamed instruction inherits from the loop or call that encloses it."""

    place: Place = Place()
    trips: int | None = None  # of a loop over layers


class ProgramRows(NamedTuple):
    """One program's rows for each table. Instruction rows also have fields that only op_kinds stores."""

    instructions: list[dict[str, Any]]
    program: dict[str, Any]
    buffers: list[dict[str, Any]]


def decode(serialized: bytes) -> ProgramRows:
    stored = message_class("xla.HloProto").FromString(serialized)
    program = _Program(stored.hlo_module)
    rows, entry = program.rows(), program.instructions(stored.hlo_module.entry_computation_id)
    parameters = {op.parameter_number: op for op in entry.values() if op.opcode == "parameter"}
    shapes = ", ".join(spell(parameters[number].shape) for number in sorted(parameters))
    buffers = [*memory.buffer_rows(stored.buffer_assignment, program.located, parameters)]
    return ProgramRows(rows, {"input_shapes": shapes, **memory.totals(stored.buffer_assignment)}, buffers)


def _if_known(count: Callable[..., int], *arguments: Any) -> int | None:
    """Return `count(*arguments)`, or None if it fails or overflows: the file's ids, axes and sizes may be invalid."""
    try:
        return _if_fits(count(*arguments))
    except (LookupError, ValueError, OverflowError):
        return None


def _if_fits(number: int) -> int | None:
    return number if 0 <= number < 2**63 else None


class _Program:
    def __init__(self, module: Any) -> None:
        self._module = module
        self._computations = {computation.id: computation for computation in module.computations}
        self._lines = _source_lines(module.stack_frame_index)
        self._fused: dict[int, tuple[_Work, int | None]] = {}
        self.located: dict[int | str, tuple[Any, Place]] = {}

    def rows(self) -> list[dict[str, Any]]:
        found, waiting = [], [self._module.entry_computation_id]
        callers = {waiting[0]: _Caller()}
        for number in waiting:
            beside, caller = self.instructions(number), callers[number]
            for op in beside.values():
                work, own = self._work(op, beside), place_of(op.metadata.op_name)
                # Instructions that disagree on their phase may still agree on their layer.
                place = own if own.phase else work.inside if work.inside.phase or work.inside.layer else caller.place
                found.append((op, place, work, self._row(op, beside, work, caller, number == waiting[0])))
                for called in op.called_computation_ids if op.opcode in _RUN_OTHERS else ():
                    if called not in callers:
                        callers[called] = _Caller(place, self._trips(op, place) or caller.trips)
                        waiting.append(called)
        has_gradients = any(place.phase == "backward" for _, place, *_ in found)
        whole = Program(self._module.name, has_gradients, any(work.multiplies for *_, work, _ in found))
        for op, place, work, row in found:
            place, product = whole.settle(place), whole.settle(work.product)
            self.located[op.id] = self.located[op.name] = op, place._replace(phase=place.phase or "other")
            row |= self.located[op.id][1]._asdict() | {"product_phase": product.phase, "product_layer": product.layer}
        return [row for *_, row in found]

    def _trips(self, op: Any, place: Place) -> int | None:
        """Return a loop's known trip count, or None outside any layer, where a loop repeats the whole model."""
        found = re.search(rb'"known_trip_count":\s*\{\s*"n":\s*"?(\d{1,9})', config_of(op, self._module.payloads))
        return int(found[1]) if found and place.layer else None

    def instructions(self, computation_id: int) -> Instructions:
        computation = self._computations.get(computation_id)
        return {op.id: op for op in computation.instructions} if computation else {}

    def _row(self, op: Any, beside: Instructions, work: _Work, caller: _Caller, in_entry: bool) -> dict[str, Any]:
        metadata = work.metadata
        line = self._lines.get(metadata.stack_frame_id) or f"{metadata.source_file}:{metadata.source_line}"
        return {
            "name": op.name,
            "opcode": op.opcode,
            "custom_call_target": op.custom_call_target or None,
            "shape": spell(op.shape),
            "operands": [beside[operand].name for operand in op.operand_ids if operand in beside],
            "fused_opcodes": sorted(work.opcodes - {"parameter"}),
            "wraps": sorted(self._wrapped(op) if op.opcode == "async-start" else work.opcodes),
            "framework_name": metadata.op_name.partition(";")[0] or None,  # merged ops list all their names
            "source_line": None if _NO_LINE.search(line) else line,
            "multiplies": None if op.opcode in _RUN_OTHERS else work.multiplies,
            "flops": work.flops,
            "bytes_accessed": self._fusion(op)[1] if _is_fusion(op) else _if_known(count_bytes, op, beside),
            "in_entry": in_entry,
            "loop_trips": caller.trips if place_of(metadata.op_name).layer != caller.place.layer else None,
            "precision": work.precision,
            "exchange": self._exchange(op, beside),
        }

    def _exchange(self, op: Any, beside: Instructions) -> exchanges.Exchange | None:
        if op.opcode == "async-start" and op.called_computation_ids:
            beside = self.instructions(op.called_computation_ids[0])
            op = next((part for part in beside.values() if role_of(Of.OPCODE, part.opcode) == "collective"), op)
        if role_of(Of.OPCODE, op.opcode) != "collective" or op.opcode.endswith("-done"):
            return None
        try:
            return exchanges.of_instruction(op, [beside[operand].shape for operand in op.operand_ids])
        except (LookupError, ValueError):
            return None

    def _wrapped(self, op: Any, depth: int = 2) -> set[str]:
        """Return the opcodes that an asynchronous op runs, perhaps by way of a call."""
        inside = [part for number in op.called_computation_ids[:1] for part in self.instructions(number).values()]
        calls = [part for part in inside if part.opcode in ("call", "fusion")][: int(depth > 0)]
        return {part.opcode for part in inside}.union(*(self._wrapped(part, depth - 1) for part in calls))

    def _work(self, op: Any, beside: Instructions) -> _Work:
        if _is_fusion(op):
            inside = self._fusion(op)[0]
            return inside._replace(metadata=op.metadata) if _is_telling(op.metadata) or not inside.metadata else inside
        payloads, is_product = self._module.payloads, multiplies(op)
        if not (is_product or (is_product is None and stated_flops(op, payloads))):
            return _Work(is_product, None, op.metadata)
        flops = _if_known(lambda: count_flops(op, [beside[n].shape for n in op.operand_ids], payloads))
        first = beside.get(op.operand_ids[0]) if op.operand_ids else None
        product = place_of(op.metadata.op_name)
        return _Work(
            True, flops, op.metadata, product=product, precision=first and precision(op, first.shape, payloads)
        )

    def _fusion(self, op: Any) -> tuple[_Work, int | None]:
        """Return the work inside a fusion, and its bytes."""
        number = op.called_computation_ids[0]
        if number not in self._fused:
            self._fused[number] = _Work(None, None, None), None  # ends the recursion if a fusion calls itself
            if inside := self.instructions(number):
                work = _together([self._work(part, inside) for part in inside.values()])
                opcodes = work.opcodes | {part.opcode for part in inside.values()}
                places = [place_of(part.metadata.op_name) for part in inside.values() if part.opcode not in _SHARED]
                size = _if_known(count_fusion_bytes, inside, self._computations[number].root_id)
                self._fused[number] = work._replace(opcodes=opcodes, inside=agreed(places)), size
        return self._fused[number]


def _is_fusion(op: Any) -> bool:
    return bool(op.opcode == "fusion" and op.called_computation_ids)


def _is_telling(metadata: Any) -> bool:
    """Return whether the op name has a scope path. A fusion may have no name, or only a function argument's."""
    return "/" in metadata.op_name


def _together(parts: list[_Work]) -> _Work:
    costly = [part for part in parts if part.multiplies is not False]
    flops = [part.flops for part in costly if part.flops is not None]
    named = [part for part in reversed(parts) if _is_telling(part.metadata)]
    costliest = max(costly, key=lambda part: part.flops or 0, default=parts[0])
    return _Work(
        product=costliest.product,
        precision=costliest.precision,
        multiplies=any(part.multiplies for part in costly) or (None if costly else False),
        flops=_if_fits(sum(flops)) if len(flops) == len(costly) > 0 else None,
        metadata=max(named, key=lambda part: part.flops or 0).metadata if named else None,
        opcodes=frozenset().union(*(part.opcodes for part in parts)),
    )


def _source_lines(index: Any) -> dict[int, str]:
    """Return FILE:LINE for each frame. A frame in an installed package gets the line of the user's calling code."""
    files = dict(enumerate(index.file_names, 1))
    places = {
        number: f"{files[place.file_name_id]}:{place.line}"
        for number, place in enumerate(index.file_locations, 1)
        if place.file_name_id in files
    }
    lines: dict[int, str] = {}
    for number, frame in enumerate(index.stack_frames, 1):  # callers come first
        if own := places.get(frame.file_location_id):
            callers = lines.get(frame.parent_frame_id)
            lines[number] = callers if callers and _INSTALLED.search(own) and not _INSTALLED.search(callers) else own
    return lines
