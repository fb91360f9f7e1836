"""Decide which step each event of a profile belongs to. The rules are in docs/profiles.md."""

from collections import Counter
from dataclasses import dataclass

from exporter.base.loops import Ints, IntsOut, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.links import Links
from exporter.families.xspace.lookup import by_time, fill, first_with_key
from exporter.families.xspace.vocabulary import last_number
from exporter.tables.columns import having, lacking, take


@dataclass(frozen=True)
class Steps:
    """A number may be used again, so a step is its place in `names`, from 1."""

    names: list[tuple[int, int]]  # its number, and which use of that it is
    of_events: Ints
    markers: Ints  # rows


class _Register:
    def __init__(self) -> None:
        self.places: dict[tuple[int, int], int] = {}
        self._seen: Counter[tuple[object, int]] = Counter()

    def add(self, series: object, number: int) -> int:
        """Return the step of a series' next marker. The n-th with one number is the same step in every series."""
        self._seen[series, number] += 1
        return self.places.setdefault((number, self._seen[series, number]), len(self.places) + 1)


def assign_steps(events: Events, links: Links) -> Steps:
    """Each rule fills in what the surer ones before it left open."""
    kinds, itself, register = events.kinds, events.itself, _Register()
    host_markers, spans = events.rows(kinds.is_host_marker), events.rows(kinds.is_host_marker & kinds.lasts)
    host_origins, device_origins = (
        lacking(events.rows(mask), links.causes) for mask in (kinds.on_host, kinds.on_device)
    )
    by_clock = events.column(events.rows(kinds.any if len(spans) else 0))
    for origins in (host_origins, device_origins):
        by_time(lacking(origins, links.orphans), events.starts, spans, events.starts, events.lengths, by_clock)
    steps, at_origin = events.column(events.all), events.column(events.rows(kinds.any if len(host_markers) else 0))
    _number_host_markers(events, register, at_origin)
    fill(steps, host_markers, at_origin, itself)
    _fill_by_group(events, links, at_origin, steps)
    fill(at_origin, host_origins, at_origin, by_clock)
    fill(steps, events.all if len(host_markers) else host_markers, at_origin, links.origins)

    holders, markers = events.in_spans_of_plane(kinds.is_device_marker), events.rows(kinds.is_device_marker)
    inside = events.rows(kinds.on_device & ~kinds.is_device_marker)
    if is_linked := len(having(events.rows(kinds.on_device), steps)) > 0:
        _fill_from_contents(inside, markers, holders, events.column(markers), steps)
    else:
        rows = events.rows(kinds.is_device_marker | kinds.has("group_id") & kinds.has("step_name"))
        named = _number_device_markers(events, rows, register)
        fill(steps, rows, named, itself)
        _fill_by_group(events, links, named, steps)
    if not register.places:  # only then is an unnamed group a step, since tf.data work has groups too
        _fill_by_group(events, links, _number_groups(events, register), steps)

    # Work that leads to no host marker goes with its device's marker, or else with the clock.
    for rows in (inside, markers):
        if is_linked and len(rows := lacking(rows, steps)):
            begins_on_device = events.marks(device_origins, room=rows)
            fill(begins_on_device, rows, begins_on_device, links.origins)
            rows = having(rows, begins_on_device)
        fill(steps, rows, steps, holders)
    if len(spans) and len(device_origins):
        fill(at_origin, device_origins, at_origin, by_clock)
        fill(steps, events.rows(kinds.any & ~kinds.is_device_marker), at_origin, links.origins)
    return Steps([*register.places], steps, having(events.rows(kinds.is_host_marker | kinds.is_device_marker), steps))


def _fill_by_group(events: Events, links: Links, of_markers: Ints, steps: IntsOut) -> None:
    rows = events.rows(events.kinds.has("group_id"))
    if len(markers := having(rows, of_markers)):
        own = events.column(rows)
        fill(own, rows, of_markers, first_with_key(rows, markers, events.numbers("group_id")))
        fill(steps, rows, own, events.itself)
        fill(steps, events.all, own, links.causes)


def _number_host_markers(events: Events, register: _Register, steps: IntsOut) -> None:
    """Each is a step of its own, unless it begins inside another of the same number."""
    latest: dict[int, tuple[int, int]] = {}
    for start, end, row in sorted(map(events.span, events.rows(events.kinds.is_host_marker))):
        number = events.numbers("step_num")[row]
        reach, step = latest.get(number, (start, 0))
        steps[row] = step if start < reach else register.add("host", number)
        latest[number] = max(reach, end), steps[row]


def _number_device_markers(events: Events, rows: Ints, register: _Register) -> Ints:
    """For a device whose work leads to no host marker: its Steps line and named groups give the steps."""
    steps, by_group = events.column(rows), dict[int, int]()
    for row in sorted(rows, key=lambda row: events.span(row).start):
        kind, group = events.kind(row), events.number("group_id", row)
        numbers = events.number("step_num", row), events.number("step_name", row), last_number(kind.name or "")
        if (number := next((number for number in numbers if number is not None), None)) is None:
            continue
        if group is None:
            steps[row] = register.add(kind.line, number)
        else:
            steps[row] = by_group[group] = by_group.get(group) or register.add("group", number)
    return steps


def _number_groups(events: Events, register: _Register) -> Ints:
    rows, groups = events.rows(events.kinds.has("group_id")), events.numbers("group_id")
    steps, firsts = events.column(rows), first_with_key(rows, rows, groups)
    for row in having(rows, events.marks(take(firsts, rows), room=rows)):
        steps[row] = register.add(None, groups[row])
    return steps


@compiled
def _fill_from_contents(rows: Ints, markers: Ints, holders: Ints, found: IntsOut, steps: IntsOut) -> None:
    """A device's marker is of the step that dispatched the work inside it, if that is one step."""
    for at in range(len(rows)):
        holder, step = holders[rows[at]], steps[rows[at]]
        if holder and step and found[holder] != step:
            found[holder] = -1 if found[holder] else step
    for at in range(len(markers)):
        if not steps[markers[at]] and found[markers[at]] > 0:
            steps[markers[at]] = found[markers[at]]
