"""Decide which step each event of a profile belongs to. The rules are in docs/profiles.md."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events, last_numbers
from exporter.families.xspace.links import Links
from exporter.families.xspace.lookup import all_of, by_time, has_any, look_up, mapped, only, rows_where


@dataclass(frozen=True)
class Steps:
    """A number may be used again, so a step is its place in these lists."""

    numbers: list[int]
    occurrences: list[int]
    of_events: pa.Array
    is_marker: pa.Array


class _Register:
    def __init__(self) -> None:
        self.places: dict[tuple[int, int], int] = {}
        self._seen: Counter[tuple[object, int]] = Counter()

    def add(self, series: object, number: int) -> int:
        """Return the step of a series' next marker. The n-th with one number is the same step in every series."""
        self._seen[series, number] += 1
        return self.places.setdefault((number, self._seen[series, number]), len(self.places))


def assign_steps(events: Events, links: Links) -> Steps:
    """Each rule fills in what the surer ones before it left open."""
    register, groups = _Register(), events.number("group_id")
    marked = _number_host_markers(events, register)
    by_clock = by_time(events.times[0], events.spans(marked.is_valid(), marked))
    at_origin = pc.coalesce(marked, only(events.on_host, by_clock)).take(links.origins)
    steps = pc.coalesce(marked, _by_group(events, links, marked), only(pc.invert(links.is_orphan), at_origin))

    is_device_marker = events.is_device_marker
    holders = events.in_spans_of_plane(is_device_marker)
    begins_on_device = events.on_device.take(links.origins)
    if has_any(pc.and_(events.on_device, steps.is_valid())):
        steps = pc.coalesce(steps, _from_contents(events, only(pc.invert(is_device_marker), holders), steps))
        goes_with_holder = begins_on_device
    else:
        named = _number_device_markers(events, is_device_marker, register)
        steps = pc.coalesce(steps, named, _by_group(events, links, named))
        goes_with_holder = events.on_device
    if not register.places:  # only then is an unnamed group a step, since tf.data work has groups too
        unnamed = {group: register.add(None, group) for group in pc.unique(groups).drop_null().to_pylist()}
        steps = _through(links, mapped(groups, unnamed))

    has_no_link = all_of(begins_on_device, pc.invert(links.is_orphan), pc.invert(is_device_marker))
    by_holder = only(goes_with_holder, steps.take(holders))
    steps = pc.coalesce(steps, by_holder, only(has_no_link, by_clock.take(links.origins)))
    is_marker = pc.and_(pc.or_(marked.is_valid(), is_device_marker), steps.is_valid())
    return Steps([number for number, _ in register.places], [nth for _, nth in register.places], steps, is_marker)


def _by_group(events: Events, links: Links, of_markers: pa.Array) -> pa.Array:
    groups = events.number("group_id")
    return _through(links, look_up(groups, groups, of_markers))


def _through(links: Links, steps: pa.Array) -> pa.Array:
    return pc.coalesce(steps, steps.take(links.causes))


def _number_host_markers(events: Events, register: _Register) -> pa.Array:
    """Each is a step of its own, unless it begins inside another of the same number."""
    starts, ends = (times.fill_null(0) for times in events.times)
    latest: dict[int, tuple[int, int]] = {}
    steps = {}
    for start, end, row, number in sorted(
        rows_where(events.is_host_marker, starts, ends, events.rows, events.number("step_num"))
    ):
        reach, step = latest.get(number, (start, 0))
        steps[row] = step if start < reach else register.add("host", number)
        latest[number] = max(reach, end), steps[row]
    return events.column_of(steps)


def _number_device_markers(events: Events, is_marker: pa.Array, register: _Register) -> pa.Array:
    """For a device whose work leads to no host marker: its Steps line and named groups give the steps."""
    groups, step_names = events.number("group_id"), events.number("step_name")
    numbers = pc.coalesce(events.number("step_num"), step_names, last_numbers(only(is_marker, events.names)))
    is_named = all_of(pc.or_(is_marker, pc.and_(groups.is_valid(), step_names.is_valid())), numbers.is_valid())
    if not has_any(is_named):
        return events.column_of({})
    by_group: dict[int, int] = {}
    steps = {}
    found = rows_where(is_named, events.times[0].fill_null(0), events.rows, events.line_keys, numbers, groups)
    for _, row, line, number, group in sorted(found, key=lambda marker: marker[:2]):
        if group is None:
            steps[row] = register.add(line, number)
        else:
            steps[row] = by_group[group] = by_group[group] if group in by_group else register.add("group", number)
    return events.column_of(steps)


def _from_contents(events: Events, holders: pa.Array, steps: pa.Array) -> pa.Array:
    """A device's marker is of the step that dispatched the work inside it, if that is one step."""
    inside = pa.table({"marker": holders, "step": steps}).drop_null()
    found = inside.group_by("marker", use_threads=False).aggregate([("step", "min"), ("step", "max")])
    markers, least, greatest = (found[name].combine_chunks() for name in ("marker", "step_min", "step_max"))
    return events.by_row(markers, only(pc.equal(least, greatest), least))
