"""Group the host's markers into steps, and find each step's kind. The rules are in docs/profiles.md."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby

from exporter.families.xspace.events import Events
from exporter.families.xspace.outline import Line

_NUMBER = re.compile(r"[\W_]*(?:(?<![A-Za-z\d])\d+|(?<!\d)\d+$)")
_OF_KERAS = "Profiled batch"  # always a whole step, even if each epoch has only one
_EVALUATION = re.compile(r"(?i)(?<![a-z])(eval|valid|val(?![a-z])|test|predict|infer)")


@dataclass
class Marked:
    """A marker with its nested markers, or a whole step."""

    number: int
    kind: str | None
    line: Line
    start: int
    end: int
    rows: list[int]
    epoch: int | None  # anything that tells two uses of a number apart


def without_number(name: str | None) -> str | None:
    """Return "train" for "train 7"."""
    return _NUMBER.sub("", name or "").strip() or None


def may_be_one_kind(one: str | None, other: str | None) -> bool:
    return bool(_EVALUATION.search(one or "")) == bool(_EVALUATION.search(other or ""))


def marked_steps(events: Events) -> list[Marked]:
    """Return the steps. Markers of one kind and number form one step if they overlap or are consecutive."""
    steps, latest = list[Marked](), dict[tuple[int, str | None], Marked]()
    last, last_on_line = None, dict[Line, Marked]()
    for part in _with_kinds(_outermost(events)):
        step = latest.get((part.number, part.kind))
        follows = step is last or step is last_on_line.get(part.line)
        if step and (part.start < step.end or (follows and part.epoch == step.epoch)):
            step.end = max(step.end, part.end)
            step.rows += part.rows
        else:
            steps.append(step := part)
        last = last_on_line[part.line] = latest[part.number, part.kind] = step
    return steps


def _outermost(events: Events) -> list[Marked]:
    """Return the outermost markers. Nesting is per thread, since two threads may each run a loop."""
    parts, latest = list[Marked](), dict[Line, Marked]()
    spans = map(events.span, events.rows(events.kinds.is_host_marker))
    for start, end, row in sorted(spans, key=lambda span: (span.start, -span.end)):
        kind = events.kind(row)
        if (outer := latest.get(kind.line)) and start < outer.end and end <= outer.end:
            outer.rows.append(row)
        else:
            epoch = row if kind.name == _OF_KERAS else events.number("epoch_num", row)
            parts.append(Marked(events.numbers("step_num")[row], kind.name, kind.line, start, end, [row], epoch))
            latest[kind.line] = parts[-1]
    return parts


def _drop_numbers(parts: list[Marked]) -> None:
    """Strip the number from names that only one step has, such as "train 7".

    The number is stripped if other names differ only in their number, or if it is the step's own number.
    """
    numbers = defaultdict[str | None, set[int]](set)
    for part in parts:
        numbers[part.kind].add(part.number)
    stems = {name: without_number(name) or "step" for name, some in numbers.items() if len(some) == 1}
    alike = Counter(stems.values())
    for part in (part for part in parts if part.kind in stems):
        if alike[stems[part.kind]] > 1 or str(part.number) in re.findall(r"\d+", part.kind or ""):
            part.kind = stems[part.kind]


def _with_kinds(parts: list[Marked]) -> list[Marked]:
    """Set each marker's kind. Names that mostly share a step, like "fwd_bwd" and "update", get the first name."""
    _drop_numbers(parts)
    by_thread = groupby(sorted(parts, key=lambda part: part.line[:2]), lambda part: (part.line, part.number))
    turns = [[*dict.fromkeys(part.kind for part in some)] for _, some in by_thread]
    turns_of = defaultdict[str | None, set[int]](set)
    for turn, names in enumerate(turns):
        for name in names:
            turns_of[name].add(turn)

    def go_together(one: str | None, other: str | None) -> bool:
        shared = len(turns_of[one] & turns_of[other])
        return may_be_one_kind(one, other) and 2 * shared >= max(len(turns_of[one]), len(turns_of[other]))

    kinds = dict[str | None, str | None]()
    for names in sorted(turns, key=len, reverse=True):  # the profile may begin within a step
        before = dict[str | None, None]()
        for name in names:
            if name not in kinds:
                kinds[name] = next((kind for kind in before if go_together(kind, name)), name)
            before[kinds[name]] = None
    for part in parts:
        part.kind = kinds[part.kind]
    return parts
