import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.tables.arrays import null_unless, nulls, take_rows

KINDS = [pa.bool_(), pa.int32(), pa.float64(), pa.string(), pa.dictionary(pa.int32(), pa.string())]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("count", [0, 3, 4096, 8191, 8192])
def test_shared_nulls_equal_arrows_own(count, kind):
    found = nulls(count, kind)
    found.validate(full=True)
    assert found.equals(pa.nulls(count, kind))


def test_columns_of_nulls_share_their_memory():
    found = [take_rows(pa.nulls(1, kind), pa.repeat(0, 10**4)) for kind in (pa.int32(), pa.int64())]
    assert [array.null_count for array in found] == [10**4] * 2
    assert len({buffer.address for array in found for buffer in array.buffers()}) == 1


VALUES = {pa.int64(): int, pa.bool_(): bool, pa.dictionary(pa.int32(), pa.string()): str}
ROWS = st.lists(st.tuples(st.none() | st.booleans(), st.none() | st.integers(0, 3)), max_size=20)


@settings(max_examples=300)
@given(ROWS, st.sampled_from(list(VALUES)), st.sampled_from([0, 0, 1, 9]))
def test_only_keeps_the_values_whose_condition_holds(rows, kind, offset):
    conditions, values = [row[0] for row in rows], [None if row[1] is None else VALUES[kind](row[1]) for row in rows]
    found = null_unless(pa.array(conditions, pa.bool_())[offset:], pa.array(values, kind)[offset:])
    found.validate(full=True)
    expected = [value if holds else None for holds, value in zip(conditions, values, strict=True)]
    assert (found.type, found.to_pylist()) == (kind, expected[offset:])
