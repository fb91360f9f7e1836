"""Compare what is fixed at compile time, and so has no noise: a step's FLOPs and its programs' memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import Literal, TypedDict

from exporter.analysis.gate.change_points import LASTING
from exporter.analysis.gate.noise import Thresholds
from exporter.base import units
from exporter.sql.query import Row, fetch
from exporter.sql.snapshot import Snapshot
from exporter.timings.model_names import PHASES

Part = Literal["temp", "argument", "output"]

PARTS: dict[Part, str] = {"temp": "temporaries", "argument": "arguments", "output": "new results"}
_NEWEST = 2 * LASTING - 1  # base runs, so that a change becomes their median once it is lasting


class MemoryChange(TypedDict):
    module: str
    part: Part  # "output" excludes donated buffers
    base_bytes: int
    candidate_bytes: int
    change_bytes: int


@dataclass
class Compiled:
    flops: dict[str, int] = field(default_factory=dict)  # by phase; empty if they are unknown or vary
    programs: dict[str, dict[str, Row]] = field(default_factory=dict)  # by module and input shapes


@dataclass
class CompiledChanges:
    base_flops: dict[str, int] = field(default_factory=dict)
    candidate_flops: dict[str, int] = field(default_factory=dict)
    memory: list[MemoryChange] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    gains: list[str] = field(default_factory=list)

    @property
    def is_same_model(self) -> bool:
        return self.base_flops.get("forward", 0) == self.candidate_flops.get("forward") != 0


def read_compiled(snapshot: Snapshot, names: list[str]) -> defaultdict[str, Compiled]:
    found = defaultdict[str, Compiled](Compiled)
    for row in fetch(snapshot, "FROM _member_programs($names)", names=names):
        found[row["member"]].programs.setdefault(row["module"], {})[row["input_shapes"]] = row
    for row in fetch(snapshot, "FROM _member_flops($names)", names=names):
        found[row["member"]].flops = dict(zip(PHASES, row["flops"], strict=True))
    return found


def compiled_changes(bases: Sequence[Compiled], candidate: Compiled, limits: Thresholds) -> CompiledChanges:
    """Return the changes in FLOPs and compiled memory, against the median of the newest bases, which come last."""
    found = CompiledChanges(candidate_flops=candidate.flops)
    if known := sorted([base.flops for base in bases if base.flops][-_NEWEST:], key=lambda flops: sum(flops.values())):
        found.base_flops = known[(len(known) - 1) // 2]
    if found.base_flops and candidate.flops:
        _judge_flops(found, limits)
    for module, programs in candidate.programs.items():
        found.memory += _memory_changes(module, [base.programs.get(module, {}) for base in bases], programs, limits)
    found.memory.sort(key=lambda change: (-abs(change["change_bytes"]), change["module"]))
    for sentences, sign, verb in ((found.faults, 1, "grow"), (found.gains, -1, "shrink")):
        for change in [change for change in found.memory if sign * change["change_bytes"] > 0][:1]:
            sizes = f"from {units.size(change['base_bytes'])} to {units.size(change['candidate_bytes'])}"
            sentences.append(f"A program's {PARTS[change['part']]} {verb} {sizes}.")
    return found


def _judge_flops(found: CompiledChanges, limits: Thresholds) -> None:
    before, after = sum(found.base_flops.values()), sum(found.candidate_flops.values())
    if abs(change := after - before) <= limits["min_step_share"] * before:
        return
    recomputed = found.candidate_flops["recomputed"] - found.base_flops["recomputed"]
    sentence = f"A step has {units.flops(after)} instead of {units.flops(before)}."
    if 2 * recomputed / change > 1:
        what = "Recomputation adds" if change > 0 else "Less recomputation saves"
        sentence = f"{what} {units.flops(abs(recomputed))} a step, which had {units.flops(before)}."
    (found.faults if change > 0 else found.gains).append(sentence)


def _memory_changes(
    module: str, bases: list[dict[str, Row]], programs: dict[str, Row], limits: Thresholds
) -> list[MemoryChange]:
    """Return a module's largest memory change in each part.

    If the module has several programs, only those with equal input shapes are compared, since shapes may vary by
    chance.
    """
    largest: dict[Part, MemoryChange] = {}
    for shapes, program in programs.items():
        alike = [some.get(shapes) or (len(some) == len(programs) == 1 and next(iter(some.values()))) for some in bases]
        if not (before := [one for one in alike if one][-_NEWEST:]):
            continue
        total = median_low(sum(one[part] for part in PARTS) for one in before)
        for part in PARTS:
            base = median_low(one[part] for one in before)
            least = max(limits["min_bytes"], min(limits["min_change"] * base, limits["min_step_share"] * total))
            least = max(least, abs(largest[part]["change_bytes"]) if part in largest else 0)
            if abs(change := program[part] - base) > least:
                largest[part] = MemoryChange(
                    module=module, part=part, base_bytes=base, candidate_bytes=program[part], change_bytes=change
                )
    return [*largest.values()]
