"""The costliest ops, their types and source lines, and a table of all."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

from exporter.analysis.report.cards.causes import COLORS
from exporter.analysis.report.cards.sides import Side, op_tip
from exporter.analysis.report.parts.bars import Bar, bars, exact
from exporter.analysis.report.parts.colors import GREY
from exporter.analysis.report.parts.markup import card
from exporter.analysis.report.parts.table import Column, table
from exporter.base.units import counted, duration, percent, whole_percent
from exporter.sql.query import Row

_MOST_BARS = 10
_ROLE_COLORS = COLORS | {"wait": GREY}


def _figure(total_ns: int, whole_ns: int) -> str:
    return f"{duration(total_ns)} · {whole_percent(total_ns / whole_ns)}"


def _rest(side: Side, shown_ns: int, count: int, noun: str) -> str:
    if count <= _MOST_BARS:
        return ""
    return f" These {_MOST_BARS} of {counted(count, noun)} have {whole_percent(shown_ns / side.total_ns)} of it."


def top_ops(side: Side, key: str, title: str) -> Iterator[Element]:
    if not (ops := [op for op in side.ops if op["total_ns"]][:_MOST_BARS]):
        return
    names, whole_ns = Counter(op["op_name"] for op in ops), side.total_ns

    def bar(op: Row) -> Bar:
        line = op["source_line"] and op["source_line"].rpartition("/")[2]
        which = op["program"] or op["role"] if names[op["op_name"]] > 1 else None
        notes = [op["module"] and op["layer"], line, which]
        figure, note = _figure(op["total_ns"], whole_ns), " · ".join(filter(None, notes))
        return Bar(op["op_name"], figure, {op["role"]: op["total_ns"]}, op_tip(op), note)

    caption = f"{side.measure}.{_rest(side, sum(op['total_ns'] for op in ops), len(side.ops), 'op')}"
    yield card(key, title, caption, bars(list(map(bar, ops)), _ROLE_COLORS))


def _grouped(side: Side, key: str, title: str, noun: str, name_of: Callable[[Row], str | None]) -> Iterator[Element]:
    groups: dict[str, list[Row]] = defaultdict(list)
    for op in side.ops:
        if op["total_ns"] and (name := name_of(op)):
            groups[name].append(op)
    totals, whole_ns = Counter({name: sum(op["total_ns"] for op in ops) for name, ops in groups.items()}), side.total_ns

    def bar(name: str, total_ns: int) -> Bar:
        ops = groups[name]
        parts = {role: sum(op["total_ns"] for op in ops if op["role"] == role) for role in _ROLE_COLORS}
        tip = [f"{exact(total_ns)} in {counted(len(ops), 'op')}", f"The costliest is {ops[0]['op_name']}"]
        return Bar(name, _figure(total_ns, whole_ns), parts, tip, counted(len(ops), "op"))

    if len(top := totals.most_common(_MOST_BARS)) > 1:
        caption = f"{side.measure}.{_rest(side, sum(ns for _, ns in top), len(groups), noun)}"
        if (unnamed := 1 - totals.total() / whole_ns) > 0.01:
            caption += f" The recording gives no {noun} for {whole_percent(unnamed)}."
        yield card(key, title, caption, bars([bar(*group) for group in top], _ROLE_COLORS))


def op_types(side: Side) -> Iterator[Element]:
    return _grouped(side, "types", "Op types", "type", lambda op: op["op_type"])


def source_lines(side: Side) -> Iterator[Element]:
    return _grouped(side, "lines", "Source lines", "line", lambda op: op["source_line"])


def all_ops(found: list[Side]) -> Iterator[Element]:
    has_sides, has_modules = len(found) > 1, len({op["program"] for side in found for op in side.ops}) > 1
    rows = [
        op
        | {
            "share": op["share"] if side is found[0] else None,
            "side": op["side"] if has_sides else None,
            "program": op["program"] if has_modules else None,
            "model_op": op["framework_name"] if op["framework_name"] != op["op_name"] else None,
        }
        for side in found
        for op in side.ops
    ]
    columns = [
        Column("Op", "op_name"),
        Column("Total", "total_ns", duration, "ns"),
        Column("Share", "share", percent, "%"),
        Column("In a step", "median_ns", duration, "ns", is_minor=True),
        Column("Executions", "executions", "{:,}".format, is_minor=True),
        Column("Of peak", "peak_share", whole_percent, "%", is_minor=True),
        Column("Bound by", "bound", is_minor=True),
        Column("Side", "side", is_minor=True),
        Column("Type", "op_type", is_minor=True),
        Column("Program", "program", is_minor=True),
        Column("In the model", "model_op", is_minor=True),
        Column("Source", "source_line", is_minor=True),
    ]
    if rows:
        caption = f"{counted(len(rows), 'op')}, each summed over alike devices."
        if any(row["median_ns"] is not None for row in rows):
            caption += " The time in a step is for one device, and the median of the steps that ran it."
        if has_sides:
            caption += f" Only the {found[0].name}'s ops have a share, which is of their time."
        yield card("all-ops", "All ops", caption, table(columns, rows, "ops"), wide=True)
