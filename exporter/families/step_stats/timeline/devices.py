"""Name the devices of each step. A merged file keeps only its first step's names, though their order varies."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from exporter.base.units import listed
from exporter.families.device_names import UNKNOWN_DEVICE, parse_device
from exporter.families.step_stats.timeline.ops import ON_EVERY_DEVICE, Op

_LEAST_SHARE_KNOWN = 0.5
_MOST_PIDS = 64  # an op name seen on more devices than this is ignored for matching

Match = tuple[float, int]  # the similarity of the op names, and a pid of the first step


class Devices:
    def __init__(self, names: Mapping[int, str]) -> None:
        self._names = names
        self._first: dict[int, set[str]] | None = None
        self._pids_of: dict[str, list[int]] = defaultdict(list)

    def of_step(self, ops: list[Op]) -> tuple[dict[int, str], str]:
        """Return the device of each pid, and a warning if that mapping is uncertain (otherwise "")."""
        ran: dict[int, set[str]] = defaultdict(set)
        for pid, _, _, name, _, _ in ops:
            ran[pid].add(name)
        ran = {pid: names - ON_EVERY_DEVICE for pid, names in ran.items()}
        if self._first is None:
            self._remember(ran)
            places, unsure = {pid: pid for pid in ran}, ran.keys() - self._names.keys()
        else:
            places, unsure = self._match(ran, self._first)
        devices = {pid: self._names.get(places[pid], UNKNOWN_DEVICE) for pid in ran}
        if not unsure:
            return devices, ""
        return devices, (
            "the timeline names only its first step's devices, and a step's ops do not show which they ran on: "
            f"this concerns the ops stored with the device {listed(sorted({devices[pid] for pid in unsure}), 3)}"
        )

    def _remember(self, ran: dict[int, set[str]]) -> None:
        self._first = {pid: names for pid, names in ran.items() if pid in self._names}
        for pid, names in self._first.items():
            for name in names:
                self._pids_of[name].append(pid)

    def _match(self, ran: dict[int, set[str]], first: dict[int, set[str]]) -> tuple[dict[int, int], set[int]]:
        """Map this step's pids to the first step's, most similar first, and also return the uncertain pids.

        An unmatched pid maps to itself, if that pid is still free.
        """
        matches = {pid: self._matches(names, first) for pid, names in ran.items()}
        pairs = sorted((-score, old != pid, pid, old) for pid, some in matches.items() for score, old in some)
        places, taken, unsure = dict[int, int](), set[int](), set[int]()
        for negated, _, pid, old in pairs:
            if pid not in places and old not in taken:
                places[pid] = old
                taken.add(old)
                rivals = (other for score, other in matches[pid] if score >= -negated)
                if len({parse_device(self._names[other]) for other in rivals}) > 1:
                    unsure.add(pid)
        for pid in sorted(ran.keys() - places.keys()):
            idle = [old for old, names in first.items() if not names and old not in taken] if not ran[pid] else []
            places[pid] = idle[0] if len(idle) == 1 else -1 if pid in taken else pid
            taken.add(places[pid])
            if places[pid] not in self._names or not (len(self._names) == 1 or places[pid] in idle):
                unsure.add(pid)
        return places, unsure

    def _matches(self, names: set[str], first: dict[int, set[str]]) -> list[Match]:
        of_names = (self._pids_of.get(name, ()) for name in names)
        shared = Counter(pid for pids in of_names if len(pids) <= _MOST_PIDS for pid in pids)
        return [
            (count / (len(names) + len(first[pid]) - count), pid)
            for pid, count in shared.items()
            if count >= _LEAST_SHARE_KNOWN * len(names)
        ]
