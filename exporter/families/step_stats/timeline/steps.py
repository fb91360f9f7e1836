"""Read a whole timeline, and then give its steps one at a time.

The counters and tensors of `show_memory=True` are not read, since they count a shared buffer several times and leave
out scratch memory.
"""

import marshal
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.base.spool import Spool
from exporter.families.inputs import Item
from exporter.families.step_stats.timeline.bounds import Bound, Bounds
from exporter.families.step_stats.timeline.devices import Devices
from exporter.families.step_stats.timeline.events import Event, trace_events
from exporter.families.step_stats.timeline.ops import Op, read_op, step_stats

_OPS_TOGETHER = 1000
_UNCUT = (
    "the timeline merges steps that overlap in time, which cannot be told apart: they count as one step, "
    "and again if the run has other copies of them"
)


def read_steps(blocks: Iterable[bytes]) -> tuple[int, Iterator[Item]]:
    """Return the number of steps in a timeline, and an iterator over them."""
    found = _Ops()
    for number, event in enumerate(trace_events(blocks), 1):
        try:
            found.add(event)
        except (KeyError, TypeError, ValueError) as error:
            fault = f"it has no {error}" if isinstance(error, KeyError) else error
            raise DamagedInputError(f"event {number:,} is not as TensorFlow's Timeline writes it: {fault}") from None
    bounds = found.bounds.steps(lists_a_device_twice=len(set(found.devices.values())) < len(found.devices))
    if any(bound.ops > limits.TIMELINE_STEP_OPS for bound in bounds):
        raise DamagedInputError(f"one of its steps has more than the limit of {limits.TIMELINE_STEP_OPS:,} ops")
    return (len(bounds), _steps(found, bounds)) if bounds else (1, iter([Item(b"")]))


def _steps(found: "_Ops", bounds: list[Bound]) -> Iterator[Item]:
    devices, all_ops = Devices(found.devices), iter(found)
    for bound in bounds:
        ops = list(islice(all_ops, bound.ops))
        names, doubt = devices.of_step(ops)
        yield Item(step_stats(ops, names), is_converted=True, doubt=_UNCUT if bound.may_be_several else doubt)


class _Ops:
    def __init__(self) -> None:
        self.devices, self.bounds = dict[int, str](), Bounds()
        self._spool, self._ends, self._recent = Spool(), [0], list[Op]()

    def add(self, event: Event) -> None:
        if (phase := event["ph"]) == "X":
            self._add_op(read_op(event))
        elif phase == "s" and event.get("id") == 0:
            self.bounds.add_first_flow()
        elif phase == "M" and event["name"] == "process_name":
            self._add_process(event["pid"], str(event["args"]["name"]))

    def _add_process(self, pid: int, name: str) -> None:
        if (device := name.removesuffix(" Compute")) != name and self.devices.setdefault(pid, device) != device:
            raise ValueError(f"pid {pid} is given a second name; export the timelines one by one")
        if len(self.devices) > limits.TIMELINE_DEVICES:
            raise ValueError(f"it is past the limit of {limits.TIMELINE_DEVICES:,} devices")

    def _add_op(self, op: Op) -> None:
        self.bounds.add(op)
        self._recent.append(op)
        if len(self._recent) == _OPS_TOGETHER:
            self._spool.append(marshal.dumps(self._recent))
            self._ends.append(self._spool.size)
            self._recent = []

    def __iter__(self) -> Iterator[Op]:
        for start, end in pairwise(self._ends):
            yield from marshal.loads(self._spool.read(start, end))
        yield from self._recent
