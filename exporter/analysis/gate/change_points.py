"""Find the lasting changes in a series of step times.

The series is the logarithm of each run's median step. Hampel's filter removes isolated outliers, and optimal
partitioning proposes change points. The weakest point is then removed repeatedly, until each remaining change is at
least 5% and passes a t test with Bonferroni's correction. A second pass, in history.py, adds the time between steps and
recurring stalls, and reports changes of 25% or more that the medians hide.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from statistics import fmean, median

from exporter.analysis.gate.noise import t_tail

LASTING = 3  # runs on each side of a change
_FALSE_ALARMS = 0.003  # the false alarm rate for a whole series
_LONGEST_PROPOSAL = 200  # longest segment, which keeps the search linear; forced cuts fail the t test
_LEAST_NOISE = 0.002
_OUTLIER_SIGMAS = 4


def levels(times: Sequence[float], min_change: float, least_outlier: float = 0.15) -> list[list[int]]:
    """Split a series into segments of constant level, and return each segment's indices without its outliers."""
    logs = [math.log(max(time, 1)) for time in times]
    if len(logs) < 2 * LASTING:
        return [list(range(len(logs)))]
    sigma = max(_LEAST_NOISE, 1.05 * median(abs(b - a) for a, b in pairwise(logs)))  # as for normal noise
    limit = max(_OUTLIER_SIGMAS * sigma, math.log1p(least_outlier))
    kept = [index for index in range(len(logs)) if not _is_outlier(logs, index, limit)]
    values = [logs[index] for index in kept]
    cuts = _confirmed(values, _proposed(values, sigma), math.log1p(min_change))
    return [kept[start:end] for start, end in pairwise(cuts)]


def _is_outlier(logs: list[float], index: int, limit: float) -> bool:
    """Apply Hampel's filter. A running median preserves a lasting change and ignores shorter deviations."""
    width = 2 * LASTING - 1
    start = min(max(0, index - width // 2), len(logs) - width)
    window = logs[start : start + width]
    return abs(logs[index] - median(window)) > limit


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
    chance = _FALSE_ALARMS / (2 * max(1, len(values) - 2 * LASTING + 1))  # two-sided, at every possible cut

    @cache
    def stretch(start: int, end: int) -> tuple[float, float, float]:
        part = values[start:end]
        mean = fmean(part)
        return mean, median(part), sum((value - mean) ** 2 for value in part)

    def strength(start: int, cut: int, end: int, pooled: float) -> tuple[bool, float]:
        (mean, middle, squares), (next_mean, next_middle, next_squares) = stretch(start, cut), stretch(cut, end)
        variance = max(pooled, (squares + next_squares) / (end - start - 2), 1e-18)
        t = abs(next_mean - mean) / math.sqrt(variance * (1 / (cut - start) + 1 / (end - cut)))
        return abs(next_middle - middle) >= least, t

    while len(cuts) > 2:
        degrees = len(values) - len(cuts) + 1
        pooled = sum(stretch(start, end)[2] for start, end in pairwise(cuts)) / degrees
        (is_large, t), weakest = min(
            (strength(cuts[at - 1], cuts[at], cuts[at + 1], pooled), at) for at in range(1, len(cuts) - 1)
        )
        if is_large and t_tail(t, degrees) <= chance:
            break
        del cuts[weakest]
    return cuts
