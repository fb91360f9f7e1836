"""The page encoder's files against Arrow's, as three independent readers see them."""

import random

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from exporter import parquet
from exporter.flatten.arrays import list_of
from exporter.parquet import library, native

RANGES = {
    pa.int32(): (-(2**31), 2**31),
    pa.uint32(): (0, 2**32),
    pa.int64(): (-(2**63), 2**63),
    pa.uint64(): (0, 2**64),
}
TYPES = [*RANGES, pa.bool_(), pa.float64(), pa.string(), pa.binary()]


def values(dice, kind, count):
    """Runs and noise of every bit width, with the extremes of the type."""
    low, high = RANGES.get(kind, (0, 2**20))
    found = []
    while len(found) < count:
        base, bits, size = dice.randrange(low, high), dice.randrange(65), dice.choice([1, 7, 8, 15, 16, 17, 33, 200])
        noise = [low + (base + dice.getrandbits(bits)) % (high - low) for _ in range(size)]
        found += dice.choice([noise, noise, [base] * size, dice.choices([low, high - 1, 0], k=size)])
    convert = {
        pa.bool_(): lambda n: n % 2 == 0,
        pa.float64(): lambda n: n / 7,
        pa.string(): lambda n: "é" * (n % 3) + str(n or ""),
        pa.binary(): lambda n: b"\xff\0" * (n % 300),
    }.get(kind, int)
    return [convert(number) for number in found[:count]]


def random_table(dice):
    count = dice.choice([2, 3, 9, 34, 129, 130, 258, 700])
    columns = {}
    for kind in TYPES:
        for is_list in (False, True)[: 1 + (kind in (pa.int64(), pa.uint64(), pa.string()))]:
            items = values(dice, kind, count)
            if is_list:
                items = [items[row : row + dice.choice([0, 0, 1, 2, 20])] for row in range(count)]
            null_rate = dice.choice([None, 0, 0.02, 0.5, 1])
            items = [None if dice.random() < (null_rate or 0) else item for item in items]
            array = pa.array(items, list_of(kind) if is_list else kind)
            if kind == pa.string() and not is_list and dice.random() < 0.7:
                array = array.dictionary_encode()
            columns[pa.field(f"c{len(columns)}", array.type, nullable=null_rate is not None)] = array
    table, cut = pa.table(list(columns.values()), schema=pa.schema(list(columns))), dice.randrange(count)
    return dice.choice([table, table.slice(cut), pa.concat_tables([table.slice(cut), table.slice(0, cut)])])


@pytest.mark.parametrize("seed", range(150))
def test_random_tables_read_back_exactly(seed, tmp_path, monkeypatch):
    dice = random.Random(seed)
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", dice.choice([100, 65_536]))
    table, file = random_table(dice), tmp_path / "file.parquet"
    file.write_bytes(native.encode(table))
    assert pq.ParquetFile(file).read().equals(pq.ParquetFile(pa.BufferReader(library.encode(table))).read())
    wanted = [tuple(row.values()) for row in table.to_pylist()]
    assert duckdb.sql(f"FROM '{file}'").fetchall() == wanted
    assert polars.read_parquet(file).rows() == wanted


def test_statistics_bound_each_row_group(monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 2)
    table = pa.table({"step": [7, -5, None, 9, None, None], "device": ["b", "b", "a", "c", "é", "é"]})
    metadata = pq.read_metadata(pa.BufferReader(native.encode(table)))
    found = [[metadata.row_group(group).column(column).statistics for group in range(3)] for column in range(2)]
    assert [(s.min, s.max, s.null_count) for s in found[0]] == [(-5, 7, 0), (9, 9, 1), (None, None, 2)]
    assert [(s.min, s.max) for s in found[1]] == [("b", "b"), (None, None), ("é", "é")]


def test_other_types_go_to_arrows_writer():
    table = pa.table({"later": pa.array([1.5], pa.float32())})
    assert pq.ParquetFile(pa.BufferReader(parquet.encode(table))).read().equals(table)
