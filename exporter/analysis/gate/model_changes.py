"""What changed by phase and by layer. Times are sums of the ops' medians, for one step."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median
from typing import TypedDict

from exporter.analysis.gate.compiled import CompiledChanges
from exporter.analysis.gate.ops import Ops
from exporter.sql.query import Row, fetch
from exporter.sql.snapshot import Snapshot
from exporter.timings.model_names import PHASES

_MOST_LAYERS = 20


class PhaseChange(TypedDict):
    phase: str
    base_ns: int
    candidate_ns: int
    change_ns: int
    base_flops: int | None
    candidate_flops: int | None


class LayerChange(TypedDict):
    layer: str  # as in layer_costs
    base_ns: int
    candidate_ns: int
    change_ns: int


def _times(bases: Sequence[Ops], candidate: Ops, key: Callable[[Row], str | None]) -> dict[str, tuple[int, int]]:
    def totals(ops: Ops) -> Counter[str]:
        """Sum the ops' times by key. CPU ops are left out if there are accelerator ops."""
        timed = [op for op in ops.values() if op["phase"] and op["steps"] and op["median_ns"]]
        found = Counter[str]()
        for op in [op for op in timed if "CPU:" not in op["unit"]] or timed:
            if name := key(op):
                found[name] += op["median_ns"]
        return found

    before, after = [*map(totals, bases)], totals(candidate)
    return {name: (round(median(one[name] for one in before)), after[name]) for name in set(after).union(*before)}


def phase_changes(bases: Sequence[Ops], candidate: Ops, compiled: CompiledChanges) -> list[PhaseChange]:
    """Return every phase that has time, the largest growth first. The list is empty if no op's phase is known."""
    times = _times(bases, candidate, lambda op: op["phase"])
    changes = [
        PhaseChange(
            phase=phase,
            base_ns=times[phase][0],
            candidate_ns=times[phase][1],
            change_ns=times[phase][1] - times[phase][0],
            base_flops=compiled.base_flops.get(phase),
            candidate_flops=compiled.candidate_flops.get(phase),
        )
        for phase in PHASES
        if phase in times and times.keys() != {"other"}
    ]
    return sorted(changes, key=lambda change: -change["change_ns"])


def layer_changes(snapshot: Snapshot, bases: Sequence[Ops], candidate: Ops) -> list[LayerChange]:
    """Return the layers that changed most. Repeated layers are folded the same way on both sides."""
    rows = fetch(snapshot, "SELECT layer, min(folded) AS folded FROM _folded_layers GROUP BY layer")
    folded = {row["layer"]: row["folded"] for row in rows}
    changes = [
        LayerChange(layer=layer, base_ns=before, candidate_ns=after, change_ns=after - before)
        for layer, (before, after) in _times(bases, candidate, lambda op: folded.get(op["layer"])).items()
    ]
    return sorted(changes, key=lambda change: (-abs(change["change_ns"]), change["layer"]))[:_MOST_LAYERS]
