"""The roofline card: how close the ops come to their device's peak FLOP/s and bandwidth."""

import math
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from exporter.analysis.one_run import RunViews
from exporter.analysis.report.cards.sides import Side, op_tip
from exporter.analysis.report.parts.colors import BLUE, INK, ORANGE, legend
from exporter.analysis.report.parts.markup import card
from exporter.analysis.report.parts.plot import Plot, logarithmic
from exporter.base.units import counted, flops, listed, size, whole_percent
from exporter.sql.query import Row

_MOST_DOTS = 100
_COLORS = {"compute": BLUE, "memory": ORANGE}


def roofline(views: RunViews, side: Side) -> Iterator[Element]:
    """Yield the roofline card, or nothing if the devices have different or unknown peaks."""
    peaks = views.rows(
        """SELECT DISTINCT peak_flops_per_second AS flops, peak_bytes_per_second AS bytes FROM device_inventory
        WHERE peak_flops_per_second > 0 AND peak_bytes_per_second > 0"""
    )
    ops = [
        op for op in side.ops if op["bound"] and min(op[k] or 0 for k in ("flops", "flops_per_second", "hbm_bytes")) > 0
    ]
    if len(peaks) != 1 or not (ops := ops[:_MOST_DOTS]):
        return
    peak, bandwidth = peaks[0]["flops"], peaks[0]["bytes"]
    ridge, intensities = peak / bandwidth, [op["flops"] / op["hbm_bytes"] for op in ops]
    x = logarithmic([*intensities, ridge / 4, ridge * 2], "{:,g}".format)
    y = logarithmic([*(op["flops_per_second"] for op in ops), x.low * bandwidth, peak], lambda v: flops(v)[:-4])
    plot = Plot(x, y)
    plot.line([(x.low, x.low * bandwidth), (ridge, peak), (x.high, peak)], INK)
    dots = defaultdict[tuple[int, int], list[Row]](list)
    for op, intensity in zip(ops, intensities, strict=True):
        dots[round(x.percent(intensity) / 2), round(y.percent(op["flops_per_second"]) / 3)].append(op)
    times = {place: sum(op["total_ns"] for op in alike) for place, alike in dots.items()}
    for place in sorted(times, key=times.__getitem__, reverse=True):  # draw small dots last, on top
        op, *others = dots[place]
        tip = [*op_tip(op), f"Also here: {listed([one['op_name'] for one in others], 5)}" if others else None]
        radius = 2 + 9 * math.sqrt(times[place] / max(times.values()))
        plot.dot(op["flops"] / op["hbm_bytes"], op["flops_per_second"], _COLORS[op["bound"]], radius, tip)
    caption = (
        f"FLOP/s under a roof of {flops(peak)}/s and {size(bandwidth)}/s a device. A dot's area goes by its time. "
        f"It shows the {counted(len(ops), 'costliest op')} with known FLOPs and bytes: "
        f"{whole_percent(sum(op['total_ns'] for op in ops) / side.total_ns)} of the time."
    )
    if len(dots) < len(ops):
        caption += f" Ops in one place share a dot, which leaves {counted(len(dots), 'dot')}."
    shown = {
        f"bound by {bound}": color
        for bound, color in _COLORS.items()
        if any(one[0]["bound"] == bound for one in dots.values())
    }
    yield card("roofline", "Roofline", caption, legend(shown), plot.draw("FLOPs per byte"))
