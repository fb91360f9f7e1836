"""Cards for the differences between two runs, or two periods of a history."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from exporter.analysis.compare import Comparison
from exporter.analysis.gate.causes import CauseChange, add_to_the_ops
from exporter.analysis.gate.compiled import PARTS, MemoryChange
from exporter.analysis.gate.model_changes import PhaseChange
from exporter.analysis.report.cards.causes import WORDS
from exporter.analysis.report.parts.bars import Bar, bars, exact
from exporter.analysis.report.parts.colors import BLUE, GREEN, GREY, RED, legend
from exporter.analysis.report.parts.flame import Leaf, flame
from exporter.analysis.report.parts.markup import Content, card, tag
from exporter.base.units import duration, flops, size
from exporter.sql.query import Row

_COLORS = {"before": GREY, "after": BLUE}
_MOST_OPS = 8


def _pair(name: str, row: Mapping[str, Any], note: str | None) -> Bar:
    before, after = row["base_ns"], row["candidate_ns"]
    figure = " → ".join("absent" if value is None else duration(value) for value in (before, after))
    tip = [f"{when}: {exact(value)}" for when, value in (("Before", before), ("After", after)) if value is not None]
    return Bar(name, figure, {"after": after}, tip, note, {"before": before})


def op_pairs(ops: Sequence[Mapping[str, Any]]) -> list[Content]:
    has_devices = len({op["device"] for op in ops}) > 1
    notes = [" · ".join(filter(None, [op["source_line"], op["device"] if has_devices else None])) for op in ops]
    return bars([_pair(op["op_name"], op, note) for op, note in zip(ops, notes, strict=True)], _COLORS) if ops else []


def cause_pairs(causes: Sequence[CauseChange]) -> list[Content]:
    if not add_to_the_ops(causes):
        return []
    return bars([_pair(WORDS[row["cause"]].capitalize(), row, row["detail"]) for row in causes], _COLORS)


def comparison_cards(comparison: Comparison, ops: list[Row]) -> Iterator[Element]:
    sides = f"from {comparison['base']['run']} to {comparison['candidate']['run']}"
    yield from _model_changes(comparison, sides)
    if causes := cause_pairs(comparison["causes"]):
        caption = f"The mean time of a step by cause, {sides}, without each one's slowest step."
        yield card("changed-causes", "Causes that changed", caption, causes)
    if changed := op_pairs([op for op in ops if op["change_ns"]][:_MOST_OPS]):
        caption = f"The largest changes in an op's median time a step, {sides}, whether or not beyond the noise."
        yield card("changed-ops", "Ops that changed", caption, changed)
    if memory := memory_pairs(comparison["memory"]):
        yield card("changed-memory", "Compiled memory that changed", f"What the compiler set aside, {sides}.", memory)


def _model_changes(comparison: Comparison, sides: str) -> Iterator[Element]:
    content: list[Content] = []
    if phases := comparison["phases"]:
        content.append(bars([_pair(row["phase"].capitalize(), row, _flops_change(row)) for row in phases], _COLORS))
    if layers := {row["layer"]: row for row in comparison["layers"] if row["change_ns"]}:

        def describe(leaves: Sequence[Leaf]) -> list[str]:
            rows = [layers[leaf.path] for leaf in leaves]
            before, after = sum(row["base_ns"] for row in rows), sum(row["candidate_ns"] for row in rows)
            return [f"{after - before:+,} ns", f"Before: {exact(before)}", f"After: {exact(after)}"]

        colors = {"slower": RED, "faster": GREEN}
        leaves = [
            Leaf(layer, {"slower" if row["change_ns"] > 0 else "faster": abs(row["change_ns"])})
            for layer, row in layers.items()
        ]
        caption = (
            f"The {len(layers)} layers that changed most. Each is as wide as its change, and those in it lie below."
        )
        content += tag("h3", "By layer"), tag("p.caption", caption), legend(colors), flame(leaves, colors, describe)
    if content:
        caption = f"The sum of the ops' median times a step, {sides}, whether or not beyond the noise."
        yield card("changed-model", "How the model changed", caption, content, wide=True)


def _flops_change(row: PhaseChange) -> str | None:
    sides = row["base_flops"], row["candidate_flops"]
    return None if sides[0] == sides[1] else " → ".join(flops(one) if one else "no FLOPs" for one in sides)


def memory_pairs(changes: Sequence[MemoryChange]) -> list[Content]:
    def bar(change: MemoryChange) -> Bar:
        before, after = change["base_bytes"], change["candidate_bytes"]
        tip = [f"Before: {exact(before, 'bytes')}", f"After: {exact(after, 'bytes')}"]
        figure = f"{size(before)} → {size(after)}"
        return Bar(change["module"], figure, {"after": after}, tip, PARTS[change["part"]], {"before": before})

    return bars([*map(bar, changes[:_MOST_OPS])], _COLORS) if changes else []
