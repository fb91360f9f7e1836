"""Small Arrow helpers. Text stays dictionary-encoded from the decoder to the Parquet writer."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from exporter.tables import declarations
from exporter.tables.declarations import Column, Table

_WORTH_SHARING = 4096


def spread(values: pa.Array | Sequence[str | None], indices: pa.Array) -> pa.Array:
    """Return `values[index]` for each index, as a dictionary array."""
    encoded = (values if isinstance(values, pa.Array) else pa.array(values, pa.string())).dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices.take(indices), encoded.dictionary, safe=False)


def constant(text: str, count: int) -> pa.Array:
    zeros = pa.Array.from_buffers(pa.int8(), count, [None, _zeros(count)])
    return pa.DictionaryArray.from_arrays(zeros, pa.array([text], pa.string()), safe=False)


@lru_cache(maxsize=4)
def _shared_zeros(size: int) -> pa.Buffer:
    return pa.py_buffer(bytes(size))


def _zeros(count: int) -> pa.Buffer:
    """Return a shared buffer of zeros, large enough for `count` numbers of up to 64 bits."""
    return _shared_zeros(8 << max(count, _WORTH_SHARING).bit_length())


def nulls(count: int, kind: pa.DataType) -> pa.Array:
    """Return an all-NULL array. Large ones share a buffer, since half of a profile's columns are all NULL."""
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(nulls(count, kind.index_type), pa.nulls(0, kind.value_type), safe=False)
    if count < _WORTH_SHARING or not pa.types.is_primitive(kind):
        return pa.nulls(count, kind)
    return pa.Array.from_buffers(kind, count, [_zeros(count)] * 2, null_count=count)


