"""What differs between two runs, or two stretches of a history."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from exporter.analysis.compare import Comparison
from exporter.analysis.gate.causes import CauseChange, add_to_the_ops
from exporter.analysis.report.cards.causes import WORDS
from exporter.analysis.report.parts.bars import Bar, bars, exact
from exporter.analysis.report.parts.colors import BLUE, GREY
from exporter.analysis.report.parts.markup import Content, card
from exporter.base.units import duration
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
    notes = [" · ".join(filter(None, [op["source_line"], op["device"] * has_devices])) for op in ops]
    return bars([_pair(op["op_name"], op, note) for op, note in zip(ops, notes, strict=True)], _COLORS) if ops else []


def cause_pairs(causes: Sequence[CauseChange]) -> list[Content]:
    if not add_to_the_ops(causes):
        return []
    return bars([_pair(WORDS[row["cause"]].capitalize(), row, row["detail"]) for row in causes], _COLORS)


def comparison_cards(comparison: Comparison, ops: list[Row]) -> Iterator[Element]:
    sides = f"from {comparison['base']['run']} to {comparison['candidate']['run']}"
    if causes := cause_pairs(comparison["causes"]):
        caption = f"The mean time of a step by cause, {sides}, without each one's slowest step."
        yield card("changed-causes", "Causes that changed", caption, causes)
    if changed := op_pairs([op for op in ops if op["change_ns"]][:_MOST_OPS]):
        caption = f"The largest changes in an op's median time a step, {sides}, whether or not beyond the noise."
        yield card("changed-ops", "Ops that changed", caption, changed)
