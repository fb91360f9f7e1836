"""Give a line's events other metadata ids and offsets, by renumber.c or its Python fallback."""

from array import array
from collections.abc import Iterator
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from exporter.base.errors import DamagedInputError
from exporter.protobuf.pool import literal_class

RUN_BYTES = 2**20
RUN_EVENTS = RUN_BYTES // 40

_IS_COMPILED = find_spec(f"{__package__}._renumber") is not None


class Ids(dict[int, int]):
    """Maps old metadata ids to new ones. An id that is not in the map becomes 0."""

    @cached_property
    def packed(self) -> bytes:
        return array("q", [number for pair in sorted(self.items()) for number in pair]).tobytes()


def renumber_line(
    line: memoryview, events: Ids | None, stats: Ids | None, shift_ps: int
) -> Iterator[tuple[int, bytes]]:
    """Yield a line's renumbered events in batches, as (count, bytes). A map that is None leaves ids unchanged."""
    return (renumber_in_c if _IS_COMPILED else renumber_in_python)(line, events, stats, shift_ps)


def renumber_in_c(line: memoryview, events: Ids | None, stats: Ids | None, shift: int) -> Iterator[tuple[int, bytes]]:
    from exporter.families.xspace.joining import _renumber

    maps = [None if ids is None else ids.packed for ids in (events, stats)]
    while line:
        try:
            used, count, data = _renumber.renumber(line, maps[0], maps[1], shift, RUN_BYTES, RUN_EVENTS)
        except ValueError as error:
            raise DamagedInputError(str(error)) from None
        line = line[used:]
        if count:
            yield count, data


def renumber_in_python(
    line: memoryview, events: Ids | None, stats: Ids | None, shift: int
) -> Iterator[tuple[int, bytes]]:
    line_class = literal_class("profiler.XLine", True)
    found = line_class.FromString(line).events
    for event in found:
        if events is not None:
            event.metadata_id = events.get(event.metadata_id, 0)
        if shift and not event.HasField("num_occurrences"):
            event.offset_ps = _signed(event.offset_ps + shift)
        for stat in event.stats:
            renumber_stat(stat, stats)
    for start in range(0, len(found), RUN_EVENTS):
        some = found[start : start + RUN_EVENTS]
        yield len(some), line_class(events=some).SerializeToString()


def renumber_stat(stat: Any, ids: Ids | None) -> None:
    if ids is not None:
        stat.metadata_id = ids.get(stat.metadata_id, 0)
        if stat.HasField("ref_value"):
            stat.ref_value = ids.get(_signed(stat.ref_value), 0)


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
