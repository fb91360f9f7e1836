"""Cut a timeline's ops into steps. A merged file marks none, and only its last event can confirm a cut."""

import marshal
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.base.spool import Spool
from exporter.families.definition import Item
from exporter.families.step_stats.timeline.devices import ON_EVERY_DEVICE, Devices
from exporter.families.step_stats.timeline.events import Event, trace_events
from exporter.families.step_stats.timeline.ops import Op, read_op, step_stats

_SOURCE = "_SOURCE"
_OPS_TOGETHER = 1000
_UNCUT = "the timeline seems to merge steps that overlap in time, which cannot be told apart and so count as one"


def read_steps(blocks: Iterable[bytes]) -> tuple[int, Iterator[Item]]:
    """Read it all, then return how many steps it has, and those one at a time."""
    found = _Ops()
    for number, event in enumerate(trace_events(blocks), 1):
        try:
            found.add(event)
        except (KeyError, TypeError, ValueError) as error:
            fault = f"it has no {error}" if isinstance(error, KeyError) else error
            raise DamagedInputError(f"event {number:,} is not as TensorFlow's Timeline writes it: {fault}") from None
    bounds = found.step_bounds()
    if any(end - start > limits.TIMELINE_STEP_OPS for start, end in pairwise(bounds)):
        raise DamagedInputError(f"one of its steps has more than the limit of {limits.TIMELINE_STEP_OPS:,} ops")
    return max(1, len(bounds) - 1), _steps(found, bounds)


def _steps(found: "_Ops", bounds: list[int]) -> Iterator[Item]:
    devices, all_ops = Devices(found.processes), iter(found)
    is_in_order = len(set(found.processes.values())) == len(found.processes)  # unless a device is listed twice
    if len(bounds) < 2:
        yield Item(b"")
    for start, end in pairwise(bounds):
        ops = [next(all_ops) for _ in range(start, end)]
        names, doubt = devices.of_step(ops)
        if is_in_order and any(later[0] < earlier[0] for earlier, later in pairwise(ops)):
            doubt = _UNCUT
        yield Item(step_stats(ops, names), is_rendering=True, doubt=doubt)


class _Cut(NamedTuple):
    """Where a step may begin."""

    position: int
    reach: int  # the latest end before it
    source_pid: int | None  # if the op after it is a _SOURCE
    start: int

    def is_refuted_by(self, op: Op) -> bool:
        """A function has a _SOURCE too, but its call began before that."""
        pid, start, _, name, _, _ = op
        return start < self.reach or (pid == self.source_pid and start < self.start and name not in ON_EVERY_DEVICE)


class _Ops:
    def __init__(self) -> None:
        self.processes: dict[int, str] = {}
        self._spool, self._ends, self._recent = Spool(), [0], list[Op]()
        self._count, self._pid, self._reach = 0, -1, -1
        self._cuts: list[_Cut] = []

    def add(self, event: Event) -> None:
        if (phase := event["ph"]) == "X":
            self._add_op(read_op(event))
        elif (
            phase == "M" and event["name"] == "process_name" and str(name := event["args"]["name"]).endswith(" Compute")
        ):
            if self.processes.setdefault(event["pid"], name[:-8]) != name[:-8]:
                raise ValueError(f"pid {event['pid']} is given a second name; export the timelines one by one")
            if len(self.processes) > limits.TIMELINE_DEVICES:
                raise ValueError(f"it is past the limit of {limits.TIMELINE_DEVICES:,} devices")

    def _add_op(self, op: Op) -> None:
        pid, start, length, name, _, _ = op
        while self._cuts and self._cuts[-1].is_refuted_by(op):
            self._cuts.pop()
        if self._reach <= start and (pid < self._pid or (pid == self._pid and name in ON_EVERY_DEVICE)):
            self._cuts.append(_Cut(self._count, self._reach, pid if name == _SOURCE else None, start))
        self._count, self._pid, self._reach = self._count + 1, pid, max(self._reach, start + length)
        self._recent.append(op)
        if len(self._recent) == _OPS_TOGETHER:
            self._spool.append(marshal.dumps(self._recent))
            self._ends.append(self._spool.size)
            self._recent = []

    def step_bounds(self) -> list[int]:
        return [0, *(cut.position for cut in self._cuts), self._count] if self._count else []

    def __iter__(self) -> Iterator[Op]:
        for start, end in pairwise(self._ends):
            yield from marshal.loads(self._spool.read(start, end))
        yield from self._recent
