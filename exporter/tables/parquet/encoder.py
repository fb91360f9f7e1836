"""Write a Parquet file around the row groups that pages.c encodes. Field ids are those of parquet.thrift."""

import threading
from functools import cache, lru_cache
from typing import NamedTuple

import pyarrow as pa

from exporter.base.zstd import zstd
from exporter.tables.arrays import values_of
from exporter.tables.parquet import _pages
from exporter.tables.parquet.row_groups import PRUNING_COLUMNS, ZSTD_LEVEL, row_groups
from exporter.tables.parquet.thrift import FALSE, Value, binary, i8, i32, i64, sequence, some_fields, struct, structs
from exporter.tables.picked import Part, Picked, as_batch

_MAGIC = b"PAR1"
_PLAIN, _RLE, _DELTA, _DICTIONARY = 0, 3, 5, 8  # encodings
_REQUIRED, _OPTIONAL, _REPEATED = 0, 1, 2
_NO_STATISTICS, _NULL_COUNT, _EXTREMES = 0, 1, 2
_WORTH_REMEMBERING_BYTES = 4096


class _Codec(threading.local):
    """Every reader's zstd checks a frame's checksum, while DuckDB ignores Parquet's own."""

    def __init__(self) -> None:
        settings = zstd.CompressionParameter
        self._compressor = zstd.ZstdCompressor(
            options={settings.compression_level: ZSTD_LEVEL, settings.checksum_flag: 1}
        )

    def compress(self, page: bytes) -> bytes:
        return self._compressor.compress(page, zstd.ZstdCompressor.FLUSH_FRAME)


_CODEC = _Codec()
# Most columns of a small file are constant, or name the same ops, and so give the same bytes in file after file.
_compress_small = lru_cache(maxsize=1024)(_CODEC.compress)


def _compress(page: bytes) -> bytes:
    return _compress_small(page) if len(page) < _WORTH_REMEMBERING_BYTES else _CODEC.compress(page)


class _Annotation(NamedTuple):
    """parquet-format asks for both: the logical type, and the converted type that older readers know."""

    converted: Value | None = None
    logical: Value | None = None


_STRING = _Annotation(i32(0), struct({1: struct({})}))
_LIST = _Annotation(i32(3), struct({3: struct({})}))
_UINT32 = _Annotation(i32(13), struct({10: struct({1: i8(32), 2: FALSE})}))
_UINT64 = _Annotation(i32(14), struct({10: struct({1: i8(64), 2: FALSE})}))


class _Type(NamedTuple):
    physical: int
    encoding: int
    annotation: _Annotation = _Annotation()


_TEXT = {pa.string(): _Type(6, _DICTIONARY, _STRING), pa.binary(): _Type(6, _DICTIONARY)}
# All that pages.c can write, alone or as the items of a list. Any other type goes to Arrow's writer.
_TYPES = {
    pa.bool_(): _Type(0, _PLAIN),
    pa.int32(): _Type(1, _DELTA),
    pa.uint32(): _Type(1, _DELTA, _UINT32),
    pa.int64(): _Type(2, _DELTA),
    pa.uint64(): _Type(2, _DELTA, _UINT64),
    pa.float32(): _Type(4, _PLAIN),
    pa.float64(): _Type(5, _PLAIN),
    pa.dictionary(pa.int32(), pa.int64()): _Type(2, _DICTIONARY),
    **_TEXT,
    **{pa.dictionary(index, text): kind for index in (pa.int8(), pa.int32()) for text, kind in _TEXT.items()},
}


class _Column(NamedTuple):
    schema: list[Value]
    layout: "_pages.Layout"


class _Plan(NamedTuple):
    layouts: "tuple[_pages.Layout, ...]"
    text: list[int]  # the columns that hold some
    schema: Value
    orders: Value


