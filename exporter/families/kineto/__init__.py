"""PyTorch's traces: what its profiler, Kineto, records about one process over some steps."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from exporter.base.spool import spooled_text
from exporter.families.definition import Gathering, Interpreted, Loaded, ParsingFamily
from exporter.families.inputs import FileRules, InputKind, Item, LookAlike
from exporter.protobuf.wire import Payload

if TYPE_CHECKING:
    import pyarrow as pa

_SIGNS = re.compile(
    r'(?s)^\s*\{(?=.*"schemaVersion").*"(deviceProperties|traceEvents)"'
    r'|^\s*\{(?=.*"traceEvents").*"cat"\s*:\s*"(cpu_op|user_annotation|python_function|cuda_runtime|ac2g)"'
)


def _read(blocks: Iterable[bytes]) -> tuple[int, Iterator[Item]]:
    """Return the text unparsed. A worker parses it while the next file is read."""
    return 1, iter([Item(spooled_text(blocks))])


class KinetoFamily(ParsingFamily):
    name = "kineto"
    root = "Trace"
    kinds = (InputKind.of_json_trace("kineto", "PyTorch trace", lambda text: bool(_SIGNS.match(text)), _read),)
    events_field = "traceEvents"
    files = FileRules(
        names=r"\.pt\.trace\.json",
        if_empty="it is empty; the profiler may still be writing it",
        look_alikes=(
            LookAlike(
                "a trace of PyTorch's legacy autograd profiler, which has no steps; record with torch.profiler.profile",
                text=r'"pid"\s*:\s*"CPU functions"',
            ),
        ),
    )

    def load(self, payload: Payload) -> Loaded:
        from exporter.families.kineto.facts import LoadedTrace

        return LoadedTrace(payload)

    def gathering(self, count: int) -> Gathering:
        from exporter.families.kineto.gather import Gathered

        return Gathered(count)

    def interpret(self, tables: Mapping[str, "pa.Table"], gathered: Any = None, threads: int = 1) -> Interpreted:
        from exporter.families.kineto.interpret import interpret

        return interpret(tables["kineto_traces"].to_pylist()[0], gathered)


FAMILY = KinetoFamily()
