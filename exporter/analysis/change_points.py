"""Find the lasting changes in a series of step times. docs/history.md describes the method."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean, median

from exporter.analysis.gate.noise import t_tail

LASTING = 3  # runs on each side of a change
_FALSE_ALARMS = 0.003  # for a whole series
_LONGEST_PROPOSAL = 200  # keeps the search linear; the cuts that this forces fail their test
_LEAST_NOISE = 0.002
_OUTLIER_SIGMAS, _LEAST_OUTLIER = 5, 0.15


def levels(times: Sequence[float], min_change: float) -> list[list[int]]:
    """Split a series into stretches of one level, and return the indices of each without its outliers."""
    logs = [math.log(max(time, 1)) for time in times]
    if len(logs) < 2 * LASTING:
        return [list(range(len(logs)))]
    sigma = max(_LEAST_NOISE, 1.05 * median(abs(b - a) for a, b in pairwise(logs)))  # as for normal noise
    kept = [index for index in range(len(logs)) if not _is_outlier(logs, index, sigma)]
    values = [logs[index] for index in kept]
    cuts = _confirmed(values, _proposed(values, sigma), math.log1p(min_change))
    return [kept[start:end] for start, end in pairwise(cuts)]


def _is_outlier(logs: list[float], index: int, sigma: float) -> bool:
    """Hampel's filter. A running median keeps an edge, and passes over what is too short to be lasting."""
    width = 2 * LASTING - 1
    start = min(max(0, index - width // 2), len(logs) - width)
    window = logs[start : start + width]
    return abs(logs[index] - median(window)) > max(_OUTLIER_SIGMAS * sigma, _LEAST_OUTLIER)


def _proposed(values: list[float], sigma: float) -> list[int]:
    """Optimal partitioning: the cuts with the least squared error, where each cut costs Schwarz's penalty."""
    count, penalty = len(values), 2 * sigma**2 * math.log(max(2, len(values)))
    sums = [0.0, *accumulate(values)]
    best, previous = [0.0] + [math.inf] * count, [0] * (count + 1)
    for end in range(LASTING, count + 1):
        # The sum of squares is the same for all partitions, and is left out.
        best[end], previous[end] = min(
            (best[start] + penalty - (sums[end] - sums[start]) ** 2 / (end - start), start)
            for start in range(max(0, end - _LONGEST_PROPOSAL), end - LASTING + 1)
        )
    cuts = [count]
    while cuts[-1]:
        cuts.append(previous[cuts[-1]])
    return cuts[::-1]


def _confirmed(values: list[float], cuts: list[int], least: float) -> list[int]:
    """Remove the weakest cut, until each is large enough and passes a t test."""
    chance = _FALSE_ALARMS / (2 * max(1, len(values) - 2 * LASTING + 1))  # two directions at every place

    def doubt(at: int) -> tuple[bool, float]:
        before, after = values[cuts[at - 1] : cuts[at]], values[cuts[at] : cuts[at + 1]]
        degrees, step = len(before) + len(after) - 2, abs(fmean(after) - fmean(before))
        error = math.sqrt((_squares(before) + _squares(after)) / degrees * (1 / len(before) + 1 / len(after)))
        t = step / max(error, 1e-9)
        return abs(median(after) - median(before)) < least or t_tail(t, degrees) > chance, -t

    doubts = {cuts[at]: doubt(at) for at in range(1, len(cuts) - 1)}
    while doubts and doubts[weakest := max(doubts, key=doubts.__getitem__)][0]:
        at = cuts.index(weakest)
        del cuts[at], doubts[weakest]
        doubts |= {cuts[near]: doubt(near) for near in (at - 1, at) if 0 < near < len(cuts) - 1}
    return cuts


def _squares(values: list[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values)
