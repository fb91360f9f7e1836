"""Tell what a text holds from the field names in its first lines."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from exporter.base.errors import DamagedInputError, ForeignTraceError, NotAnInputError
from exporter.base.text import decode_text, line_at
from exporter.families.inputs import InputKind
from exporter.families.registry import BLANK_KIND, KINDS, LOOK_ALIKES
from exporter.protobuf.pool import descriptor
from exporter.sources.content import JSON, JSON_TRACE, PRINTED, TEXT, Content

_TEXT_KEY = re.compile(r"""\"(?:[^"\\\n]|\\.)*"|#.*|\b([A-Za-z_]\w*)\s*[:{<]""")
_JSON_KEY = re.compile(r'[{,]\s*"([^"\d-][^"]*)"\s*:')
_FENCE = re.compile(r"(?m)^ {0,3}(?:```|~~~).*\n")
_LEAST_SHARE_KNOWN = 0.8


def recognise_text(head: bytes, wanted: InputKind | None, named: bool) -> Content | None:
    # Binary protobuf has control bytes at once. Test only the start, since text may be damaged further on, and allow
    # the colour codes and backspaces of logs.
    if re.search(r"[\x00-\x06\x0e-\x19]", decode_text(head[:1028], errors="replace")[:256]):
        return None
    text = decode_text(head, errors="replace")
    for kind in KINDS.values():
        if kind.printout and kind.printout.is_in(text):
            return Content(PRINTED, kind)
    if (fence := _FENCE.search(text)) and _recognise(text[fence.end() :], wanted, named):
        raise DamagedInputError(
            f"line {line_at(text, fence.start())} opens a Markdown code fence; save only what stands inside it"
        )
    return _recognise(text, wanted, named)


def _recognise(text: str, wanted: InputKind | None, named: bool) -> Content | None:
    opening = text.lstrip()[:1]
    if opening in ("{", "[", '"'):
        unquoted = _unquoted(text)
        if content := _recognise_json_trace(unquoted.lstrip().lstrip('"')):
            return content
        container, keys = JSON, _JSON_KEY.findall(unquoted)
    else:
        container, keys = TEXT, [key for key in _TEXT_KEY.findall(text) if key]
    if not keys:
        return Content(JSON, BLANK_KIND) if named and text.split() == ["{}"] else None
    for other in LOOK_ALIKES:
        if keys[0] in other.first_keys:
            raise NotAnInputError(f"it is {other.what}")
    first, names = _plain(keys[0]), _all_plain(keys)
    for kind in sorted(KINDS.values(), key=lambda kind: kind is not wanted):
        own, nested = _field_names(kind)
        if first not in own:
            continue
        fits = len(names & nested) >= _LEAST_SHARE_KNOWN * len(names)
        # An array of objects with similar keys is more often someone's notes than a dump.
        telling = not names.isdisjoint(_with_old_names(kind, kind.telling_keys)) and (named or opening != "[")
        if first in _all_plain(kind.sure_keys) or (fits and (telling or kind is wanted)):
            return Content(container, kind)
    return None


def _recognise_json_trace(text: str) -> Content | None:
    for kind in KINDS.values():
        if kind.json_trace and kind.json_trace.is_in(text):
            return Content(JSON_TRACE, kind)
    for other in LOOK_ALIKES:
        if other.text and re.search(other.text, text):
            raise ForeignTraceError(f"it is {other.what}")
    return None


def _plain(key: str) -> str:
    """Return a key in a form that is the same for snake_case and camelCase."""
    return key.replace("_", "").lower()


def _all_plain(keys: Iterable[str]) -> set[str]:
    return set(map(_plain, keys))


def _with_old_names(kind: InputKind, fields: Iterable[str]) -> set[str]:
    names = set(fields)
    return _all_plain([*names, *(old for old, new in kind.renamed.items() if new in names)])


@cache
def _field_names(kind: InputKind) -> tuple[set[str], set[str]]:
    """Return the names of a kind's own fields, and of those at any depth."""
    seen: set[Any] = set()

    def walk(message: Any) -> Iterator[str]:
        seen.add(message)
        for field in message.fields:
            yield field.name
            if field.message_type and field.message_type not in seen:
                yield from walk(field.message_type)

    roots = [descriptor(shape.proto) for shape in kind.shapes]
    own = [field.name for root in roots for field in root.fields]
    return _with_old_names(kind, own), _with_old_names(kind, (name for root in roots for name in walk(root)))


def _unquoted(text: str) -> str:
    """Unescape JSON that was saved as a string, enough for its keys to be found."""
    return re.sub(r"\\[nrt]", " ", text).replace('\\"', '"')
