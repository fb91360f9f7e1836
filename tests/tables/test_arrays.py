import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.tables.arrays import by_row, nulls, places_in, taken

KINDS = [pa.bool_(), pa.int32(), pa.float64(), pa.string(), pa.dictionary(pa.int32(), pa.string())]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("count", [0, 3, 4096, 8191, 8192])
def test_shared_nulls_equal_arrows_own(count, kind):
    found = nulls(count, kind)
    found.validate(full=True)
    assert found.equals(pa.nulls(count, kind))


def test_columns_of_nulls_share_their_memory():
    found = [taken(pa.nulls(1, kind), pa.repeat(0, 10**4)) for kind in (pa.int32(), pa.int64())]
    assert [array.null_count for array in found] == [10**4] * 2
    assert len({buffer.address for array in found for buffer in array.buffers()}) == 1


IDS = st.lists(st.none() | st.integers(0, 12), max_size=12) | st.lists(st.integers(-2, 2**31 - 1), max_size=4)


@settings(max_examples=300)
@given(IDS, IDS, st.sampled_from([pa.int32(), pa.int64()]), st.sampled_from([pa.int32(), pa.int64()]))
def test_places_are_those_of_the_first_equal_key(wanted, keys, wanted_type, key_type):
    expected = [keys.index(one) if one is not None and one in keys else None for one in wanted]
    found = places_in(pa.array(wanted, wanted_type), pa.array(keys, key_type))
    assert found.equals(pa.array(expected, pa.int32()))


@settings(max_examples=300)
@given(st.lists(st.tuples(st.none() | st.integers(0, 5), st.none() | st.text(max_size=1)), max_size=12))
def test_each_row_gets_its_first_value_that_is_not_null(pairs):
    expected = [next((value for at, value in pairs if at == row and value is not None), None) for row in range(6)]
    rows, values = pa.array([row for row, _ in pairs], pa.int32()), pa.array([v for _, v in pairs], pa.string())
    assert by_row(6, rows, values).to_pylist() == expected
