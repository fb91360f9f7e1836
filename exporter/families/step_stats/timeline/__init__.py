"""TensorFlow's timeline.json, read back into the StepStats that it renders."""

import json
import re
from collections.abc import Iterable, Iterator

from exporter.families.definition import Item, Kind, LookAlike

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


TIMELINE = Kind.rendered("timeline", "Timeline", _is_timeline, _read)

OTHER_TRACES = (
    LookAlike(
        "tfprof's Chrome trace, whose events have no op types; export the RunMetadata that tfprof was given",
        text=r'"(Op (scheduling|execution) threads: |Scope:\d)',
    ),
    LookAlike(
        "a Chrome trace, but not one that PyTorch, JAX or TensorFlow wrote; export any profile behind it",
        text=r'"traceEvents"\s*:|^\s*\[\s*\{[^\]]*"ph"\s*:',
    ),
)
