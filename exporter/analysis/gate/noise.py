"""The thresholds, and the statistics that they are applied to.

A step has changed if its median duration, or a profile's median `period_ns`, moves by `--min-step-change` and by more
than the noise. Both depend on the number of base runs:
- With up to 4 runs, the option defaults to 0.15. The noise is `--sigmas` times the larger of the medians' standard
  error and the standard deviation between the base runs.
- With 5 or more, the option defaults to 0.05. The noise is Student's prediction bound for the logarithm of one more
  run, scaled by `--sigmas`. 0.7% of unchanged runs exceed that bound, or 0.5% with fewer than ten base runs.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import quantiles
from typing import TypedDict, cast

# The standard error of a median is about this times the interquartile range over the root of n.
_MEDIAN_ERROR = 0.93


class Thresholds(TypedDict):
    min_steps: int
    min_change: float
    min_step_share: float
    min_step_change: float
    min_bytes: int
    sigmas: float


DEFAULTS = Thresholds(
    min_steps=5, min_change=0.25, min_step_share=0.05, min_step_change=0.15, min_bytes=2**20, sigmas=3.5
)
MANY_RUNS = 5  # with this many base runs, their spread gives the noise
MIN_CHANGE_OVER_MANY_RUNS = 0.05


def thresholds_for(base_runs: int, given: dict[str, float] | None = None) -> Thresholds:
    finer = {"min_step_change": MIN_CHANGE_OVER_MANY_RUNS} if base_runs >= MANY_RUNS else {}
    return cast(Thresholds, {**DEFAULTS, **finer, **(given or {})})


def spread(values: Sequence[float]) -> float:
    """Return the interquartile range."""
    if len(values) < 2:
        return 0.0
    low, _, high = quantiles(values, method="inclusive")
    return high - low


def median_error(spread: float | None, steps: int) -> float:
    return _MEDIAN_ERROR * (spread or 0) / math.sqrt(max(steps, 1))


def t_tail(t: float, degrees: int) -> float:
    """Return the chance that Student's t exceeds a value, by the finite series for whole degrees of freedom."""
    angle = math.atan(t / math.sqrt(degrees))
    is_odd, cosine = degrees % 2, math.cos(angle)
    total, term = 0.0, cosine if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    within = math.sin(angle) * total
    return (1 - ((angle + within) * 2 / math.pi if is_odd else within)) / 2


@cache
def t_limit(chance: float, degrees: int) -> float:
    """Return the value that Student's t exceeds with this chance."""
    low, high = 0.0, 1e6
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if t_tail(middle, degrees) > chance else (low, middle)
    return high
