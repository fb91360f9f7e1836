"""The one place where a file's bytes become text."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from exporter.base.errors import DamagedInputError

# Control characters, line separators, bidirectional controls, and surrogates that stand for undecodable bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape characters that a terminal or a browser would act on, since op and run names are untrusted."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Read UTF-8 or UTF-16, as editors and shells save them."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        raise _not_text(error) from None


def decode_blocks(blocks: Iterable[bytes]) -> Iterator[str]:
    """Like `decode_text`, a block at a time."""
    first, size = next(blocks := iter(blocks), b""), 0
    decoder = codecs.getincrementaldecoder(json.detect_encoding(first))()
    for block in chain([first], blocks, [b""]):
        size += len(block)
        try:
            if text := decoder.decode(block, final=not block):
                yield text
        except UnicodeDecodeError as error:
            raise _not_text(error, size - len(error.object)) from None


def _not_text(error: UnicodeDecodeError, offset: int = 0) -> DamagedInputError:
    return DamagedInputError(f"byte {offset + error.start:,} is not valid {error.encoding}; save it as UTF-8")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def shorten(error: object) -> str:
    """Return an error message as one short line, since a parser's message may quote a whole file."""
    text = " ".join(str(error).split())
    return text if len(text) <= 300 else f"{text[:100]} ... {text[-190:]}"


def is_unicode(text: str) -> bool:
    """Return whether a text is valid Unicode. Bytes that the locale could not decode arrive as lone surrogates."""
    return text.encode(errors="replace").decode() == text
