"""Protobuf text format to wire bytes, through protobuf's own parser."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import Any

from exporter import limits
from exporter.errors import DamagedInputError
from exporter.messages import message_class
from exporter.sources.kinds import NESTED_MODEL, NESTED_NODE, Kind, flatten_nested

OLD_FIELD_NAMES = {
    f"host_{name}": name for name in ("temp_memory_size", "persistent_memory_size", "persistent_tensor_alloc_ids")
}
# Parts of a RunMetadata that are not exported. Any other unknown field is an error.
UNEXPORTED = ("cost_graph", "partition_graphs", "function_graphs", "session_metadata")

STRING_OR_COMMENT = r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|#.*"""
_TOKEN = re.compile(rf"{STRING_OR_COMMENT}|[{{}}<>\[\]]|\b(?:{'|'.join((*OLD_FIELD_NAMES, *UNEXPORTED))})\b")


def encoding_of(data: bytes) -> str:
    return "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode_text(data: bytes) -> str:
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise DamagedInputError(f"byte {error.start:,} is not valid {error.encoding}; save it as UTF-8") from None


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _modernise(text: str) -> Iterator[str]:
    """Rename old fields and blank out unexported ones, keeping line numbers."""
    depth = copied = 0
    dropping = False
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word in "{<[":
            depth += 1
            if depth > limits.NESTING:
                raise DamagedInputError(f"line {line_at(text, token.start())}: nested more than {limits.NESTING} deep")
        elif word in "}>]":
            depth -= 1
            if dropping and depth == 0:
                yield "\n" * text.count("\n", copied, token.end())
                copied, dropping = token.end(), False
        elif word in UNEXPORTED and depth == 0 and not dropping:
            yield text[copied : token.start()]
            copied, dropping = token.start(), True
        elif word in OLD_FIELD_NAMES and not dropping:
            yield text[copied : token.start()] + OLD_FIELD_NAMES[word].rjust(len(word))
            copied = token.end()
    if depth > 0:
        raise DamagedInputError(f"line {line_at(text, len(text))}: the text ends inside a message; it is cut short")
    yield text[copied:]


def to_root(kind: Kind, fill: Callable[[Any], object], failures: tuple[type[Exception], ...]) -> bytes | memoryview:
    """Try each layout of a kind. If none fits, raise the error of the one that got furthest."""
    errors = []
    for proto in kind.protos:
        message = message_class(proto)()
        try:
            fill(message)
        except failures as error:
            errors.append((message.ByteSize(), error))
            continue
        if proto in (NESTED_MODEL, NESTED_NODE):
            return flatten_nested(message)
        return kind.to_root(memoryview(message.SerializeToString()))
    raise max(errors, key=lambda pair: pair[0])[1]


def shorten(error: object) -> str:
    text = " ".join(str(error).split())
    return text if len(text) <= 300 else f"{text[:100]} ... {text[-190:]}"


def parse_text(text: str, kind: Kind, first_line: int = 1) -> bytes | memoryview:
    from google.protobuf import text_format

    text = "".join(_modernise(text))
    try:
        return to_root(kind, lambda message: text_format.Parse(text, message), (text_format.ParseError, ValueError))
    except text_format.ParseError as error:
        line, reason = error.GetLine(), re.sub(r"^\d+(:\d+)? : ", "", str(error))
        where = f"line {line + first_line - 1}, column {error.GetColumn()}: " if line else ""
        raise DamagedInputError(where + shorten(reason)) from None
    except ValueError as error:
        raise DamagedInputError(shorten(error)) from None
