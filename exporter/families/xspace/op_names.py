"""Give each kind of event its op name and role.

These events are ops:

- On host threads: TensorFlow ops (`name:Type`), tf.data iterators (type `Dataset`) and XLA ops. An XLA op lasts until
  its `end:` event. That includes any wait for a thread, but not later ops that the same thread pool task ran before it
  recorded the end.
- On NVIDIA or AMD GPU streams, and on a plugin's lines that have `kernel_details`: kernels, named after their XLA or
  TensorFlow op if they have one. In a CUDA graph, kernels keep their own names.
- On a TPU: each op on the `XLA Ops` and `Sparse Core Ops` lines, and each `barrier-cores` on `XLA TraceMe`. Each
  SparseCore is a device.
"""

import re
from collections import defaultdict
from functools import lru_cache

from exporter.families.xspace.hlo import exchanges
from exporter.families.xspace.kinds import EventKind, Kinds
from exporter.families.xspace.op_facts import OpFacts, core_op_name, scope_of
from exporter.families.xspace.outline import Outline
from exporter.families.xspace.vocabulary import Text
from exporter.families.xspace.xla_roles import with_other_halves, with_role, without_numbers
from exporter.timings.model_names import UNDIFFERENTIATED, Place, Program, place_of
from exporter.timings.ops import Op, completed
from exporter.timings.roles import Of, kernel_role, role_of

_IN_FULL_PRECISION = re.compile(r"ffma|simt|(^|_)(sgemm|scudnn)|^Cijk(?!.*_MX)")
_ANNOTATIONS: tuple[Text, ...] = ("tf_op", "level 3", "level 2", "level 1", "level 0")  # the innermost first


def describe_ops(kinds: Kinds, outline: Outline, facts: OpFacts) -> dict[int, Op]:
    """Return the `Op` of each kind, by kind number, before launches and nesting are taken into account."""
    is_kernel, is_core_op, is_unread = map(kinds.flags, (kinds.is_kernel, kinds.is_core_op, kinds.is_unread))
    found = {}
    for number in kinds.numbers(kinds.is_op | kinds.on_host & kinds.names_xla_op):
        kind = kinds.all[number]
        if is_unread[number]:
            found[number] = Op(kind.line.device, kind.name, None, "unknown", kind.line.name)
        else:
            found[number] = _describe(kind, bool(is_kernel[number]), bool(is_core_op[number]), outline, facts)
    found |= _placed_by_names(found)
    return found | with_other_halves({number: op for number, op in found.items() if not is_kernel[number]})


def _placed_by_names(ops: dict[int, Op]) -> dict[int, Op]:
    """Return the ops of programs that the profile does not store, with their phases."""
    programs = defaultdict[tuple[str | None, int | None], dict[int, Place]](dict)
    for number, op in ops.items():
        if op.phase is None and (place := place_of(op.framework_name)).phase:
            programs[op.module, op.program_id][number] = place
    found = {}
    for (module, _), places in programs.items():
        has_gradients = any(place.phase == "backward" for place in places.values())
        whole = Program(module or "", has_gradients, any(completed(ops[number]).multiplies for number in places))
        for number in (number for number, place in places.items() if place.phase == UNDIFFERENTIATED):
            found[number] = ops[number]._replace(**whole.settle(places[number])._asdict())
    return found


def _describe(kind: EventKind, on_stream: bool, on_core: bool, outline: Outline, facts: OpFacts) -> Op:
    key, stats, name = (kind.line.plane_index, kind.metadata_id), kind.stats, kind.name
    of_metadata, hlo_op = facts.of_metadata.get(key, {}), stats.get("hlo_op") or None
    annotations = (stats.get(stat) for stat in _ANNOTATIONS)
    tf_name, tf_type = next((a.split(":") for a in annotations if a and re.fullmatch(r"[^:\s]+:\w+", a)), (None, None))
    in_graph = on_stream and (hlo_op or "").startswith("command_buffer")  # such kernels all name the graph as their op
    op = Op(kind.line.device, None, None, "compute", kind.line.name, calls=stats.get("num_occurrences", 1))

    if on_core:
        xla_op = core_op_name(*outline.metadata.get(key, (None, None)))
    else:
        xla_op = name and _op_of_kernel(name) if in_graph else hlo_op
    if xla_op is not None:
        program_id = stats["program_id"] % 2**64 if "program_id" in stats else of_metadata.get("program_id")
        category, known = of_metadata.get("hlo_category") if on_core else None, facts.of(program_id, xla_op)
        scopes = scope_of(of_metadata), tf_name, stats.get("name") if hlo_op else None
        scope = None if in_graph else next((scope for scope in scopes if scope is not None), None)
        op = op._replace(
            op_name=xla_op,
            op_type=without_numbers(xla_op) if category is None else category,
            module=stats.get(
                "hlo_module", facts.modules.get(of_metadata["program_id"]) if "program_id" in of_metadata else None
            ),
            program_id=program_id,
            framework_name=known.get("compiled_from") or scope,
            **known,
        )
        stored = facts.instruction(program_id, xla_op if on_core else hlo_op or "")
        op = with_role(op, category or stored.get("opcode"), stored.get("wraps", ()), (name or "") if on_core else None)
        if on_core and op.role == "collective" and op.group_size is None and not op.begun_by:
            size, group = exchanges.of_text(name or "")
            op = op._replace(collective_bytes=op.collective_bytes or size, group_size=group)
    elif on_stream:
        op = op._replace(op_name=tf_name or name, op_type=tf_type, framework_name=None if in_graph else tf_name)
    elif name and not on_core:
        op_name, op_type = (name, "Dataset") if name.startswith("Iterator::") else name.split(":")
        op = op._replace(op_name=op_name, op_type=op_type, role=role_of(Of.TENSORFLOW, op_type), framework_name=op_name)
    if on_stream:
        return _on_stream(op, kind)
    return op._replace(
        holds_core=on_core and op.role == "copy", raw_name=name if op.role == "copy" and not on_core else None
    )


def _on_stream(op: Op, kind: EventKind) -> Op:
    stats, memset = kind.stats, kind.stats.get("memset_details", kind.stats.get("Memset_details"))
    name, details = kind.name if memset is None else "Memset", stats.get("memcpy_details", memset)
    role = "collective" if op.role == "collective" else kernel_role(kind.name, op.op_type)
    if role == "copy" or (details is not None and op.role != "collective"):
        return op._replace(role="copy", kernel_name=name, raw_name=name, detail=details)
    if op.precision == "tf32" and _IN_FULL_PRECISION.search(name or ""):
        op = op._replace(precision="fp32")
    return op._replace(role=role, kernel_name=name, detail=stats.get("kernel_details", details))


@lru_cache(maxsize=2**14)
def _op_of_kernel(name: str) -> str:
    """Return the op name for a kernel. A fusion's kernel has its op's name, with _ in place of the dot."""
    stem = name.removesuffix(".kd")
    is_fusion = re.fullmatch(r"\w*", stem) and ("fusion" in stem or stem.startswith(("wrapped_", "triton_")))
    return re.sub(r"_(\d+)$", r".\1", stem) if is_fusion else name
