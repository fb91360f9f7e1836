"""Convert TensorFlow's timeline.json back into the StepStats that it was made from.

A merged file has no step numbers, so its steps count from 0. A step begins where the list of devices starts again, if
the ops before and after do not overlap in time. Steps that overlap count as one. Only the first step's devices are
named, and their order varies, so later steps' devices are matched by the names of their ops. Where matching fails, the
ops keep the file's device.

Overlapping steps and failed matches are reported as `uncertain_merge` in `recording_problems`. The exception is
overlapping steps with only one device and no dataflow arrows, which cannot be detected.
"""

import json
import re
from collections.abc import Iterable, Iterator

from exporter.families.inputs import InputKind, Item, LookAlike

_EVENTS = re.compile(r'(?:^\s*|"traceEvents"\s*:\s*)\[\s*')
_CUT_IN_FIRST_EVENT = re.compile(r'\{\s+"traceEvents": \[[^}]{0,200}\}?\s*')


def _is_timeline(text: str) -> bool:
    """Return whether the text is a timeline, whose first event names the Allocators process even without memory."""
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


TIMELINE = InputKind.of_json_trace("timeline", "Timeline", _is_timeline, _read)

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
