"""Find the role of an XLA op in the cases where one lookup in timings/roles.py is not enough."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from exporter.timings.ops import Op, chip_of, collective_kind
from exporter.timings.roles import ASYNC, Of, role_of

HOST_OFFLOAD = "host offload"  # the `detail` of a copy to or from host memory
_MOVE = re.compile(r"\b(copy|slice)-(start|update|done)")


@lru_cache(maxsize=2**14)
def without_numbers(op_name: str) -> str:
    parts = op_name.split(".")
    while len(parts) > 1 and (parts[-1] == "clone" or parts[-1].isdecimal()):
        parts.pop()
    return ".".join(parts)


def with_role(op: Op, opcode: str | None, wraps: Collection[str], text: str | None) -> Op:
    """Return the op with its role. `opcode` may be a TPU category; `text` is the instruction, if a TPU core ran it."""
    name, spelled = op.op_name or "", _opcode_in(text or "")
    opcode = opcode or spelled
    if text and role_of(Of.XLA_TEXT, text) == "collective":
        kind, rendezvous = (_attribute(text, key) for key in ("megascale_transfer_type", "transfer_rendezvous"))
        return op._replace(role="collective", detail=kind, begun_by=rendezvous or op.begun_by)
    role = role_of(Of.OPCODE, opcode or without_numbers(name))
    if role_of(Of.XLA_NAME, name) == "collective" or (not opcode and role_of(Of.JAX_NAME, name) == "collective"):
        role = "collective"
    if role == "collective":
        return op._replace(role=role, detail=next(filter(_is_collective, wraps), None))
    if role != ASYNC:
        return op._replace(role=role)
    called = re.findall(r"(?:calls|to_apply)=%(?:async_wrapped_|wrapped_)?([\w.-]+)", text or "")
    if wrapped := next(filter(_is_collective, (name, spelled or "", *wraps, *called)), None):
        return op._replace(role="collective", detail=wrapped)
    return op._replace(role="compute") if text is None else _on_a_core(op, f"{opcode} {spelled} {name}", text)


def _on_a_core(op: Op, names: str, text: str) -> Op:
    """Return an asynchronous TPU op with its role. A -start only issues the work; -update and -done wait for it."""
    is_move = _MOVE.search(names)
    if is_move and "S(5)" in text:
        return op._replace(role="copy", detail=HOST_OFFLOAD)
    if re.search(r"-(update|done)\b(?!-slice)", names):
        return op._replace(role="copy" if is_move else "wait")
    return op._replace(role="compute")


def _is_collective(name: str) -> bool:
    return "collective" in (role_of(Of.OPCODE, without_numbers(name)), role_of(Of.JAX_NAME, name))


def _opcode_in(text: str) -> str | None:
    return found[1] if (found := re.match(r"%\S+ = .*? ([a-z-]+)\(", text)) else None


def _attribute(text: str, key: str) -> str | None:
    return found[1] if (found := re.search(rf'{key}="([^"]*)"', text)) else None


def with_other_halves(ops: dict[int, Op]) -> dict[int, Op]:
    """Return the ops that a related op changes: a collective's -done takes its -start's role; repeats are flagged."""
    collectives = {(op.device, op.program_id, op.op_name): op for op in ops.values() if op.role == "collective"}
    repeats, found = _repeats(collectives.values()), {}
    for number, op in ops.items():
        if op.begun_by and (start := collectives.get((op.device, op.program_id, op.begun_by))):
            found[number] = op._replace(role=start.role, detail=start.detail, begun_by=start.begun_by or op.begun_by)
        if (op.device, op.op_name) in repeats:
            found[number] = found.get(number, op)._replace(is_offloaded=True)
    return found


def _repeats(collectives: Iterable[Op]) -> set[tuple[str, str | None]]:
    """Return the (device, op name) of SparseCore collectives that duplicate another core's record.

    An offloaded collective is recorded on the TensorCore, and again on each of its SparseCores. The records are matched
    by name or, if no name matches, by the kind of collective.
    """
    handed_over, on_sparse_cores = (defaultdict[tuple[str, str | None], list[Op]](list) for _ in range(2))
    for op in sorted(collectives, key=lambda op: op.device):
        if chip_of(op.device) != op.device:
            on_sparse_cores[chip_of(op.device), collective_kind(op)].append(op)
        elif re.search("(call|async)-start", f"{op.op_name} {op.op_type}"):
            handed_over[op.device, collective_kind(op)].append(op)
    found = set()
    for key, some in on_sparse_cores.items():
        starts, first_cores = {_stem(op) for op in handed_over[key]}, dict[str | None, str]()
        is_any_named = any(_stem(op) in starts for op in some)
        for op in some:
            is_listed_on_chip = _stem(op) in starts if is_any_named else bool(starts)
            if is_listed_on_chip or first_cores.setdefault(op.op_name, op.device) != op.device:
                found.add((op.device, op.op_name))
    return found


def _stem(op: Op) -> str:
    return re.split(r"\.(?:cloned|call-start)", op.op_name or "")[0]
