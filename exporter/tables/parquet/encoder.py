"""Write a Parquet file from the row groups that pages.c encodes. Field ids are those of parquet.thrift."""

import threading
from functools import cache, lru_cache
from typing import NamedTuple

import pyarrow as pa

from exporter.base.zstd import zstd
from exporter.tables.arrays import values_of
from exporter.tables.parquet import _pages
from exporter.tables.parquet.row_groups import PRUNING_COLUMNS, ZSTD_LEVEL, row_groups
from exporter.tables.parquet.thrift import Value, binary, i32, i64, sequence, some_fields, struct, structs
from exporter.tables.picked import Part, Picked, as_batch

_MAGIC = b"PAR1"
_PLAIN, _RLE, _DELTA, _DICTIONARY = 0, 3, 5, 8  # encodings
_REQUIRED, _OPTIONAL, _REPEATED = 0, 1, 2
_NO_STATISTICS, _NULL_COUNT, _EXTREMES = 0, 1, 2
_WORTH_REMEMBERING_BYTES = 4096


class _Codec(threading.local):
    """A zstd compressor with frame checksums. Every reader checks those, while DuckDB ignores Parquet's checksums."""

    def __init__(self) -> None:
        settings = zstd.CompressionParameter
        self._compressor = zstd.ZstdCompressor(
            options={settings.compression_level: ZSTD_LEVEL, settings.checksum_flag: 1}
        )

    def compress(self, page: bytes) -> bytes:
        return self._compressor.compress(page, zstd.ZstdCompressor.FLUSH_FRAME)


_CODEC = _Codec()
# Small pages are cached: most columns of a small file are constant or name the same ops, so their bytes repeat.
_compress_small = lru_cache(maxsize=1024)(_CODEC.compress)


def _compress(page: bytes) -> bytes:
    return _compress_small(page) if len(page) < _WORTH_REMEMBERING_BYTES else _CODEC.compress(page)


class _Annotation(NamedTuple):
    """A logical type and its converted type for older readers. parquet-format requires both."""

    converted: Value | None = None
    logical: Value | None = None


_STRING = _Annotation(i32(0), struct({1: struct({})}))
_LIST = _Annotation(i32(3), struct({3: struct({})}))
_MAP = _Annotation(i32(1), struct({2: struct({})}))
_DECIMAL = _Annotation(i32(5), struct({5: struct({1: i32(0), 2: i32(20)})}))
_DECIMAL_SIZES = {2: i32(9), 7: i32(0), 8: i32(20)}  # bytes, scale and precision


class _Type(NamedTuple):
    physical: int
    encoding: int
    annotation: _Annotation = _Annotation()


_TEXT = {pa.string(): _Type(6, _DICTIONARY, _STRING), pa.binary(): _Type(6, _DICTIONARY)}
# The types that pages.c can write, alone or in a list or a map. Any other type goes to Arrow's writer.
_TYPES = {
    pa.bool_(): _Type(0, _PLAIN),
    pa.int32(): _Type(1, _DELTA),
    pa.uint32(): _Type(2, _DELTA),
    pa.int64(): _Type(2, _DELTA),
    pa.uint64(): _Type(7, _PLAIN, _DECIMAL),
    pa.float32(): _Type(4, _PLAIN),
    pa.float64(): _Type(5, _PLAIN),
    pa.dictionary(pa.int32(), pa.int64()): _Type(2, _DICTIONARY),
    **_TEXT,
    **{pa.dictionary(index, text): kind for index in (pa.int8(), pa.int32()) for text, kind in _TEXT.items()},
}


class _Column(NamedTuple):
    schema: list[Value]
    layouts: "list[_pages.Layout]"  # a map has two, and is written as two lists


class _Plan(NamedTuple):
    layouts: "tuple[_pages.Layout, ...]"
    text: list[int]  # indices of the dictionary-encoded columns
    schema: Value
    orders: Value


@cache
def _column(field: pa.Field) -> _Column | None:
    repetition = i32(_OPTIONAL if field.nullable else _REQUIRED)
    if pa.types.is_map(field.type):
        group, annotation, items = "key_value", _MAP, [field.type.key_field, field.type.item_field]
    elif pa.types.is_list(field.type):
        group, annotation, items = "list", _LIST, [field.type.value_field.with_name("element")]
    else:
        return _leaf(field, field, []) if field.type in _TYPES else None
    if any(item.nullable or item.type not in _TYPES for item in items):
        return None
    path = [binary(field.name.encode()), binary(group.encode())]
    leaves = [_leaf(field, item, path) for item in items]
    schema = [
        struct({3: repetition, 4: path[0], 5: i32(1), 6: annotation.converted, 10: annotation.logical}),
        struct({3: i32(_REPEATED), 4: path[1], 5: i32(len(items))}),
    ]
    return _Column([*schema, *(leaf.schema[0] for leaf in leaves)], [leaf.layouts[0] for leaf in leaves])


