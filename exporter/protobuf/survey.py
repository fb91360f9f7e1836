"""Detect the type of protobuf bytes from their structure, since a wrong type often parses without error."""

from dataclasses import dataclass, field
from typing import Any

from exporter.protobuf import wire
from exporter.protobuf.pool import descriptor, is_repeated

_ENOUGH_FIELDS = 80
_DEEPEST = 12


@dataclass
class Survey:
    """How the first fields of some bytes fit one message type."""

    seen: dict[str, str] = field(default_factory=dict)  # paths that fit, with the text of strings
    fitting: int = 0
    unknown: int = 0
    broken: bool = False  # a field had the wrong type, or was no protobuf

    @property
    def is_clean(self) -> bool:
        return not self.broken and not self.unknown

    def has(self, *paths: str) -> bool:
        return all(path in self.seen for path in paths)

    def text(self, path: str) -> str:
        return self.seen.get(path, "")


def survey(proto: str, data: memoryview, is_whole: bool) -> Survey:
    found = Survey()
    try:
        _visit(descriptor(proto), data, is_whole, "", found)
    except (wire.WireError, UnicodeDecodeError):
        found.broken = True
    return found


def _wire_type(known: Any) -> int:
    if known.type in (known.TYPE_STRING, known.TYPE_BYTES, known.TYPE_MESSAGE):
        return wire.LENGTH
    if known.type in (known.TYPE_DOUBLE, known.TYPE_FIXED64, known.TYPE_SFIXED64):
        return wire.FIXED64
    return wire.FIXED32 if known.type in (known.TYPE_FLOAT, known.TYPE_FIXED32, known.TYPE_SFIXED32) else wire.VARINT


def _visit(message: Any, data: memoryview, is_whole: bool, prefix: str, found: Survey) -> None:
    at = 0
    while at < len(data) and found.fitting + found.unknown < _ENOUGH_FIELDS:
        try:
            number, kind, size, at = wire.read_field(data, at)
        except wire.CutShortError:
            found.broken |= is_whole
            return
        size = 0 if kind == wire.VARINT else size
        value, at = data[at : at + size], at + size
        found.broken |= is_whole and len(value) < size
        known = message.fields_by_number.get(number)
        if known is None:
            found.unknown += 1
            continue
        if kind != _wire_type(known) and not (kind == wire.LENGTH and is_repeated(known)):
            raise wire.WireError("a field has another type")
        text = ""
        if known.type == known.TYPE_STRING and len(value) == size:
            text = str(value, "utf-8")
            if not text.isprintable():  # more likely a message than a name
                found.unknown += 1
                continue
        found.fitting += 1
        path = prefix + known.name
        found.seen[path] = found.seen.get(path) or text
        if known.message_type and known.message_type.fields and path.count(".") < _DEEPEST:
            _visit(known.message_type, value, len(value) == size, f"{path}.", found)
