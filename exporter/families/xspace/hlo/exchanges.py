"""How much a collective exchanges, and among how many devices."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any

from exporter.families.xspace.hlo.shapes import size_bytes

Exchange = tuple[int | None, int | None]  # bytes, and the size of the group


def of_instruction(op: Any, operands: Sequence[Any]) -> Exchange:
    """Return a collective instruction's bytes and group size. `operands` are shapes."""
    listed, by_mesh = op.collective_device_list, op.mesh_axes_replica_group_list
    group = max((len(one.replica_ids) for one in (*op.replica_groups, *listed.replica_groups)), default=0)
    group = group or max(
        one.num_devices_per_group for one in (op.iota_collective_device_list, listed.iota_replica_group_list)
    )
    if not group and by_mesh.axes:
        group = prod(
            axis.sub_axis_info.size or by_mesh.mesh.axes[axis.mesh_axis_index].size for axis in by_mesh.axes[:64]
        )
    return _exchange(op.opcode, [size_bytes(shape) for shape in operands], group)


def of_text(text: str) -> Exchange:
    """Return a collective's bytes and group size from the instruction text that a TPU records."""
    if not (call := re.match(r"%\S+ = .*? ([a-z-]+)\((.*?%[\w.-]+)\)", text)):
        return None, None
    shapes = re.findall(r"\b[a-z]+(\d{1,3})\w*\[([\d,]{0,400})\]", call[2])
    sizes = [int(bits) * prod(int(size) for size in axes.split(",") if size) // 8 for bits, axes in shapes]
    groups = re.search(r"replica_groups=(?:\{\{([\d,]+)\}|\[\d+,(\d{1,9})\])", text)
    return _exchange(call[1], sizes, 0 if not groups else int(groups[2]) if groups[2] else groups[1].count(",") + 1)


def _exchange(opcode: str, sizes: list[int], group: int) -> Exchange:
    """Return the whole array's bytes, as NCCL's tests do, and the group size.

    A ragged collective sends only part of the array, so its bytes are None.
    """
    times = 0 if opcode.startswith("ragged") else group if opcode.startswith("all-gather") else 1
    total = sum(sizes) * times
    return total if 0 < total < 2**63 else None, group if 0 < group < 2**31 else None
