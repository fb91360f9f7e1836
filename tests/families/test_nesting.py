import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.families.xspace.nesting import (
    nearest_in_c,
    nearest_in_python,
    nest_in_c,
    nest_in_python,
    rank_in_c,
    rank_in_python,
)

EXTREME = st.sampled_from([-(2**63), -1, 0, 2**62, 2**63 - 1])


def columns(events):
    return [pa.array([0, *column], pa.int64())[1:] for column in zip(*sorted(events, key=lambda e: e[0]), strict=True)]


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 12), st.integers(-1, 12)), min_size=1))
def test_each_instant_goes_to_the_event_begun_last(events):
    events = sorted(events, key=lambda event: event[0])
    own = [0] * len(events)
    for line in (0, 1):
        for instant in range(25):
            running = [(s, -n, row) for row, (at, s, n) in enumerate(events) if at == line and s <= instant < s + n]
            if running:
                own[max(running)[2]] += 1
    assert nest_in_c(*columns(events)).own.to_pylist() == own
    assert nest_in_c(*columns(events)) == nest_in_python(*columns(events))


@given(st.lists(st.tuples(st.integers(0, 1), EXTREME, EXTREME), min_size=1))
def test_the_twins_agree_on_absurd_times(events):
    assert nest_in_c(*columns(events)) == nest_in_python(*columns(events))


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(-1, 12), st.none() | st.booleans()), min_size=1))
def test_the_nearest_is_the_first_wanted_ancestor_unless_it_has_ended(events):
    starts, _, wanted = zip(*events, strict=True)
    ends = [start + length for start, length, _ in events]
    parents = nest_in_c(*columns([(0, start, length) for start, length, _ in events])).parents
    expected = []
    for row in range(len(events)):
        ancestors = [row]
        while (parent := parents[ancestors[-1]].as_py()) != ancestors[-1]:
            ancestors.append(parent)
        found = next((one for one in ancestors[1:] if wanted[one]), None)
        expected.append(None if found is None or ends[found] < starts[row] else found)
    arrays = parents, pa.array([0, *starts])[1:], pa.array([0, *ends])[1:], pa.array([True, *wanted])[1:]
    assert nearest_in_c(*arrays).to_pylist() == nearest_in_python(*arrays).to_pylist() == expected


@pytest.mark.parametrize("parent", [-1, 2])
def test_a_parent_that_is_no_row_is_refused(parent):
    with pytest.raises(ValueError, match="no row"):
        nearest_in_c(pa.array([1, parent], pa.int32()), pa.array([0, 0]), pa.array([1, 1]), pa.array([False, False]))


MOMENTS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9) | EXTREME), min_size=1)


@given(MOMENTS, MOMENTS)
def test_the_twins_count_edges_alike(moments, edges):
    arrays = [pa.array(column, pa.int64()) for some in (moments, sorted(edges)) for column in zip(*some, strict=True)]
    assert rank_in_c(*arrays) == rank_in_python(*arrays)
