from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.base import scratch
from exporter.families.xspace import nesting
from exporter.tables.columns import counting, ints_of, longs_of, sort

EVENTS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12), st.booleans()), min_size=1)


class Line:
    """Row 0 stands for no event."""

    def __init__(self, events):
        self.starts, self.lengths, self.wanted = zip((0, 0, False), *events, strict=True)
        self.times = longs_of(self.starts), longs_of(self.lengths)
        size, self.rows = len(self.starts), range(1, len(self.starts))
        self.order = sort(counting(1, size), *self.times, minor_falls=True)
        kinds, stack, self.parents, depths = (scratch.ints(size) for _ in range(4))
        self.nested = scratch.longs(size)
        nesting.nest_line(self.order, kinds, b"\1", *self.times, stack, self.parents, depths, self.nested)


@settings(max_examples=200)
@given(EVENTS)
def test_each_instant_goes_to_the_event_begun_last(events):
    line, own = Line(events), [0] * (len(events) + 1)
    for instant in range(25):
        running = [(s, -n, row) for row, (s, n, _) in enumerate(events, 1) if s <= instant < s + n]
        if running:
            own[max(running)[2]] += 1
    assert [length - nested for length, nested in zip(line.lengths, line.nested, strict=True)] == own
    if nesting.is_flat(1, len(own), *line.times):
        assert not any(line.parents) and not any(line.nested)


@settings(max_examples=200)
@given(EVENTS)
def test_the_nearest_is_the_first_wanted_ancestor_unless_it_has_ended(events):
    line, expected = Line(events), [0]
    for row in line.rows:
        holder = line.parents[row]
        while holder and not line.wanted[holder]:
            holder = line.parents[holder]
        expected.append(0 if line.starts[holder] + line.lengths[holder] < line.starts[row] else holder)
    found = scratch.ints(len(expected))
    nesting.find_ancestors(line.order, line.parents, ints_of(line.wanted), found)
    nesting.drop_ended(line.order, *line.times, found)
    assert found.tolist() == expected
