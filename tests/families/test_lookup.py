import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.families.xspace.lookup import only

KINDS = {pa.int64(): int, pa.bool_(): bool, pa.dictionary(pa.int32(), pa.string()): str}
ROWS = st.lists(st.tuples(st.none() | st.booleans(), st.none() | st.integers(0, 3)), max_size=20)


@settings(max_examples=300)
@given(ROWS, st.sampled_from(list(KINDS)), st.sampled_from([0, 0, 1, 9]))
def test_only_keeps_the_values_whose_condition_holds(rows, kind, offset):
    conditions, values = [row[0] for row in rows], [None if row[1] is None else KINDS[kind](row[1]) for row in rows]
    found = only(pa.array(conditions, pa.bool_())[offset:], pa.array(values, kind)[offset:])
    found.validate(full=True)
    expected = [value if holds else None for holds, value in zip(conditions, values, strict=True)]
    assert (found.type, found.to_pylist()) == (kind, expected[offset:])
