"""Read the ops and programs of a candidate and its bases, and judge them."""

from collections.abc import Collection

from exporter.analysis.gate.bases import Bases
from exporter.analysis.gate.causes import CauseChange, cause_changes
from exporter.analysis.gate.compiled import compiled_changes, read_compiled
from exporter.analysis.gate.loop import Loop
from exporter.analysis.gate.model_changes import layer_changes, phase_changes
from exporter.analysis.gate.noise import Thresholds
from exporter.analysis.gate.ops import read_ops
from exporter.analysis.gate.verdict import Judgement, decide
from exporter.lake.root import Lake
from exporter.sql.snapshot import Snapshot


def weigh(
    lake: Lake, snapshot: Snapshot, bases: Bases, candidate: Loop, limits: Thresholds, on_other_devices: Collection[str]
) -> Judgement:
    """`on_other_devices` names the runs that had another kind of accelerator than the candidate."""

    def find_causes(base: Loop) -> list[CauseChange]:
        pair = snapshot if len(snapshot.members) <= 2 else Snapshot(lake, [base.name, candidate.name])
        return cause_changes(pair, base, candidate, limits)

    names = [loop.name for loop in (*bases.normal, candidate)]
    ops = read_ops(snapshot, names)
    kernels = [op for of_member in ops.values() for op in of_member.values() if op["is_device_time"]]
    devices_differ = bool(kernels) and any(loop.name in on_other_devices for loop in bases.normal)
    for op in kernels if devices_differ else ():
        op["is_device_time"] = False  # judge the op like a host op, relative to the drift of the other ops
    compiled, base_ops = read_compiled(snapshot, names), [ops[name] for name in names[:-1]]
    changes = compiled_changes([compiled[name] for name in names[:-1]], compiled[candidate.name], limits)
    found = decide(bases, candidate, ops, limits, find_causes, changes)
    found.phases = phase_changes(base_ops, ops[candidate.name], changes)
    found.layers = layer_changes(snapshot, base_ops, ops[candidate.name]) if found.phases else []
    if devices_differ:
        found.sentences.append("The runs had different kinds of device.")
    return found
