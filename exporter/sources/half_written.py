"""Match a half-written file with its whole version. A one-message file has no terminator, so a prefix can parse."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import google_crc32c

from exporter.base.errors import DamagedInputError, IncompleteInputError
from exporter.families.inputs import Item
from exporter.lake.records import SourceRecord
from exporter.protobuf import wire
from exporter.sources import payloads
from exporter.sources.content import BINARY, TEXT, Content

_TOP_LEVEL_LINE = re.compile(rb"\n(?=\w)")
_COPIED_BYTES = 2**18  # google_crc32c takes no memoryview
_MOST_CUTS = 256  # a profile has one for each plane


def with_shorter(found: list[wire.Payload], data: wire.Payload, content: Content, size_before: int) -> list[Item]:
    """Return the file's messages. The message that was last at `size_before` carries its earlier, shorter version."""
    items = list(map(Item, found))
    if 0 < size_before < len(data):
        with suppress(DamagedInputError, IncompleteInputError):
            before = list(payloads.in_file(memoryview(data)[:size_before], content))
            if 0 < len(before) <= len(items):
                items[len(before) - 1] = Item(found[len(before) - 1], shorter=before[-1])
    return items


def cuts(data: wire.Payload, content: Content) -> str:
    """Return SIZE:CRC for each prefix of a file that ends between two of its top-level fields."""
    found, start, crc = [], 0, 0
    in_text = (match.end() for match in _TOP_LEVEL_LINE.finditer(data)) if content.container == TEXT else ()
    for end in islice(_field_ends(memoryview(data)) if content.container == BINARY else in_text, _MOST_CUTS):
        crc, start = _extend(crc, data, start, end), end
        found.append(f"{end}:{crc:x}")
    return " ".join(found)


def check_not_cut(data: wire.Payload, previous: SourceRecord) -> None:
    """Raise if `data` is a prefix of what was exported before, as happens while a file is being copied over."""
    known = previous.cuts.split()
    if (
        any(cut.startswith(f"{len(data)}:") for cut in known)
        and f"{len(data)}:{_extend(0, data, 0, len(data)):x}" in known
    ):
        raise IncompleteInputError(
            f"it ends at byte {len(data):,}, but was exported whole before; the file may still be being written"
        )


def _extend(crc: int, data: wire.Payload, start: int, end: int) -> int:
    for at in range(start, end, _COPIED_BYTES):
        crc = google_crc32c.extend(crc, bytes(data[at : min(at + _COPIED_BYTES, end)]))
    return crc


def _field_ends(data: memoryview) -> Iterator[int]:
    at = 0
    with suppress(wire.WireError):
        while True:
            _, kind, size, at = wire.read_field(data, at)
            at += 0 if kind == wire.VARINT else size
            if at >= len(data):
                return
            yield at