def _leaf(field: pa.Field, item: pa.Field, parents: list[Value]) -> _Column:
    """Describe a plain column, or the items of a list or a map."""
    kind, name = _TYPES[item.type], binary(item.name.encode())
    node = {1: i32(kind.physical), 3: i32(_OPTIONAL if item.nullable else _REQUIRED), 4: name}
    node |= _DECIMAL_SIZES if kind.annotation is _DECIMAL else {}
    schema = struct(dict(sorted({**node, 6: kind.annotation.converted, 10: kind.annotation.logical}.items())))
    encodings = {_RLE, kind.encoding} | ({_PLAIN} if kind.encoding == _DICTIONARY else set())
    description = {1: i32(kind.physical), 2: sequence([*map(i32, sorted(encodings))]), 3: sequence([*parents, name])}
    statistics = _NO_STATISTICS
    if field.name in PRUNING_COLUMNS:
        statistics = _EXTREMES if field.type == pa.int64() else _NULL_COUNT
    bits, is_unsigned = 32 if item.type in _TEXT else item.type.bit_width, pa.types.is_unsigned_integer(item.type)
    layout = kind.encoding, bits, is_unsigned, field.nullable, bool(parents), statistics, some_fields(description)
    return _Column([schema], [layout])


@lru_cache(maxsize=256)
def _plan(serialized_schema: bytes) -> _Plan | None:
    """Return a schema's plan, or None for an unsupported type. Bytes are the cache key, since they hash faster."""
    fields = pa.ipc.read_schema(pa.py_buffer(serialized_schema))
    columns = [column for field in fields if (column := _column(field))]
    if len(columns) < len(fields):
        return None
    schema = [struct({4: binary(b"schema"), 5: i32(len(columns))}), *(node for c in columns for node in c.schema)]
    layouts = tuple(layout for column in columns for layout in column.layouts)
    text = [index for index, layout in enumerate(layouts) if layout[0] == _DICTIONARY]
    orders = sequence([struct({1: struct({})})] * len(layouts))  # statistics follow each type's own order
    return _Plan(layouts, text, sequence(schema), orders)


def encode(table: Part) -> bytes | None:
    """Return the table as a Parquet file, or None if it has a type that pages.c cannot write."""
    plan = _plan(table.schema.serialize().to_pybytes())
    if plan is None:
        return None
    parts, offset, groups = [_MAGIC], len(_MAGIC), []
    has_maps = len(plan.layouts) > len(table.schema)
    for group in row_groups(table):
        batch, picks = _for_pages(_maps_as_lists(as_batch(group)) if has_maps else group, plan.text)
        _, capsule = batch.__arrow_c_array__()
        chunks, size, offset = _pages.encode(capsule, picks, plan.layouts, _compress, parts, offset)
        groups.append(struct({1: structs(chunks), 2: i64(size), 3: i64(group.num_rows)}))
    writer = binary(b"steplake version 2.0.0 (build 0)")  # the form that parquet-mr can parse
    _, footer = struct(
        {1: i32(2), 2: plan.schema, 3: i64(table.num_rows), 4: sequence(groups), 6: writer, 7: plan.orders}
    )
    return b"".join([*parts, footer, len(footer).to_bytes(4, "little"), _MAGIC])


def _maps_as_lists(batch: pa.RecordBatch) -> pa.Table:
    def lists(maps: pa.Array) -> list[pa.Array]:
        return [pa.ListArray.from_arrays(maps.offsets, part, mask=maps.is_null()) for part in (maps.keys, maps.items)]

    columns = [
        part for column in batch.columns for part in (lists(column) if pa.types.is_map(column.type) else [column])
    ]
    return pa.table(columns, names=[str(index) for index in range(len(columns))])


def _for_pages(group: Part, text: list[int]) -> tuple[pa.RecordBatch, pa.Buffer | None]:
    """Return a batch with dictionary-encoded text for pages.c, and the rows to write, or None for all."""
    if isinstance(group, Picked):
        own = group.batch.slice(0, 0)  # a private view: older Arrow loads a shared dictionary without a lock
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
