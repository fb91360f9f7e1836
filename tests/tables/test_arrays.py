import pyarrow as pa
import pytest

from exporter.tables.arrays import nulls, taken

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
