"""Build the `Op` of a kernel or a host op from its context in the model."""

import re
from math import prod
from typing import Any

from exporter.families.kineto.context import Context, inputs_of
from exporter.families.kineto.flops import cost_of, width_of
from exporter.families.kineto.kinds import COLLECTIVE, HELPER, HOST_COLLECTIVE, PRODUCT, EventKind
from exporter.timings.ops import Op
from exporter.timings.roles import kernel_role

_PRECISIONS = {1: "8-bit", 2: "16-bit", 4: "fp32", 8: "fp64"}
_MAY_MULTIPLY = re.compile(
    r"(?i)mm|matmul|conv(?!ert)|attention|attn|linear|rnn|lstm|gru|einsum|cutlass|nvjet|cijk|_tem_|flash"
)
_MULTIPLIES = re.compile(r"gemm|^nvjet|^Cijk_|^triton_tem_|flash_(fwd|bwd)_kernel|fmha|[dw]grad|fprop")
_PLAIN_KERNEL = re.compile(r"triton_(poi|red|per|for)_|(void )?at::native::")
_IN_TF32 = re.compile("tf32|s1688|tensorop|xf32")


def host_op(device: str, kind: EventKind, context: Context) -> Op:
    """Return the `Op` of a host event. `kind` is that of the op, or of a launch outside any op."""
    is_collective = kind.event_type == HOST_COLLECTIVE
    role = "collective" if is_collective else "input" if context.is_input else "compute"
    op = _in_model(device, kind.name or "", role, kind.lane, context)
    if kind.event_type == PRODUCT and role == "compute" and not context.was_stopped:
        return _with_cost(op, context)
    return _with_sizes(op, context, None) if is_collective else op._replace(multiplies=False)


def kernel_op(device: str, kind: EventKind, detail: Any, context: Context, has_op: bool) -> Op:
    """Return the `Op` of a kernel or copy. A kernel without an op, as in a CUDA graph, is named after itself."""
    name, (grid, block, copied, *sizes) = kind.name or "", detail
    is_kernel = (kind.category or "").lower() == "kernel"
    role = kernel_role(name, None) if is_kernel else "copy"
    op_type = (context.op.name or "") if has_op else _short(name) if is_kernel else name
    op = _in_model(device, op_type, role, kind.lane, context)
    if role == "copy":
        raw_name = re.sub(r"^Memcpy ", "Memcpy", name)
        return op._replace(raw_name=raw_name, detail=None if copied is None else f"{copied} bytes", multiplies=False)
    launch = [f"{key}:{','.join(map(str, sizes))}" for key, sizes in (("grid", grid), ("block", block)) if sizes]
    op = op._replace(kernel_name=name, detail=" ".join(launch) or None, in_entry=True)
    if role == "collective":
        return _with_sizes(op, context, sizes)
    if has_op and context.op.event_type == PRODUCT:
        return _with_cost(op, context)
    is_plain = _PLAIN_KERNEL.match(name) or (
        has_op and op_type.startswith("aten::") and not _MAY_MULTIPLY.search(op_type + name)
    )
    return op._replace(multiplies=False if is_plain else True if _MULTIPLIES.search(name) else None)


def has_own_kernels(context: Context) -> bool:
    return context.op.event_type >= HELPER


def with_tf32(ops: list[Op]) -> list[Op]:
    """Change fp32 to tf32 for matrix products that used tensor cores, which only their kernels' names reveal."""

    def product(op: Op) -> object:
        return op.device, op.op_name, op.shape

    found = {product(op) for op in ops if op.precision == "fp32" and _IN_TF32.search(op.kernel_name or "")}
    return [op._replace(precision="tf32") if op.precision == "fp32" and product(op) in found else op for op in ops]


def _short(kernel: str) -> str:
    return (
        re.split(r"[<(]", kernel.removeprefix("void ").replace("(anonymous namespace)::", ""), maxsplit=1)[0] or kernel
    )


def _in_model(device: str, op_type: str, role: str, lane: str, context: Context) -> Op:
    name = op_type if role == "collective" else context.path_to(op_type)
    place = {"phase": context.phase, "layer": context.layer, "source_line": context.source_line}
    return Op(device, name, op_type, role, lane, framework_name=name, opcode=op_type, **place)  # type: ignore[arg-type]


def _with_cost(op: Op, context: Context) -> Op:
    shapes, types, values = inputs_of(context)
    shown = ", ".join(str(shape).replace(" ", "") for shape in shapes if shape) or None
    if not (cost := cost_of(context.op.name or "", shapes, types, values)):
        return op._replace(multiplies=True, shape=shown)
    precision = _PRECISIONS.get(cost.width or 0)
    return op._replace(
        multiplies=True, shape=shown, flops=cost.flops, bytes_accessed=cost.bytes_accessed, precision=precision
    )


def _with_sizes(op: Op, context: Context, of_kernel: Any) -> Op:
    """Return a collective with its bytes and group size.

    Newer traces record both on the kernel or on record_param_comms. Older traces have only the input's shape.
    """
    op = op._replace(multiplies=False)
    for elements_in, elements_out, group_size, name, dtype in filter(None, (of_kernel, context.sizes)):
        if group_size is not None:
            size = max(elements_in or 0, elements_out or 0) * (width_of(dtype) or 0)
            opcode = op.opcode if context.op.event_type >= COLLECTIVE else name or op.opcode
            return op._replace(
                opcode=opcode, collective_bytes=size if 0 < size < 2**63 else None, group_size=group_size
            )
    shapes, types, _ = inputs_of(context)
    is_whole = len(shapes) == len(types) == 1 and "gather" not in (op.op_type or "")
    if is_whole and isinstance(shapes[0], list) and all(type(size) is int for size in shapes[0]):
        size = prod(shapes[0]) * (width_of(str(types[0])) or 0)
        return op._replace(collective_bytes=size if 0 < size < 2**63 else None)
    return op
