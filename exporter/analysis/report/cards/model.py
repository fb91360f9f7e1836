"""Cards for the model's time by phase and by layer."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from exporter.analysis.explain import phase_shares
from exporter.analysis.one_run import RunViews
from exporter.analysis.report.cards.causes import PHASE_COLORS
from exporter.analysis.report.parts.bars import Bar, bars, exact, strip
from exporter.analysis.report.parts.colors import legend
from exporter.analysis.report.parts.flame import Leaf, flame
from exporter.analysis.report.parts.markup import Content, card, tag
from exporter.base.units import duration, flops, percent, whole_percent
from exporter.sql.query import Row

_MOST_BARS = 10


def model_figures(views: RunViews) -> dict[str, str | None]:
    (run,) = views.rows("SELECT max(flops_per_step) AS flops, max(mfu) AS mfu FROM runs")
    return {"FLOPs in a step": run["flops"] and flops(run["flops"]), "MFU": run["mfu"] and whole_percent(run["mfu"])}


def model(views: RunViews) -> Iterator[Element]:
    rows, phases = views.rows("FROM layer_costs WHERE total_ns > 0"), phase_shares(views)
    layers = defaultdict[str, list[Row]](list)
    for row in rows:
        layers[row["layer"]].append(row)
    content: list[Content] = []
    if phases:
        shares = {f"{whole_percent(share)} {phase}": PHASE_COLORS[phase] for phase, share in phases.items()}
        content += strip(phases, PHASE_COLORS, height=22), legend(shares)
    if len(layers) > 1:
        content += _flame(layers)
    if content:
        caption = "The ops' time in the whole recording, outside the input pipeline."
        yield card("the-model", "The model", caption, content, wide=True)
    if len(layers) > 1:
        ranked = sorted(layers.values(), key=lambda rows: -sum(row["total_ns"] for row in rows))
        caption = "Each layer's own ops, without those of the layers in it."
        if len(ranked) > _MOST_BARS:
            caption += f" These are {_MOST_BARS} of {len(ranked):,}."
        yield card("layers", "Top layers", caption, bars([*map(_layer_bar, ranked[:_MOST_BARS])], PHASE_COLORS))


def _by_phase(rows: list[Row]) -> dict[str, int]:
    return {phase: row["total_ns"] for phase in PHASE_COLORS for row in rows if row["phase"] == phase}


def _flame(layers: dict[str, list[Row]]) -> list[Content]:
    def describe(leaves: Sequence[Leaf]) -> list[str]:
        rows, times = [row for leaf in leaves for row in layers[leaf.path]], Counter[str]()
        for row in rows:
            times[row["phase"]] += row["total_ns"]
        whole = f"{exact(times.total())}, {percent(sum(row['share'] for row in rows))} of the ops' time"
        return [whole, *(f"{phase}: {exact(ns)}" for phase, ns in times.most_common() if len(times) > 1)]

    caption = "Each layer is as wide as its time, with the layers in it below. A * stands for all repeats of a block."
    if (outside := 1 - sum(row["share"] for rows in layers.values() for row in rows)) > 0.01:
        caption += f" Ops in no layer, such as the optimizer's, take another {whole_percent(outside)}."
    leaves = [Leaf(layer, _by_phase(rows)) for layer, rows in layers.items()]
    return [tag("h3", "By layer"), tag("p.caption", caption), flame(leaves, PHASE_COLORS, describe)]


def _layer_bar(rows: list[Row]) -> Bar:
    parts, repeats = _by_phase(rows), rows[0]["repeats"]
    total_ns, work = sum(parts.values()), sum(row["flops_per_step"] or 0 for row in rows)
    tip = [exact(total_ns), *(f"{phase}: {exact(ns)}" for phase, ns in parts.items())]
    figure = f"{duration(total_ns)} · {whole_percent(sum(row['share'] for row in rows))}"
    notes = [f"{repeats:,} repeats" if repeats > 1 else None, f"{flops(work)} a step" if work else None]
    return Bar(rows[0]["layer"], figure, parts, tip, " · ".join(filter(None, notes)))
