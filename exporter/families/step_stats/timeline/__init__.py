"""TensorFlow's timeline.json, read back into the StepStats that it renders."""

import json
import re
from collections.abc import Iterable, Iterator

from exporter.base.errors import UsageError
from exporter.families.definition import Item, Kind, LookAlike, Rendering
from exporter.protobuf.wire import Payload

_EVENTS = re.compile(r'(?:^\s*|"traceEvents"\s*:\s*)\[\s*')
_CUT_IN_FIRST_EVENT = re.compile(r'\{\s+"traceEvents": \[[^}]{0,200}\}?\s*')


def _is_timeline(text: str) -> bool:
    """Its first event names the process of the allocators, whether or not memory is shown."""
    try:
        first = json.JSONDecoder().raw_decode(text, found.end())[0] if (found := _EVENTS.search(text)) else None
    except (ValueError, RecursionError):
        return _CUT_IN_FIRST_EVENT.fullmatch(text) is not None
    match first:
        case {"ph": "M", "args": {"name": "Allocators"}}:
            return True
    return False


def _read(blocks: Iterable[bytes]) -> tuple[int, Iterator[Item]]:
    from exporter.families.step_stats.timeline.steps import read_steps

    return read_steps(blocks)


def _no_message(_: memoryview) -> Payload:
    raise UsageError("a timeline is read only from a file; give the RunMetadata that it was made from")


TIMELINE = Kind("timeline", "Timeline", (), _no_message, rendering=Rendering(_is_timeline, _read))

OTHER_TRACES = (
    LookAlike(
        "tfprof's Chrome trace, whose events have no op types; export the RunMetadata that tfprof was given",
        text=r'"(Op (scheduling|execution) threads: |Scope:\d)',
    ),
    LookAlike(
        "a trace of PyTorch's profiler, which steplake does not read; open it in Perfetto or Holistic Trace Analysis",
        text=r'(?s)^\s*\{(?=.*"schemaVersion").*"(deviceProperties|traceEvents)"|"pid"\s*:\s*"CPU functions"',
    ),
    LookAlike(
        "a Chrome trace as TensorFlow 2 and JAX render from a profile; export the .xplane.pb that was saved beside it",
        text=r'(?s)^\s*\{\s*"displayTimeUnit".*"(metadata|highres-ticks)"',
    ),
    LookAlike(
        "a Chrome trace, but not one that TensorFlow's Timeline wrote; export the RunMetadata or .xplane.pb behind it",
        text=r'"traceEvents"\s*:|^\s*\[\s*\{[^\]]*"ph"\s*:',
    ),
)
