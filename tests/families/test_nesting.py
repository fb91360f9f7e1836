import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.families.xspace.nesting import nest_in_c, nest_in_python, rank_in_c, rank_in_python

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


MOMENTS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9) | EXTREME), min_size=1)


@given(MOMENTS, MOMENTS)
def test_the_twins_count_edges_alike(moments, edges):
    arrays = [pa.array(column, pa.int64()) for some in (moments, sorted(edges)) for column in zip(*some, strict=True)]
    assert rank_in_c(*arrays) == rank_in_python(*arrays)
