"""The page encoder's files against Arrow's, as three independent readers see them."""

import random
import struct

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from exporter.tables import parquet
from exporter.tables.arrays import list_of
from exporter.tables.parquet import arrow_writer, encoder, row_groups
from exporter.tables.picked import Picked, as_batch

RANGES = {
    pa.int32(): (-(2**31), 2**31),
    pa.uint32(): (0, 2**32),
    pa.int64(): (-(2**63), 2**63),
    pa.uint64(): (0, 2**64),
}
TYPES = [*RANGES, pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.binary()]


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
        pa.float32(): lambda n: (n - 2**19) / 8,
        pa.float64(): lambda n: n / 7,
        pa.string(): lambda n: "é" * (n % 3) + str(n or ""),
        pa.binary(): lambda n: b"\xff\0" * (n % 300),
    }.get(kind, int)
    return [convert(number) for number in found[:count]]


def random_table(dice):
    count = dice.choice([2, 3, 9, 34, 129, 130, 258, 700])
    columns = {}
    for kind in TYPES:
        for is_list in (False, True):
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


def with_dictionaries(table):
    """Only such a batch is written without a copy."""
    batch = as_batch(table)
    for index, field in enumerate(batch.schema):
        if getattr(field.type, "value_type", field.type) in (pa.string(), pa.binary()):
            array = encoder._with_dictionary(batch.column(index))
            if pa.types.is_list(array.type):
                array = array.view(list_of(array.type.value_type))
            batch = batch.set_column(index, field.with_type(array.type), array)
    return batch


@pytest.mark.parametrize("seed", range(160))
@pytest.mark.slow
def test_random_tables_read_back_exactly(seed, tmp_path, monkeypatch):
    import polars

    dice = random.Random(seed)
    monkeypatch.setattr(row_groups, "ROW_GROUP_ROWS", dice.choice([100, 65_536]))
    table, file = random_table(dice), tmp_path / "file.parquet"
    part = table
    if seed % 2:
        rows = pa.array([dice.randrange(len(table)) for _ in range(dice.choice([2, 20, 400]))], pa.uint64())[1:]
        part, table = Picked(dice.choice([as_batch, with_dictionaries])(table), rows), table.take(rows)
    file.write_bytes(encoder.encode(part))
    assert pq.ParquetFile(file).read().equals(pq.ParquetFile(pa.BufferReader(arrow_writer.encode(table))).read())
    wanted = [tuple(row.values()) for row in table.to_pylist()]
    assert duckdb.sql(f"FROM '{file}'").fetchall() == wanted
    assert polars.read_parquet(file).rows() == wanted


def test_statistics_bound_each_row_group(monkeypatch):
    monkeypatch.setattr(row_groups, "ROW_GROUP_ROWS", 2)
    table = pa.table({"step": [7, -5, None, 9, None, None], "device": ["b", "b", "a", "c", "é", "é"]})
    metadata = pq.read_metadata(pa.BufferReader(encoder.encode(table)))
    found = [[metadata.row_group(group).column(column).statistics for group in range(3)] for column in range(2)]
    assert [(s.min, s.max, s.null_count) for s in found[0]] == [(-5, 7, 0), (9, 9, 1), (None, None, 2)]
    assert [(s.min, s.max) for s in found[1]] == [("b", "b"), (None, None), ("é", "é")]


@pytest.mark.parametrize(
    "array",
    [
        pa.array([100, 200, 100], pa.int32()).dictionary_encode(),
        pa.array([1.5, 2.5, 1.5]).dictionary_encode(),
        *(pa.array(["a", "b", "a"], pa.dictionary(index, pa.string())) for index in ("int16", "uint8", "int64")),
        pa.array([1, -2, 3], pa.int16()),
        pa.array(["a", "b", None], pa.large_string()),
        pa.array([[1], [None], []]),
        pa.array([[[1]], [], [[2, 3]]], list_of(list_of(pa.int64()))),
    ],
    ids=lambda array: str(array.type),
)
def test_other_types_are_refused_and_go_to_arrows_writer(array):
    table = pa.table({"column": array})
    assert encoder.encode(table) is None
    assert pq.ParquetFile(pa.BufferReader(parquet.encode(table))).read().to_pylist() == table.to_pylist()


@pytest.mark.parametrize("dictionary", [pa.array(["x", "a", "b", "y"]).slice(1, 2), pa.array(["a", None])])
def test_unusual_dictionaries(dictionary):
    table = pa.table({"column": pa.DictionaryArray.from_arrays(pa.array([1, 0, None, 1], pa.int8()), dictionary)})
    assert pq.ParquetFile(pa.BufferReader(encoder.encode(table))).read().to_pylist() == table.to_pylist()


def unchecked_text(*indices):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), pa.array(["a", "bc"]), safe=False)


def unchecked_lists(*offsets):
    buffers = [None, pa.py_buffer(struct.pack(f"{len(offsets)}i", *offsets))]
    return pa.Array.from_buffers(list_of(pa.int64()), len(offsets) - 1, buffers, children=[pa.array([1, None, 3])])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: unchecked_text(0, 2), "outside its dictionary"),
        (lambda: unchecked_text(0, -1), "outside its dictionary"),
        (lambda: unchecked_lists(0, 1, 0), "do not rise"),
        (lambda: unchecked_lists(0, 1, 2), "a list holds a NULL"),
        (lambda: pa.array([1, None]), "not nullable"),
        (lambda: pa.array([1, 2, None]).slice(1), "not nullable"),
    ],
)
def test_arrays_that_break_their_type_are_refused(make, cause):
    array = make()
    with pytest.raises(ValueError, match=cause):
        encoder.encode(pa.table([array], schema=pa.schema([pa.field("column", array.type, nullable=False)])))


def test_picked_rows_are_checked_and_counted_by_themselves():
    batch = pa.record_batch({"step": [None, 4, None, 9, 1]})
    written = encoder.encode(Picked(batch, pa.array([3, 0, 1], pa.uint64())))
    found = pq.read_metadata(pa.BufferReader(written)).row_group(0).column(0).statistics
    assert (found.min, found.max, found.null_count) == (4, 9, 1)
    with pytest.raises(ValueError, match="does not have these rows"):
        encoder.encode(Picked(batch, pa.array([0, 5], pa.uint64())))


def test_logical_types_are_those_that_arrow_writes(tmp_path):
    table, found = random_table(random.Random(0)), []
    for writer in (encoder, arrow_writer):
        file = tmp_path / f"{writer.__name__}.parquet"
        file.write_bytes(writer.encode(table))
        columns = "name, type, repetition_type, converted_type, logical_type"
        found.append(duckdb.sql(f"SELECT {columns} FROM parquet_schema('{file}') OFFSET 1").fetchall())
    assert found[0] == found[1]
    assert all((converted is None) == (logical is None) for *_, converted, logical in found[0])
