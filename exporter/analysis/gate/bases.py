"""Select the base runs that represent current performance."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from exporter.analysis.gate.change_points import levels
from exporter.analysis.gate.loop import Loop
from exporter.analysis.gate.noise import MIN_CHANGE_OVER_MANY_RUNS

_LEAST_OUTLIER = 0.5  # excluding milder outliers would narrow the spread and cause false alarms


class Bases(NamedTuple):
    normal: Sequence[Loop]
    outliers: Sequence[Loop] = ()
    outdated: Sequence[Loop] = ()  # from before a lasting change


def without(loops: list[Loop], unfit: Collection[str]) -> list[Loop]:
    """Leave out the runs named in `unfit`, unless that would leave none."""
    return [loop for loop in loops if loop.name not in unfit] or loops


def sort_out(in_time_order: Sequence[Loop]) -> Bases:
    """Split runs into normal, outlier and outdated. The last two would widen the spread enough to hide a regression."""
    times = [loop.periods.median_ns for loop in in_time_order]
    *earlier, latest = levels(times, MIN_CHANGE_OVER_MANY_RUNS, _LEAST_OUTLIER)
    since, normal = earlier[-1][-1] + 1 if earlier else 0, set(latest)
    return Bases(
        normal=[in_time_order[index] for index in latest],
        outliers=[loop for index, loop in enumerate(in_time_order) if index >= since and index not in normal],
        outdated=in_time_order[:since],
    )
