"""What each kind of event is called as an op, and which role it has. The rules are in docs/profiles.md."""

import re
from functools import lru_cache

from exporter.families.xspace.kinds import Kind, Kinds
from exporter.families.xspace.op_facts import OpFacts, core_op_name, scope_of
from exporter.families.xspace.outline import Outline
from exporter.families.xspace.vocabulary import Text
from exporter.timings.ops import Op, waits_for

CONTROL = "control"  # the role, for the time being, of an XLA op that only runs others

_ANNOTATIONS: tuple[Text, ...] = ("tf_op", "level 3", "level 2", "level 1", "level 0")  # the innermost first
_COLLECTIVE = re.compile(
    r"all-reduce|all-gather|reduce-scatter|(ragged-)?all-to-all|collective-(permute|broadcast)"
    r"|(send|recv)(-done)?(\.\d+)*$"
)
_JAX_COLLECTIVE = re.compile(  # JAX names ops after its own primitives
    r"(p(sum|max|min|permute|broadcast)|psum_scatter|reduce_scatter|all_gather|(ragged_)?all_to_all)"
    r"(_invariant)?(\.\d+)*$"
)


def describe_ops(kinds: Kinds, outline: Outline, facts: OpFacts) -> dict[int, Op]:
    """Return the op that each kind is, by its number, as if nothing launched or enclosed anything."""
    is_kernel, is_core_op = kinds.flags(kinds.is_kernel), kinds.flags(kinds.is_core_op)
    found = {}
    for number in kinds.numbers(kinds.is_op | kinds.on_host & kinds.names_xla_op):
        op = _describe(kinds.all[number], bool(is_kernel[number]), bool(is_core_op[number]), outline, facts)
        known = facts.of(op.program_id, op.op_name)
        found[number] = op._replace(framework_name=known.get("compiled_from") or op.framework_name, **known)
    return found


def _describe(kind: Kind, on_stream: bool, on_core: bool, outline: Outline, facts: OpFacts) -> Op:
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
        own_id = stats["program_id"] % 2**64 if "program_id" in stats else None
        if on_core:
            category = of_metadata.get("hlo_category")
            in_text = re.match(r"%\S+ = .*? ([a-z-]+)\(", name or "") if category is None else None
            op_type, opcode = (
                _without_numbers(xla_op) if category is None else category,
                in_text[1] if in_text else category,
            )
        else:
            op_type, opcode = _without_numbers(xla_op), facts.opcode(own_id, hlo_op or "")
        scopes = scope_of(of_metadata), tf_name, stats.get("name") if hlo_op else None
        op = op._replace(
            op_name=xla_op,
            op_type=op_type,
            role=_xla_role(opcode, xla_op, on_core and "S(5)" in (name or "")),
            module=stats.get(
                "hlo_module", facts.modules.get(of_metadata["program_id"]) if "program_id" in of_metadata else None
            ),
            program_id=of_metadata.get("program_id") if own_id is None else own_id,
            framework_name=None if in_graph else next((scope for scope in scopes if scope is not None), None),
        )
    elif on_stream:
        op = op._replace(op_name=tf_name or name, op_type=tf_type, framework_name=None if in_graph else tf_name)
    elif name and not on_core:
        op = _tensorflow_op(op, name)
    if on_stream:
        return _on_stream(op, kind)
    return op._replace(
        holds_core=on_core and op.role == "copy", raw_name=name if op.role == "copy" and not on_core else None
    )


def _tensorflow_op(op: Op, name: str) -> Op:
    op_name, op_type = (name, "Dataset") if name.startswith("Iterator::") else name.split(":")
    is_input = re.match("Dataset$|(MultiDevice)?IteratorGetNext", op_type)
    role = "input" if is_input else "collective" if waits_for(op_type) == "collective" else "compute"
    return op._replace(op_name=op_name, op_type=op_type, role=role, framework_name=op_name)


def _on_stream(op: Op, kind: Kind) -> Op:
    stats, memset = kind.stats, kind.stats.get("memset_details", kind.stats.get("Memset_details"))
    name, details = kind.name if memset is None else "Memset", stats.get("memcpy_details", memset)
    if op.role == "collective" or re.match("(?i)(void )?(nccl|rccl|msccl|nvshmem)", kind.name or ""):
        role = "collective"
    elif details is not None or re.match("(?i)mem(cpy|set)", kind.name or ""):
        return op._replace(role="copy", kernel_name=name, raw_name=name, detail=details)
    else:
        role = "compute"
    return op._replace(role=role, kernel_name=name, detail=stats.get("kernel_details", details))


def _op_of_kernel(name: str) -> str:
    """The kernel of a fusion has the op's name, with _ for the dot."""
    stem = name.removesuffix(".kd")
    is_fusion = re.fullmatch(r"\w*", stem) and ("fusion" in stem or stem.startswith(("wrapped_", "triton_")))
    return re.sub(r"_(\d+)$", r".\1", stem) if is_fusion else name


@lru_cache(maxsize=2**14)
def _without_numbers(op_name: str) -> str:
    parts = op_name.split(".")
    while len(parts) > 1 and (parts[-1] == "clone" or parts[-1].isdecimal()):
        parts.pop()
    return ".".join(parts)


@lru_cache(maxsize=2**14)
def _xla_role(opcode: str | None, op_name: str, reads_host_memory: bool) -> str:
    """`opcode` may be a TPU's category."""
    what = op_name if opcode is None else opcode
    if _COLLECTIVE.match(op_name if what.startswith("async-") else what) or (
        opcode is None and _JAX_COLLECTIVE.match(what)
    ):
        return "collective"
    if "infeed" in what:
        return "input"
    is_move = re.search("(^| )(copy|dynamic-(update-)?slice)-(start|done)", f"{opcode or ''} {op_name}")
    if re.search("outfeed|^host (send|recv)", what) or (reads_host_memory and is_move):
        return "copy"
    return CONTROL if re.fullmatch(r"(while|conditional|call)(\.\d+)*", what) else "compute"
