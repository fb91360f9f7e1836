"""Decide which rows of a StepStats are work, and their roles. The docstring of interpret.py lists the rules."""

import re
from functools import lru_cache
from typing import NamedTuple

from exporter.families.step_stats.op_names import COPY
from exporter.timings.ops import Op
from exporter.timings.roles import Of, kernel_role, role_of

EXECUTOR = "executor"
# Tracers list the same work up to three times. These are their lists, the most complete first.
TRACERS = ("memcpy", "all", "stream")

_LANES = {
    "host": "host:cpu",
    "all": "/stream:all$",
    "memcpy": "/memcpy$",
    "stream": r"/stream[:#]\d",
    "other": r"pu:\d+[/ ]",
}
_CALLS = {
    *("PartitionedCall", "StatefulPartitionedCall", "RemoteCall", "SymbolicGradient"),
    *("If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile"),
}


class Lane(NamedTuple):
    """What the rows of a DeviceStepStats are: the executor's own, or one of the tracers' lists."""

    kind: str
    name: str
    device: str
    is_gpu: bool


@lru_cache(maxsize=4096)
def lane_of(raw_device: str, device: str) -> Lane:
    kind = next((kind for kind, pattern in _LANES.items() if re.search(pattern, raw_device, re.IGNORECASE)), EXECUTOR)
    name = re.search(r"(?i)/((stream[:#]|memcpy$).*)", raw_device)
    return Lane(kind, name[1] if name else EXECUTOR, device, bool(re.search(r"(^|/)GPU:\d+$", device)))


@lru_cache(maxsize=2**15)
def describe(lane: Lane, node_name: str, op_name: str, op_type: str | None, label: str) -> Op | None:
    """Return the `Op` of a row, or None if the row only repeats other rows."""
    op = Op(lane.device, op_name, op_type, "compute", lane.name, framework_name=None if op_type is None else op_name)
    if lane.kind == EXECUTOR:
        if node_name == "RecvTensor":
            return op._replace(role="transfer", by_executor=True, detail=label)
        is_call = op_type in _CALLS or (op_type or node_name).startswith(("__inference_", "__forward_"))
        role = "call" if is_call else "launch" if lane.is_gpu else role_of(Of.TENSORFLOW, op_type)
        return op._replace(role=role, by_executor=True)
    if lane.kind not in TRACERS:
        return None
    # name:Op#...#::kernel, or kernel@@name:Op, or a kernel that names no op.
    if "#::" in node_name:
        kernel: str | None = node_name.partition("#::")[2]
    else:
        kernel = label.partition("@@")[0] if "@@" in label else node_name if op_type is None else None
    if is_memcpy(lane, node_name, label):
        return op._replace(role="copy", kernel_name=kernel, raw_name=node_name, detail=label)
    detail = " ".join(re.findall(r"\b(?:grid|block):[\d,]+", label)) or None
    op = op._replace(role=kernel_role(kernel, op_type), kernel_name=kernel, detail=detail)
    return op._replace(raw_name=kernel) if op.role == "copy" else op


def is_memcpy(lane: Lane, node_name: str, label: str) -> bool:
    return bool(
        lane.kind == "memcpy"
        or re.search("(^|:)(MEMCPY|Memcpy|MEMSET|Memset)[A-Za-z0-9]*$", node_name)
        or label.startswith(("MEMCPY", "Memcpy"))
        or re.search(r"[:<]Mem(cpy|set)\w*>?$", lane.name)
    )


def is_kernel(lane: Lane, node_name: str, label: str) -> bool:
    return lane.is_gpu and lane.kind in ("all", "stream") and "memcpy" not in node_name.lower() and label != COPY
