"""Count the bytes that an instruction reads and writes."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from exporter.families.xspace.hlo.flops import multiplies
from exporter.families.xspace.hlo.shapes import UnknownCostError, result, size_bytes

Instructions = Mapping[int, Any]  # those of one computation, by id

_RENAMING = frozenset({"parameter", "constant", "bitcast", "tuple", "get-tuple-element"})
_READS_A_PART = frozenset({"slice", "dynamic-slice", "gather"})
_UPDATE_OPERAND = {"dynamic-update-slice": 1, "scatter": 2}  # the operand that is written in place into operand 0


def count_bytes(op: Any, beside: Instructions) -> int:
    if op.opcode in _RENAMING:
        return 0
    if op.opcode in ("while", "conditional", "call") or op.opcode.endswith(("-start", "-done")):
        raise UnknownCostError
    if op.opcode == "custom-call" and (not multiplies(op) or re.search("fmha|attn", op.custom_call_target)):
        raise UnknownCostError
    return _written(op, beside) + sum(_read(op, place, beside) for place in range(len(op.operand_ids)))


def count_fusion_bytes(inside: Instructions, root_id: int) -> int:
    """Return the bytes that a fusion reads and writes. Only its parameters and its result touch memory."""
    readers: dict[int, list[tuple[Any, int]]] = defaultdict(list)
    for op in inside.values():
        if op.opcode != "bitcast":
            for place, operand in enumerate(op.operand_ids):
                readers[_before_bitcasts(inside[operand], inside).id].append((op, place))
    read = sum(
        min(size_bytes(op.shape), sum(_read(*reader, inside) for reader in readers[op.id]))
        for op in inside.values()
        if op.opcode == "parameter"
    )
    root = inside[root_id]
    outputs = [inside[operand] for operand in root.operand_ids] if root.opcode == "tuple" else [root]
    return read + sum(_written(_before_bitcasts(output, inside), inside) for output in outputs)


def _before_bitcasts(op: Any, beside: Instructions) -> Any:
    for _ in range(8):  # XLA merges such chains, and a damaged program may have a cycle
        if op.opcode != "bitcast":
            break
        op = beside[op.operand_ids[0]]
    return op


def _read(op: Any, place: int, beside: Instructions) -> int:
    if place == 0 and op.opcode in _READS_A_PART:
        return size_bytes(op.shape)
    if place == 0 and op.opcode in _UPDATE_OPERAND:
        return _written(op, beside) if op.opcode == "scatter" else 0
    return size_bytes(beside[op.operand_ids[place]].shape)


def _written(op: Any, beside: Instructions) -> int:
    if op.opcode in _UPDATE_OPERAND:
        return size_bytes(beside[op.operand_ids[_UPDATE_OPERAND[op.opcode]]].shape)
    return size_bytes(result(op.shape) if op.opcode == "custom-call" else op.shape)
