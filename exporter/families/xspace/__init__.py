"""Profiles: what TensorFlow 2 and JAX record about one host over many steps."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from exporter.families.definition import (
    ConvertingFamily,
    Fingerprint,
    Gathering,
    Hints,
    Interpreted,
    StreamedFamily,
)
from exporter.families.inputs import FileRules, InputKind, Item, Joining, LookAlike, Shape
from exporter.families.message import Message
from exporter.protobuf.survey import Survey

if TYPE_CHECKING:
    import pyarrow as pa

    from exporter.protobuf.decode.result import Decoded
    from exporter.tables.builder import Builder


def _is_xspace(found: Survey) -> bool:
    return (
        found.text("planes.name").startswith("/")
        or found.has("planes.lines.events.metadata_id")
        or found.has("planes.name", "planes.stat_metadata.value.name")
    )


def _joiner() -> Joining:
    from exporter.families.xspace.joining import Joiner

    return Joiner()


def _read_json(blocks: Iterable[bytes]) -> tuple[int, Iterator[Item]]:
    from exporter.families.xspace.from_json import read_profile

    return read_profile(blocks)


_JSON_START = re.compile(r'(?s)\s*\{\s*"displayTimeUnit".*"highres-ticks".*"traceEvents"')
_AS_JSON = InputKind.of_json_trace("trace_json", "Trace JSON", lambda text: bool(_JSON_START.match(text)), _read_json)


class XSpaceFamily(StreamedFamily, ConvertingFamily):
    name = "xspace"
    root = "profiler.XSpace"
    kinds = (
        InputKind("xspace", "XSpace", (Shape(root, _is_xspace),), telling_keys=("planes",), joining=_joiner),
        _AS_JSON,
    )
    hashed = {
        "XSpace": range(1, 5),
        "XPlane": range(1, 7),
        "XLine": {1, 2, 3, 4, 9, 10, 11},
        "XEvent": range(1, 6),
        "XStat": range(1, 8),
        "XEventMetadata": range(1, 7),
        "XStatMetadata": {1, 2, 3},
    }
    path_to_timings = (1, 3, 4)
    hints = Hints(how_to_record="A profile holds only what ran between starting and stopping the profiler")
    mends_text = True
    converted_table = "xplane_json_traces"
    fingerprint_source = "traces", ("trace_id", "fingerprint")
    events_field = "planes.lines.events"
    files = FileRules(
        names=r"\.xplane\.(pb|riegeli)",
        with_json_copy=r"\.xplane\.(pb|riegeli)",
        if_empty=(
            "it is empty, as the profiler leaves a profile that is larger than 2 GB. Unless it is still being "
            "written, record fewer steps, turn the Python tracer off with python_tracer_level=0, or use JAX's "
            "continuous profiling"
        ),
        subfolder=r"/plugins/profile(/[^/]+)?$",
        look_alikes=(
            LookAlike(
                "a summary derived from a profile; the input is the .xplane.pb beside it",
                file_names=r"\.(kernel_stats|overview_page|input_pipeline|tensorflow_stats|op_stats\w*|hlo_proto)\.pb$"
                r"|\.memory_profile\.json(\.gz)?$",
            ),
        ),
    )

    def identities(self, decoded: "Decoded", messages: Sequence[Message]) -> list[list[str]]:
        """Return the file's stem for each profile that names no host, since two hosts may record equal content."""
        from exporter.families.xspace.columns import host_from_file, named_hosts

        named = named_hosts(decoded.levels)
        return [[] if i in named else [host_from_file(m.source)] for i, m in enumerate(messages)]

    def provide(self, builder: "Builder", messages: Sequence[Message]) -> None:
        from exporter.families.xspace import columns

        columns.provide(builder, [message.source for message in messages])

    def converted_rows(self, run: str, messages: Mapping[int, Message]) -> "pa.Table":
        from exporter.families.xspace import converted

        return converted.rows(run, messages)

    def fingerprints(self, rows: "pa.Table") -> dict[int, Fingerprint]:
        from exporter.families.xspace import converted

        return converted.fingerprints(rows)

    def gathering(self, count: int) -> Gathering:
        from exporter.families.xspace.gather import Gathered

        return Gathered(count)

    def interpret(self, tables: Mapping[str, "pa.Table"], gathered: Any = None, threads: int = 1) -> Interpreted:
        from exporter.families.xspace.interpret import interpret

        return interpret(tables, gathered, threads)


FAMILY = XSpaceFamily()
