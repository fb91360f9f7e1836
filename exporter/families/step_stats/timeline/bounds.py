"""Find the step boundaries of a merged timeline. They are unmarked, and certain only once the whole file is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.families.step_stats.timeline.ops import ON_EVERY_DEVICE, SOURCE, Op


class Bound(NamedTuple):
    ops: int
    may_be_several: bool


@dataclass
class _Stretch:
    """Consecutive ops that belong to one step."""

    first: Op
    start: int
    end: int
    ops: int = 0
    first_flows: int = 0
    follows_fall: bool = False  # the pid decreased just before this stretch
    has_fall: bool = False
    sources: set[int] = field(default_factory=set)  # the pids with a _SOURCE
    earliest: dict[int, int] = field(default_factory=dict)  # by pid: the first start of the other ops

    def take(self, later: "_Stretch") -> None:
        self.start, self.end = min(self.start, later.start), max(self.end, later.end)
        self.ops, self.first_flows = self.ops + later.ops, self.first_flows + later.first_flows
        self.has_fall |= later.follows_fall or later.has_fall
        self.sources |= later.sources
        for pid, start in later.earliest.items():
            self.earliest[pid] = min(start, self.earliest.get(pid, start))

    def overlaps(self, later: "_Stretch") -> bool:
        pid, start, _, name, _, _ = later.first
        is_of_a_function = name == SOURCE and later.earliest.get(pid, start) < start  # its call began earlier
        return is_of_a_function or (later.start < self.end and self.start < later.end)

    def goes_on_with(self, later: "_Stretch") -> bool:
        """Return whether `later` continues this stretch's step.

        Time order alone does not decide, since both merged steps and one step's devices may be listed out of order.
        """
        return self.overlaps(later) or (later.start < self.end and self.sources.isdisjoint(later.sources))


def _settle(stretches: list[_Stretch], belong_together: Callable[[_Stretch, _Stretch], bool]) -> None:
    while len(stretches) > 1 and belong_together(*stretches[-2:]):
        last = stretches.pop()
        stretches[-1].take(last)


class Bounds:
    """Finds step boundaries. A step may begin where the pid decreases, or where a device's op list restarts."""

    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []
        self._pid = 0

    def add(self, op: Op) -> None:
        pid, start, length, name, _, _ = op
        if not self._stretches or pid < self._pid or (pid == self._pid and name in ON_EVERY_DEVICE):
            _settle(self._stretches, _Stretch.overlaps)
            self._stretches.append(_Stretch(op, start, start, follows_fall=pid < self._pid))
        last, self._pid = self._stretches[-1], pid
        last.ops += 1
        if start < last.start:
            last.start = start
        if start + length > last.end:
            last.end = start + length
        if name == SOURCE:
            last.sources.add(pid)
        elif start < last.earliest.get(pid, start + 1) and name not in ON_EVERY_DEVICE:
            last.earliest[pid] = start

    def add_first_flow(self) -> None:
        """Count a dataflow arrow with id 0. Each step numbers its arrows from 0, so two of these mean two steps."""
        if self._stretches:
            self._stretches[-1].first_flows += 1

    def steps(self, lists_a_device_twice: bool) -> list[Bound]:
        """Return the steps. The pid can decrease within one step only if the file lists a device twice."""
        _settle(self._stretches, _Stretch.overlaps)
        steps: list[_Stretch] = []
        for stretch in self._stretches:
            steps.append(stretch)
            _settle(steps, _Stretch.goes_on_with)
        return [Bound(one.ops, one.first_flows > 1 or (one.has_fall and not lists_a_device_twice)) for one in steps]
