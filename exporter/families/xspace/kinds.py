"""The kinds of event in one profile, and sets of them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from exporter.families.xspace.gather import HAS_START, IS_PLACED, LASTS, TIME_BITS, Gathered
from exporter.families.xspace.outline import Line, Outline
from exporter.families.xspace.vocabulary import Name, Stat, match_names
from exporter.tables.columns import Numbering, numbered
from exporter.timings.roles import Of, role_of

Mask = int  # a set of kinds, with a byte for each. Combine them with &, | and & ~


class EventKind(NamedTuple):
    line: Line
    metadata_id: int
    name: str | None
    stats: Mapping[Stat, Any]  # an OwnNumber is 0 here
    time_bits: int


def _is_copy(kind: EventKind) -> bool:
    return "memcpy_details" in kind.stats or "Memset_details" in kind.stats or role_of(Of.KERNEL, kind.name) == "copy"


def _may_be_work(line: Line, has_other_devices: bool) -> bool:
    """Return whether a line may hold device work. If other devices exist, an unnumbered plane belongs to a tool."""
    is_device = re.fullmatch(r"/device:\w+:\d+", line.plane) if has_other_devices else "Megascale" not in line.plane
    return bool(is_device) and role_of(Of.LINE, line.name) != "none"


class Kinds:
    """A profile's event kinds, and masks that select them. Kind 0 stands for no event, and is in no mask."""

    def __init__(self, gathered: Gathered, outline: Outline) -> None:
        numbering = Numbering()
        self.of_events = gathered.of_headers
        numbered(numbering, self.of_events[1:], gathered.of_lists[1:], self.of_events[1:])
        headers, lists = [(-1, 0), *gathered.headers], gathered.stat_lists()
        self.all = [EventKind(Line(), 0, None, {}, 0)]
        for header, stats in numbering:
            (place, metadata_id), bits = headers[header], (1 << TIME_BITS) - 1
            line = outline.lines.get(divmod(place >> TIME_BITS, 2**31), Line())
            bits &= place if line.start_ns is not None else place & HAS_START
            self.all.append(
                EventKind(line, metadata_id, outline.names.get((line.plane_index, metadata_id)), lists[stats], bits)
            )

        matches = match_names({kind.name for kind in self.all if kind.name is not None})
        members = defaultdict[object, bytearray](lambda: bytearray(len(self.all)))
        for number, kind in enumerate(self.all[1:], 1):
            for key in (kind.line.prefixes, kind.time_bits, *kind.stats, *matches.get(kind.name, ())):  # type: ignore[arg-type]
                members[key][number] = 1
        self._masks = {key: int.from_bytes(some, "little") for key, some in members.items()}
        self.any = self._with(lambda key: isinstance(key, tuple))
        self.has_start, self.has_place, self.lasts = map(self._with_bit, (HAS_START, IS_PLACED, LASTS))

        self.on_device = self.on_line("^/device:")
        self.on_host = self.any & ~self.on_device
        self.is_kernel = self._on_streams()  # or a copy
        # On a plane with kernels, op and module lines are derived from the kernels, so they are not counted.
        self._computes = self.where(self.is_kernel, lambda kind: not _is_copy(kind))
        with_kernels = {kind.line.plane_index for kind in self.among(self._computes)}
        on_cores = self.on_device & ~self.on_line("^/device:GPU") & ~self._on_planes(with_kernels)
        is_barrier = self.on_line("", "^XLA TraceMe$") & self.named(Name.BARRIER)
        self.is_core_op = on_cores & (self.on_line("", "^(XLA|Sparse Core) Ops$") | is_barrier)
        self.is_module = on_cores & self.on_line("", "^(XLA|Sparse Core) Modules$")
        self.is_host_marker = self.on_host & self.has("step_num")
        self.is_device_marker = self.on_line("^/device:", "^(Sparse Core )?Steps$") | self.on_device & self.has(
            "step_num"
        )
        self.has_device_clock = self.has("device_offset_ps") & self.has("device_duration_ps")
        self.is_launch = self.on_host & self.has("correlation_id")
        self.names_xla_op = self.where(self.has("hlo_op"), lambda kind: kind.stats["hlo_op"])
        self.is_cpu_xla_op = self.on_host & self.names_xla_op & ~self.is_launch
        self.is_unread = self._unread()
        of_host = self.is_cpu_xla_op | self.on_host & self.named(Name.TENSORFLOW_OP)
        self.is_op = self.is_kernel | self.is_core_op | self.is_unread | of_host

    def _on_streams(self) -> Mask:
        """Return the kinds on GPU streams. A plugin's streams have any name, so their kernel stats identify them."""
        streams = self.on_line("^/device:", "^Stream #")
        others = self.on_line("^/device:", "^$") & ~streams
        is_described = self.has("kernel_details") | self.has("memcpy_details") | self.has("Memset_details")
        lines = {kind.line for kind in self.among(others & is_described)}
        return streams | self.where(others if lines else 0, lambda kind: kind.line in lines)

    def _on_planes(self, planes: set[int]) -> Mask:
        return self.where(self.on_device if planes else 0, lambda kind: kind.line.plane_index in planes)

    def _unread(self) -> Mask:
        """Return the timed kinds on devices where no kernel or op is recognised, apart from copies."""
        planes = {kind.line.plane_index for kind in self.among(self._computes | self.is_core_op)}
        timed = self.on_device & self.lasts & ~self.is_device_marker & ~self.named(Name.LOST)
        timed = self.where(timed & ~self.is_kernel & ~self.is_core_op, lambda kind: kind.line.plane_index not in planes)
        return self.where(timed, lambda kind: _may_be_work(kind.line, bool(planes))) | (
            0 if planes else timed & self.is_module
        )

    def _with(self, is_wanted: Callable[[Any], object]) -> Mask:
        found = 0
        for key, mask in self._masks.items():
            found |= mask if is_wanted(key) else 0
        return found

    def _with_bit(self, bit: int) -> Mask:
        return self._with(lambda key: isinstance(key, int) and key & bit)

    def named(self, name: Name) -> Mask:
        return self._masks.get(name, 0)

    def has(self, stat: Stat) -> Mask:
        return self._masks.get(stat, 0)

    def on_line(self, plane: str, line: str = "") -> Mask:
        """Return the kinds whose `Line.prefixes` matches the regular expressions `plane` and `line`."""
        return self._with(lambda key: isinstance(key, tuple) and re.search(plane, key[0]) and re.search(line, key[1]))

    def flags(self, mask: Mask) -> bytes:
        return mask.to_bytes(len(self.all), "little")

    def numbers(self, mask: Mask) -> list[int]:
        return [found.start() for found in re.finditer(b"\1", self.flags(mask))] if mask else []

    def among(self, mask: Mask) -> list[EventKind]:
        return [self.all[number] for number in self.numbers(mask)]

    def mask_of(self, numbers: Iterable[int]) -> Mask:
        members = bytearray(len(self.all))
        for number in numbers:
            members[number] = 1
        return int.from_bytes(members, "little")

    def where(self, mask: Mask, is_wanted: Callable[[EventKind], object]) -> Mask:
        return self.mask_of(number for number in self.numbers(mask) if is_wanted(self.all[number]))
