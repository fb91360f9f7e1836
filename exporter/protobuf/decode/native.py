"""Run the C decoder and wrap its buffers as Arrow arrays, without copying."""

from collections.abc import Sequence

import pyarrow as pa

from exporter.base import limits
from exporter.protobuf.decode import _decoder
from exporter.protobuf.decode.plan import Plan, Slot, Wire
from exporter.protobuf.decode.result import Decoded, Rows, too_many_rows


def decode(plan: Plan, messages: Sequence[bytes | memoryview]) -> Decoded:
    inputs: list[_decoder.Input] = [(message, limits.most_rows(len(message))) for message in messages]
    owner, levels, outcomes, _ = _decoder.decode(
        plan.packed_fields, plan.packed_levels, inputs, limits.COUNT_ROWS_FIRST_FROM_BYTES
    )
    refusals = {
        index: too_many_rows(len(messages[index]), inputs[index][1]) if is_too_long else fault_at(error, offset)
        for index, (_, error, offset, is_too_long) in enumerate(outcomes)
        if error
    }
    digests = [digest for digest, error, *_ in outcomes if not error]
    return Decoded(wrap_levels(plan, owner, levels, len(messages)), digests, refusals)


def fault_at(error: str, offset: int) -> str:
    return f"{error}, {offset:,} bytes into the message"


def wrap_levels(plan: Plan, owner: object, described: "list[_decoder.Level]", messages: int) -> dict[str, Rows]:
    levels: dict[str, Rows] = {}
    for level, (count, offsets, *positions, columns) in zip(plan.levels, described, strict=True):
        parents, ordinals, serials = (_numbers(owner, pa.int32(), count, address) for address in positions)
        arrays = {
            slot.path: _column(owner, slot, count, column) for slot, column in zip(level.slots, columns, strict=True)
        }
        parent_rows = messages if level.parent is None else len(levels[level.parent])
        bounds = _numbers(owner, pa.int32(), parent_rows + 1, offsets)
        levels[level.path] = Rows(level, bounds, parents, ordinals, serials, arrays)
    return levels


def _numbers(owner: object, kind: pa.DataType, count: int, values: int, validity: int = 0) -> pa.Array:
    bitmap = pa.foreign_buffer(validity, (count + 7) // 8, owner) if validity else None
    return pa.Array.from_buffers(kind, count, [bitmap, pa.foreign_buffer(values, count * kind.byte_width, owner)])


def _column(owner: object, slot: Slot, count: int, column: "_decoder.Column") -> pa.Array:
    values, validity, entries, offsets, text, text_bytes = column
    if slot.wire in (Wire.BOOL, Wire.MESSAGE):
        return _numbers(owner, pa.uint8(), count, values, validity).cast(pa.bool_())
    if slot.wire not in (Wire.STRING, Wire.BYTES):
        return _numbers(owner, slot.type, count, values, validity)
    buffers = [
        None,
        pa.foreign_buffer(offsets, (entries + 1) * 4, owner),
        pa.foreign_buffer(text, text_bytes, owner),
    ]
    dictionary = slot.finished(pa.Array.from_buffers(slot.decoded_type, entries, buffers))
    return pa.DictionaryArray.from_arrays(_numbers(owner, pa.int32(), count, values, validity), dictionary, safe=False)
