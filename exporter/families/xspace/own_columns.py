"""The derived columns that depend on no other event: the stats that most views need, which spares them a join."""

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace import hlo
from exporter.families.xspace.events import Events, matches
from exporter.families.xspace.lookup import only
from exporter.families.xspace.vocabulary import Stat
from exporter.tables.arrays import choose_text

_ANNOTATIONS: tuple[Stat, ...] = ("level 0", "level 1", "level 2", "level 3", "tf_op")  # the innermost last


def own_columns(events: Events, programs: hlo.Programs) -> dict[str, pa.Array]:
    """queries/staging/xspace/_completed_events.sql does the same for older rules."""
    is_xla_op = matches(events.xla_ops, ".")
    offsets, lengths = events.device_clock
    return {
        "opcode": hlo.opcodes(events, programs),
        "device_offset_ps": offsets,
        "device_duration_ps": lengths,
        "correlation_id": events.number("correlation_id"),
        "hlo_op": only(is_xla_op, events.xla_ops),
        "hlo_module": events.modules,
        "program_id": events.number("program_id").view(pa.uint64()),
        "jax_name": only(is_xla_op, events.text("name")),
        "tf_op": _last([only(matches(op, r"^[^:\s]+:\w+$"), op) for op in map(events.text, _ANNOTATIONS)]),
        "memcpy_details": events.text("memcpy_details"),
        "memset_details": _last([events.text("Memset_details"), events.text("memset_details")]),
    }


def _last(texts: list[pa.Array]) -> pa.Array:
    found, *others = [text for text in texts if text.null_count < len(text)] or texts[:1]
    for other in others:
        found = choose_text(pc.is_valid(other), other, found)
    return found
