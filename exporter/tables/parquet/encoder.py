"""Write a Parquet file around the pages that pages.c encodes. Field ids are those of parquet.thrift."""

import threading
from functools import cache, lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.zstd import zstd
from exporter.tables.parquet import _pages
from exporter.tables.parquet.row_groups import PRUNING_COLUMNS, ZSTD_LEVEL, row_groups
from exporter.tables.parquet.thrift import FALSE, Value, binary, i8, i32, i64, sequence, some_fields, struct

_MAGIC = b"PAR1"
_PLAIN, _RLE, _DELTA, _DICTIONARY = 0, 3, 5, 8  # encodings
_REQUIRED, _OPTIONAL, _REPEATED = 0, 1, 2
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_ZSTD = 6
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
    **_TEXT,
    **{pa.dictionary(index, text): kind for index in (pa.int8(), pa.int32()) for text, kind in _TEXT.items()},
}


class _Column(NamedTuple):
    name: str
    type: _Type
    is_nullable: bool
    is_list: bool
    schema: list[Value]
    metadata: bytes  # fields 1 to 3 of ColumnMetaData


class _Framed(NamedTuple):
    content: bytes
    size: int  # before compression
    data_page_offset: int
    metadata: bytes  # fields 4 to 7 of ColumnMetaData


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
    return _Column(field.name, kind, field.nullable, is_list, schema, some_fields(description))


def is_supported(field: pa.Field) -> bool:
    return _column(field) is not None


def encode(table: pa.Table) -> bytes:
    columns = [column for field in table.schema if (column := _column(field))]
    if len(columns) < table.num_columns:
        raise TypeError(f"the page encoder cannot write {[f.type for f in table.schema if not is_supported(f)]}")
    file = bytearray(_MAGIC)
    groups = []
    for group in row_groups(table):
        pairs = zip(columns, group.columns, strict=True)
        chunks, sizes = zip(*(_write_chunk(file, column, array.chunk(0)) for column, array in pairs), strict=True)
        groups.append(struct({1: sequence(chunks), 2: i64(sum(sizes)), 3: i64(group.num_rows)}))
    schema = [struct({4: binary(b"schema"), 5: i32(len(columns))}), *(node for c in columns for node in c.schema)]
    orders = sequence([struct({1: struct({})})] * len(columns))  # statistics follow each type's own order
    writer = binary(b"steplake version 1.0.0 (build 0)")  # the form that parquet-mr can parse
    _, footer = struct(
        {1: i32(2), 2: sequence(schema), 3: i64(table.num_rows), 4: sequence(groups), 6: writer, 7: orders}
    )
    return b"".join([file, footer, len(footer).to_bytes(4, "little"), _MAGIC])


def _as_dictionary(array: pa.Array) -> pa.Array:
    if not isinstance(array, pa.DictionaryArray):
        return array.dictionary_encode()
    # Parquet's dictionaries hold no NULL.
    return array.dictionary_decode().dictionary_encode() if array.dictionary.null_count else array


def _encode_pages(column: _Column, array: pa.Array) -> tuple[bytes, int, bytes | None, int]:
    if array.null_count and not column.is_nullable:
        raise ValueError(f"the column {column.name} is not nullable and holds a NULL")
    values = array.values if column.is_list else array
    list_offsets = array.buffers()[1] if column.is_list else None
    validity = array.buffers()[0] if array.null_count else None
    text_offsets = text = None
    if column.type.encoding == _DICTIONARY:
        values = _as_dictionary(values)
        dictionary = values.dictionary
        _, text_offsets, text = dictionary.buffers()
        text_offsets = text_offsets and text_offsets.slice(4 * dictionary.offset, 4 * (len(dictionary) + 1))
    if column.is_list and values.null_count:
        raise ValueError(f"a list in the column {column.name} holds a NULL")
    layout = column.type.encoding, values.type.bit_width, column.is_nullable, array.offset, len(array)
    return _pages.encode(*layout, validity, list_offsets, values.buffers()[1], values.offset, text_offsets, text)


def _frame(encoding: int, data: bytes, levels: int, dictionary: bytes | None, entries: int) -> _Framed:
    """Compress a chunk's pages, even tiny ones for the checksum's sake, and put their headers before them."""
    pages = [(_DATA_PAGE, data, 5, struct({1: i32(levels), 2: i32(encoding), 3: i32(_RLE), 4: i32(_RLE)}))]
    if dictionary is not None:
        pages.insert(0, (_DICTIONARY_PAGE, dictionary, 7, struct({1: i32(entries), 2: i32(_PLAIN)})))
    parts, size = [], 0
    for kind, page, field, details in pages:
        stored = _CODEC.compress(page)
        _, header = struct({1: i32(kind), 2: i32(len(page)), 3: i32(len(stored)), field: details})
        parts += [header, stored]
        size += len(header) + len(page)
    content = b"".join(parts)
    facts = {4: i32(_ZSTD), 5: i64(levels), 6: i64(size), 7: i64(len(content))}
    return _Framed(content, size, sum(map(len, parts[:-2])), some_fields(facts, after=3))


# Most columns of a small file are constant, and give the same few bytes in file after file.
_frame_small = lru_cache(maxsize=1024)(_frame)


def _write_chunk(file: bytearray, column: _Column, array: pa.Array) -> tuple[Value, int]:
    """Append a column's pages. Return its ColumnChunk, and its size before compression."""
    if column.type.encoding == _DICTIONARY and not column.is_list:
        array = _as_dictionary(array)
    data, levels, dictionary, entries = _encode_pages(column, array)
    frame = _frame_small if len(data) + len(dictionary or b"") < _WORTH_REMEMBERING_BYTES else _frame
    framed, start = frame(column.type.encoding, data, levels, dictionary, entries), len(file)
    file += framed.content
    place = {
        9: i64(start + framed.data_page_offset),
        11: None if dictionary is None else i64(start),
        12: _statistics(array, dictionary, entries) if column.name in PRUNING_COLUMNS else None,
    }
    metadata = struct(place, earlier=column.metadata + framed.metadata, after=7)
    return struct({2: i64(0), 3: metadata}), framed.size


def _statistics(array: pa.Array, dictionary: bytes | None, entries: int) -> Value:
    least = greatest = None
    if dictionary is not None and entries == 1:
        least = greatest = binary(dictionary[4:])
    elif array.type == pa.int64() and array.null_count < len(array):
        extremes = pc.min_max(array).as_py().values()
        least, greatest = (binary(number.to_bytes(8, "little", signed=True)) for number in extremes)
    return struct({3: i64(array.null_count), 5: greatest, 6: least})
