"""Decide which step each event of a profile belongs to.

A marker on a device's `Steps` line takes the step of the work inside it. If no device work leads to a host marker, the
step numbers come from the names of those markers and from `step_name` stats. Unnamed groups count as steps only if the
profile has no other steps, because tf.data's work has groups too.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from exporter.base.loops import Ints, IntsOut, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.links import Links
from exporter.families.xspace.lookup import by_time, fill, first_with_key, put
from exporter.families.xspace.markers import Marked, marked_steps, may_be_one_kind, without_number
from exporter.families.xspace.vocabulary import last_number
from exporter.tables.columns import having, ints_of, lacking, longs_of, take


@dataclass(frozen=True)
class Steps:
    """A profile's steps. Step numbers may repeat, so a step is identified by its index in `names`, from 1."""

    names: list[tuple[int, int]]  # step number and occurrence
    kinds: list[str | None]
    of_events: Ints
    markers: Ints  # rows


class _Register:
    def __init__(self) -> None:
        self.places: dict[tuple[int, int], int] = {}
        self.kinds: list[str | None] = []
        self._seen: Counter[tuple[object, int]] = Counter()

    def add(self, series: object, number: int, kind: str | None = None) -> int:
        """Return the index of a series' next step. The n-th use of a number is the same step in every series."""
        self._seen[series, number] += 1
        if (name := (number, self._seen[series, number])) not in self.places:
            self.places[name] = len(self.places) + 1
            self.kinds.append(kind)
        return self.places[name]


def assign_steps(events: Events, links: Links) -> Steps:
    """Assign events to steps. The most reliable rules run first, and later rules fill in unassigned events."""
    kinds, itself, register = events.kinds, events.itself, _Register()
    host_markers, marked = events.rows(kinds.is_host_marker), marked_steps(events)
    host_origins, device_origins = (
        lacking(events.rows(mask), links.causes) for mask in (kinds.on_host, kinds.on_device)
    )
    steps, at_origin = events.column(events.all), events.column(events.rows(kinds.any if marked else 0))
    for step in marked:
        put(at_origin, ints_of(step.rows), register.add("host", step.number, step.kind))
    by_clock = _steps_by_clock(
        events, marked, (lacking(rows, links.orphans) for rows in (host_origins, device_origins))
    )
    fill(steps, host_markers, at_origin, itself)
    _fill_by_group(events, links, at_origin, steps)
    fill(at_origin, host_origins, by_clock, itself)
    fill(steps, events.all if len(host_markers) else host_markers, at_origin, links.origins)

    enclosing, markers = events.in_spans_of_plane(kinds.is_device_marker), events.rows(kinds.is_device_marker)
    inside = events.rows(kinds.on_device & ~kinds.is_device_marker)
    if is_linked := len(having(events.rows(kinds.on_device), steps)) > 0:
        _fill_from_contents(inside, markers, enclosing, events.column(markers), steps)
    else:
        rows = events.rows(kinds.is_device_marker | kinds.has("group_id") & kinds.has("step_name"))
        named = _number_device_markers(events, rows, register)
        fill(steps, rows, named, itself)
        _fill_by_group(events, links, named, steps)
    if not register.places:  # only then is an unnamed group a step, since tf.data work has groups too
        _fill_by_group(events, links, _number_groups(events, register), steps)

    # Work that leads to no host marker takes the step of its device's marker, or else the step running at its start.
    for rows in (inside, markers):
        if is_linked and len(rows := lacking(rows, steps)):
            begins_on_device = events.flagged(device_origins, room=rows)
            fill(begins_on_device, rows, begins_on_device, links.origins)
            rows = having(rows, begins_on_device)
        fill(steps, rows, steps, enclosing)
    if marked and len(device_origins):
        fill(at_origin, device_origins, by_clock, itself)
        fill(steps, events.rows(kinds.any & ~kinds.is_device_marker), at_origin, links.origins)
    markers = having(events.rows(kinds.is_host_marker | kinds.is_device_marker), steps)
    return Steps([*register.places], register.kinds, steps, markers)


def _steps_by_clock(events: Events, marked: list[Marked], chosen: Iterable[Ints]) -> Ints:
    """Return a column with the step that was under way when each of these rows began."""
    timed = [place for place, step in enumerate(marked, 1) if step.start < step.end]
    starts = longs_of([0, *(step.start for step in marked)])
    lengths = longs_of([0, *(max(0, step.end - step.start) for step in marked)])
    found = events.column(events.rows(events.kinds.any if timed else 0))
    for rows in chosen:
        by_time(rows, events.starts, ints_of(timed), starts, lengths, found)
    return found


def _fill_by_group(events: Events, links: Links, of_markers: Ints, steps: IntsOut) -> None:
    rows = events.rows(events.kinds.has("group_id"))
    if len(markers := having(rows, of_markers)):
        own = events.column(rows)
        fill(own, rows, of_markers, first_with_key(rows, markers, events.numbers("group_id")))
        fill(steps, rows, own, events.itself)
        fill(steps, events.all, own, links.causes)


def _number_device_markers(events: Events, rows: Ints, register: _Register) -> Ints:
    """Return a column of steps from the Steps line and named groups, for devices not linked to a host marker."""
    steps, by_group, latest = events.column(rows), dict[int, int](), dict[object, tuple[int, int]]()
    for row in sorted(rows, key=lambda row: events.span(row).start):
        kind, group = events.kind(row), events.number("group_id", row)
        numbers = events.number("step_num", row), events.number("step_name", row), last_number(kind.name or "")
        if (number := next((number for number in numbers if number is not None), None)) is None:
            continue
        series, name = (
            kind.line if group is None else "group",
            without_number(kind.name) if kind.line.prefixes[0] else None,
        )
        before, last = latest.get(series, (None, 0))
        if group not in by_group and not (before == number and may_be_one_kind(register.kinds[last - 1], name)):
            latest[series] = number, register.add(series, number, name)
        steps[row] = latest[series][1] if group is None else by_group.setdefault(group, latest[series][1])
    return steps


def _number_groups(events: Events, register: _Register) -> Ints:
    rows, groups = events.rows(events.kinds.has("group_id")), events.numbers("group_id")
    steps, firsts = events.column(rows), first_with_key(rows, rows, groups)
    for row in having(rows, events.flagged(take(firsts, rows), room=rows)):
        steps[row] = register.add(None, groups[row])
    return steps


@compiled
def _fill_from_contents(rows: Ints, markers: Ints, enclosing: Ints, found: IntsOut, steps: IntsOut) -> None:
    """Give each device marker the step of the work inside it, if all that work is of one step."""
    for at in range(len(rows)):
        outer, step = enclosing[rows[at]], steps[rows[at]]
        if outer and step and found[outer] != step:
            found[outer] = -1 if found[outer] else step
    for at in range(len(markers)):
        if not steps[markers[at]] and found[markers[at]] > 0:
            steps[markers[at]] = found[markers[at]]