def null_unless(condition: pa.Array, values: pa.Array) -> pa.Array:
    """Return the values, with NULL where the condition is false or NULL. Primitive arrays are masked, not copied."""
    kept = (
        pc.and_(condition, values.is_valid()).fill_null(False)
        if condition.null_count or values.null_count
        else condition
    )
    if (count := kept.true_count) == len(values):
        return values
    if not count:
        return nulls(len(values), values.type)
    if isinstance(values, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(null_unless(kept, values.indices), values.dictionary, safe=False)
    if values.offset or kept.offset or not pa.types.is_primitive(values.type):
        return pc.if_else(kept, values, None)
    buffers = [kept.buffers()[1], values.buffers()[1]]
    return pa.Array.from_buffers(values.type, len(values), buffers, null_count=len(values) - count)


def take_rows(values: pa.Array, places: pa.Array) -> pa.Array:
    """Like `take`, but does not copy an all-NULL column."""
    return nulls(len(places), values.type) if values.null_count == len(values) else values.take(places)


def map_text(array: pa.Array, convert: Callable[[str], str | None]) -> pa.Array:
    """Apply a function once to each distinct string of a dictionary array."""
    return spread([convert(text) for text in array.dictionary.to_pylist()], array.indices)


def as_one_array(column: pa.ChunkedArray) -> pa.Array:
    """Like `combine_chunks`, but does not copy a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def python_values(column: pa.ChunkedArray) -> list[Any]:
    """Like `to_pylist`, but creates each string of a dictionary array once, not once per row."""
    if not isinstance(array := as_one_array(column), pa.DictionaryArray) or len(array.dictionary) > len(array):
        return list(array.to_pylist())
    texts = array.dictionary.to_pylist()
    return [None if index is None else texts[index] for index in array.indices.to_pylist()]


def values_of(numbers: pa.Array) -> pa.Buffer | bytes:
    """Return the bytes of an array of numbers, for the C code."""
    width = numbers.type.byte_width
    return numbers.buffers()[1].slice(width * numbers.offset, width * len(numbers)) if len(numbers) else b""


def used_text(array: pa.Array) -> pa.Array:
    """Drop the entries of a dictionary array that no row uses."""
    if not isinstance(array, pa.DictionaryArray) or array.type.index_type != pa.int32():
        return array
    used = array.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, array.dictionary.take(used.dictionary))


def choose_text(condition: pa.Array, if_true: pa.Array, if_false: pa.Array) -> pa.Array:
    """`if_else` for dictionary arrays whose dictionaries differ."""
    shifted = pc.add(if_false.indices, pa.scalar(len(if_true.dictionary), pa.int32()))
    values = pa.concat_arrays([if_true.dictionary, if_false.dictionary])
    return spread(values, pc.if_else(condition, if_true.indices, shifted))


def list_of(item: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", item, nullable=False))


def with_nulls(lists: pa.Array, is_null: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(lists.offsets, lists.values, lists.type, mask=is_null)


def _field(column: Column) -> pa.Field:
    item = pa.type_for_alias(column.item_type)
    kind = list_of(item) if column.is_list else item
    return pa.field(column.name, kind, nullable=column.nullable)


@cache
def stored_type(column: Column) -> pa.DataType:
    """Return a column's in-memory type before writing, in which strings are dictionary-encoded."""
    plain = _field(column).type
    return pa.dictionary(pa.int32(), plain) if plain == pa.string() else plain


@lru_cache(maxsize=256)
def arrow_schema(table: Table) -> pa.Schema:
    """Return the schema that readers see, with plain strings."""
    return pa.schema([_field(column) for column in table.columns])


def assemble(table: Table, columns: dict[str, pa.Array]) -> pa.Table:
    arrays = [columns[column.name] for column in table.columns]
    fields = [field.with_type(array.type) for field, array in zip(arrow_schema(table), arrays, strict=True)]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def from_columns(name: str, count: int, /, **given: Any) -> pa.Table:
    """Build a declared table from arrays, lists and constants. A column that is not given is NULL."""

    def array(column: Column) -> pa.Array:
        values, kind = given.get(column.name), stored_type(column)
        if isinstance(values, pa.Array):
            return values
        if isinstance(values, list | tuple):
            return pa.array(values, kind)
        if isinstance(values, str):
            return constant(values, count)
        return nulls(count, kind) if values is None else pa.repeat(pa.scalar(values, kind), count)

    table = declarations.table(name)
    return assemble(table, {column.name: array(column) for column in table.columns})


def transposed(names: Iterable[str], rows: Iterable[Sequence[Any]]) -> dict[str, Any]:
    """Return rows of values as named columns, for `from_columns`."""
    return dict(zip(names, zip(*rows, strict=True), strict=False))


def from_rows(name: str, rows: Sequence[Mapping[str, Any]], **constants: Any) -> pa.Table:
    """Build a small declared table from rows. Missing values are NULL."""
    columns = {c.name: [row.get(c.name) for row in rows] for c in declarations.table(name).columns}
    return from_columns(name, len(rows), **columns | constants)


def with_columns(table: pa.Table, **columns: pa.Array) -> pa.Table:
    for name, array in columns.items():
        place = table.schema.get_field_index(name)
        table = table.set_column(place, table.field(place).with_type(array.type), array)
    return table


def texts_with(character: str, arrays: Sequence[pa.Array]) -> list[str]:
    """Return the strings in dictionary arrays that contain a character.

    Matches are rare, so unused dictionary entries are dropped only after a first search has found some.
    """
    for trim in (False, True):
        texts = pa.chunked_array([(used_text(array) if trim else array).dictionary for array in arrays], pa.string())
        if not len(found := texts.filter(pc.match_substring(texts, character))):
            break
    return list(found.to_pylist())


def rows_by_trace(table: pa.Table) -> Counter[int]:
    counts = Counter[int]()
    for runs in map(pc.run_end_encode, table["trace_id"].chunks):
        for trace_id, (start, end) in zip(
            runs.values.to_pylist(), pairwise([0, *runs.run_ends.to_pylist()]), strict=True
        ):
            counts[trace_id] += end - start
    return counts
