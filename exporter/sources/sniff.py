"""Tell what a file holds, and in which container, from its name and first bytes.

The content is detected from its first 64 KiB, since names mislead and a wrong message type often parses without error.
An unknown field is skipped in binary, and is an error in text and JSON, where it is more likely a typo.
"""

import re

from exporter.base import limits
from exporter.base.errors import DamagedInputError, ForeignTraceError, IncompleteInputError, NotAnInputError
from exporter.families.inputs import InputKind, Shape
from exporter.families.registry import BLANK_KIND, FAMILIES, KINDS, LOOK_ALIKES
from exporter.protobuf import wire
from exporter.protobuf.survey import survey
from exporter.sources import framing, riegeli
from exporter.sources.content import BINARY, DELIMITED, RIEGELI, TFRECORD, Content
from exporter.sources.file import HEAD_BYTES, SourceFile
from exporter.sources.names import ARCHIVE_ENDING, no_input_by_name, promises_input
from exporter.sources.text_keys import recognise_text

Start = tuple[memoryview, bool]  # the first bytes of a message, and whether they are all of it

_ENVELOPED = {kind.envelope: Content(kind.envelope.container, kind) for kind in KINDS.values() if kind.envelope}
_JOINED = next(Content(RIEGELI, kind) for kind in KINDS.values() if kind.joining)
_PACKED = re.compile(rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|.{257}ustar(\x0000|  \x00)", re.DOTALL)
_PACKED_ENDING = re.compile(rf"{ARCHIVE_ENDING.pattern}|\.(7z|rar|t?bz2|t?xz)$", re.IGNORECASE)
_UNPACK = (
    "it is an archive or compressed, in a way that is not read; unpack it first. Files that end in .zip, .tar, "
    ".tar.gz, .tgz or .tar.zst are read as they are, unless they lie inside another archive"
)


def sniff(file: SourceFile, wanted: InputKind | None) -> Content:
    """Return a file's container and kind, or raise NotAnInputError or DamagedInputError to say why it has none."""
    if file.has_original and not file.named:
        raise NotAnInputError("it was made from the profile beside it")
    head = file.head()
    is_whole = len(head) < HEAD_BYTES
    by_name = next((content for envelope, content in _ENVELOPED.items() if envelope.file_mark in file.name), None)
    if by_name and len(head) < framing.TFRECORD_HEADER.size:
        return by_name
    if ".tfrecord" in file.name and 0 < len(head) < framing.TFRECORD_HEADER.size:
        return Content(TFRECORD, BLANK_KIND)  # incomplete, and sniffed again when it has grown
    is_riegeli_by_name = ".riegeli" in file.name and promises_input(file.name)
    if not head and is_riegeli_by_name:
        raise IncompleteInputError("it is empty; the file may still be being written")
    if not head:
        for family in FAMILIES.values():
            if family.files.if_empty and family.files.names and re.search(family.files.names, file.name):
                raise IncompleteInputError(family.files.if_empty)
        if file.named or promises_input(file.name):
            return Content(BINARY, BLANK_KIND)
        raise NotAnInputError("it is empty")
    if _PACKED.match(head) and not no_input_by_name(file.name) and not framing.is_tfrecord(head):
        raise (ForeignTraceError if _PACKED_ENDING.search(file.name) else NotAnInputError)(_UNPACK)
    if framing.is_tfrecord(head):
        content = by_name or _sniff_tfrecord(head, wanted, file.named)
    elif riegeli.SIGNATURE.startswith(head[: len(riegeli.SIGNATURE)]):
        if not (file.named or promises_input(file.name)):
            raise NotAnInputError("it is a Riegeli file whose name does not say that it holds a profile")
        content = _JOINED
    elif not (content := recognise_text(head, wanted, file.named)):
        starts = {BINARY: (memoryview(head), is_whole), DELIMITED: _first_delimited(head, is_whole)}
        content = sniff_binary({name: start for name, start in starts.items() if start}, wanted, file.named)
    if content is None:
        raise _unrecognised(file.name, head, wanted, should_be_stream=by_name is not None or is_riegeli_by_name)
    if wanted and file.named and content.kind is not wanted:
        raise DamagedInputError(f"it holds {content.kind.title}, but --kind says {wanted.title}")
    return content


def _unrecognised(name: str, head: bytes, wanted: InputKind | None, should_be_stream: bool) -> Exception:
    if what := no_input_by_name(name):
        return NotAnInputError(f"it is {what}")
    if should_be_stream:
        return DamagedInputError("the record at byte 0 has a bad checksum, so the file is not what its name says")
    if head.count("\ufffd".encode()) > 8:
        cause = "it is full of U+FFFD, so a tool has saved it as text; copy it again in binary mode"
    elif wanted:
        cause = f"it does not parse as {wanted.title}"
    else:
        cause = "its content is no message that steplake knows; if it should be, say which with --kind"
    return DamagedInputError(cause) if promises_input(name) else NotAnInputError(cause)


def _fits(shape: Shape, start: Start) -> bool:
    found = survey(shape.proto, *start)
    return shape.signature(found) and not found.broken


def _sniff_tfrecord(head: bytes, wanted: InputKind | None, named: bool) -> Content | None:
    at = size = 0
    while not size and framing.is_tfrecord(head[at:]):  # untraced steps are empty records
        size, _ = framing.TFRECORD_HEADER.unpack_from(head, at)
        at += framing.TFRECORD_HEADER.size + (0 if size else 4)
    record = memoryview(head)[at : at + size]
    if not record:
        return None if size else Content(TFRECORD, wanted or BLANK_KIND)
    start = record, len(record) == size
    enveloped = next((content for envelope, content in _ENVELOPED.items() if _fits(envelope.shape, start)), None)
    return enveloped or sniff_binary({TFRECORD: start}, wanted, named)


def _first_delimited(head: bytes, is_whole: bool) -> Start | None:
    try:
        size, at = wire.read_varint(head, len(head) - len(head.lstrip(b"\0")))
    except wire.WireError:
        return None
    record = memoryview(head)[at : at + size]
    return (record, is_whole or len(record) == size) if size <= limits.MESSAGE_BYTES else None


def sniff_binary(starts: dict[str, Start], wanted: InputKind | None, named: bool) -> Content | None:
    """Return the container and kind that fit best, or None. `starts` has each candidate container's first message."""
    recognised: dict[Content, int] = {}
    parses_as_wanted = None
    for container, start in starts.items():
        for kind in KINDS.values():
            for shape in kind.shapes if not kind.lone or kind is wanted else ():
                found, content = survey(shape.proto, *start), Content(container, kind)
                if shape.signature(found) and found.unknown * 4 <= found.fitting:
                    recognised[content] = found.fitting - 4 * found.unknown - 4 * found.broken
                    if found.is_clean and found.fitting > 40 and not wanted:
                        return content
                if kind is wanted and found.is_clean and found.fitting:
                    parses_as_wanted = parses_as_wanted or content
    if parses_as_wanted and (named or not recognised):
        return parses_as_wanted
    best = [content for content, score in recognised.items() if score == max(recognised.values())]
    if len({content.kind for content in best}) > 1 and not parses_as_wanted:
        titles = " or ".join(content.kind.title for content in best)
        raise DamagedInputError(f"it could be {titles}; say which with --kind")
    if best:
        return parses_as_wanted if parses_as_wanted in best else best[0]
    for start in starts.values():
        for other in LOOK_ALIKES:
            if other.shape and _fits(other.shape, start):
                raise NotAnInputError(f"it is {other.what}")
        for kind in KINDS.values():
            if kind.lone and not wanted and any(_fits(shape, start) for shape in kind.shapes):
                raise NotAnInputError(f"it may be a lone {kind.title}; if so, give --kind {kind.name}")
    return None
