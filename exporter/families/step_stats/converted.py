"""Steps imported from a timeline: the fields that they lack, and how to match them with the same step's proto.

Two traces are the same step if they have equally many ops, and the start times of all ops, or of all kernels, have the
same sum. Of two timelines of one step, the one with no recording problem and with a step number is kept.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.definition import Fingerprint
from exporter.families.message import Message
from exporter.families.step_stats.columns import NODES
from exporter.tables.arrays import from_rows
from exporter.tables.builder import Builder

_LOST = (
    *("thread_id", "scheduled_micros", "op_start_rel_micros", "op_end_rel_micros"),
    *("scheduled_nanos", "all_start_nanos", "op_start_rel_nanos", "op_end_rel_nanos", "all_end_rel_nanos"),
)


def provide_unknowns(builder: Builder, messages: Sequence[Message]) -> None:
    is_lost = builder.inherit(pa.array([message.is_converted for message in messages]), "", NODES)
    builder.provide(NODES, **{name: pc.if_else(is_lost, None, builder.field(NODES, name)) for name in _LOST})


def rows(run: str, messages: Mapping[int, Message]) -> pa.Table:
    found = [
        {"run": run, "step": message.step, "trace_id": trace_id, "is_numbered": message.step_origin != "position"}
        | ({"problem": "uncertain_merge", "message": message.doubt} if message.doubt else {})
        for trace_id, message in messages.items()
    ]
    return from_rows("timelines", found)


def fingerprints(nodes: pa.Table) -> dict[int, Fingerprint]:
    """Return each trace's row count and sums of starts. Timeline's `op_time` may move ops, but never kernels."""
    found: dict[int, Fingerprint] = {}
    for batch in nodes.to_batches():
        devices, runs = batch["raw_device"], pc.run_end_encode(batch["trace_id"])
        starts, lasts = batch["all_start_micros"].view(pa.uint64()), pc.subtract(runs.run_ends, 1)
        totals = [pc.cumulative_sum(starts).take(lasts).to_pylist(), [0] * len(lasts)]
        if pc.any(is_kernel := pc.ends_with(devices.dictionary, "/stream:all")).as_py():
            of_kernels = pc.if_else(is_kernel.take(devices.indices), starts, pa.scalar(0, pa.uint64()))
            totals[1] = pc.cumulative_sum(of_kernels).take(lasts).to_pylist()
        before = Fingerprint()
        for trace_id, *sums in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), *totals, strict=True):
            found[trace_id] = found.get(trace_id, Fingerprint()).plus(Fingerprint(*sums).plus(before, -1))
            before = Fingerprint(*sums)
    return found