@cache
def _column(field: pa.Field) -> _Column | None:
    is_list = pa.types.is_list(field.type)
    item = field.type.value_field if is_list else field
    kind = _TYPES.get(item.type)
    if kind is None or (is_list and item.nullable):
        return None
    path = [binary(name.encode()) for name in (field.name, "list", "element")[: 3 if is_list else 1]]
    repetition = i32(_OPTIONAL if field.nullable else _REQUIRED)
    leaf = {1: i32(kind.physical), 3: i32(_REQUIRED) if is_list else repetition, 4: path[-1]}
    schema = [struct({**leaf, 6: kind.annotation.converted, 10: kind.annotation.logical})]
    if is_list:
        schema[:0] = [
            struct({3: repetition, 4: path[0], 5: i32(1), 6: _LIST.converted, 10: _LIST.logical}),
            struct({3: i32(_REPEATED), 4: path[1], 5: i32(1)}),
        ]
    encodings = {_RLE, kind.encoding} | ({_PLAIN} if kind.encoding == _DICTIONARY else set())
    description = {1: i32(kind.physical), 2: sequence([*map(i32, sorted(encodings))]), 3: sequence(path)}
    statistics = _NO_STATISTICS
    if field.name in PRUNING_COLUMNS:
        statistics = _EXTREMES if field.type == pa.int64() else _NULL_COUNT
    bits = 32 if item.type in _TEXT else item.type.bit_width
    return _Column(schema, (kind.encoding, bits, field.nullable, is_list, statistics, some_fields(description)))


@lru_cache(maxsize=256)
def _plan(serialized_schema: bytes) -> _Plan | None:
    """Hashing a schema's bytes is much quicker than hashing the schema."""
    fields = pa.ipc.read_schema(pa.py_buffer(serialized_schema))
    columns = [column for field in fields if (column := _column(field))]
    if len(columns) < len(fields):
        return None
    schema = [struct({4: binary(b"schema"), 5: i32(len(columns))}), *(node for c in columns for node in c.schema)]
    text = [index for index, column in enumerate(columns) if column.layout[0] == _DICTIONARY]
    orders = sequence([struct({1: struct({})})] * len(columns))  # statistics follow each type's own order
    return _Plan(tuple(column.layout for column in columns), text, sequence(schema), orders)


def encode(table: Part) -> bytes | None:
    """Return None if the table has a type that pages.c cannot write."""
    plan = _plan(table.schema.serialize().to_pybytes())
    if plan is None:
        return None
    parts, offset, groups = [_MAGIC], len(_MAGIC), []
    for group in row_groups(table):
        batch, picks = _for_pages(group, plan.text)
        _, capsule = batch.__arrow_c_array__()
        chunks, size, offset = _pages.encode(capsule, picks, plan.layouts, _compress, parts, offset)
        groups.append(struct({1: structs(chunks), 2: i64(size), 3: i64(group.num_rows)}))
    writer = binary(b"steplake version 2.0.0 (build 0)")  # the form that parquet-mr can parse
    _, footer = struct(
        {1: i32(2), 2: plan.schema, 3: i64(table.num_rows), 4: sequence(groups), 6: writer, 7: plan.orders}
    )
    return b"".join([*parts, footer, len(footer).to_bytes(4, "little"), _MAGIC])


def _for_pages(group: Part, text: list[int]) -> tuple[pa.RecordBatch, pa.Buffer | None]:
    """Return a batch whose text pages.c can read, and which of its rows to write if not all."""
    if isinstance(group, Picked):
        own = group.batch.slice(0, 0)  # threads share the batch, and older Arrow fetches a dictionary without a lock
        if all(_has_dictionary(own.column(index)) for index in text):
            return group.batch, values_of(group.rows)
    batch = as_batch(group)
    for index in text:
        if not _has_dictionary(array := batch.column(index)):
            batch = batch.set_column(index, batch.schema.names[index], _with_dictionary(array))
    return batch, None


def _has_dictionary(array: pa.Array) -> bool:
    if isinstance(array, pa.DictionaryArray):
        return not array.dictionary.null_count  # Parquet's dictionaries hold no NULL
    return isinstance(array, pa.ListArray) and _has_dictionary(array.values)


def _with_dictionary(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary_decode().dictionary_encode().cast(array.type)
    if not isinstance(array, pa.ListArray):
        return array.dictionary_encode()
    items = _with_dictionary(array.values)
    return pa.Array.from_buffers(pa.list_(items.type), len(array), array.buffers()[:2], -1, array.offset, [items])
