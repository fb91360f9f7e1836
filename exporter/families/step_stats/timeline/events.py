"""Stream the events of a Chrome trace."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import ijson

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.base.text import decode_blocks, shorten

Event = dict[str, Any]


def trace_events(blocks: Iterable[bytes]) -> Iterator[Event]:
    texts, tree, tokens = decode_blocks(blocks), _Tree(), ijson.sendable_list()
    parser, line, lines, size, unfinished = ijson.basic_parse_coro(tokens, use_float=True), 1, 0, 0, 0
    try:
        for text in _unquoted(texts):
            line, lines = line + lines, text.count("\n")
            size += len(data := text.encode())
            parser.send(data)
            events = tree.grow(tokens)
            tokens.clear()
            unfinished = 0 if events else unfinished + len(text)
            if unfinished > limits.TIMELINE_EVENT_BYTES:
                raise ValueError(f"one event is longer than the limit of {limits.TIMELINE_EVENT_BYTES >> 20} MiB")
            yield from events
        parser.close()
    except (ijson.JSONError, ValueError) as error:
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        if "premature EOF" in said or "Incomplete JSON" in said:
            raise DamagedInputError(
                f"the timeline is cut short at line {line + lines:,}, after {size:,} bytes"
            ) from None
        if "trailing garbage" in said:
            said = "more follows the timeline's end; save each one as a file of its own"
        where = f"between lines {line:,} and {line + lines:,}" if lines else f"in line {line:,}"
        where += f" (before byte {size:,})"
        raise DamagedInputError(f"{where}: {shorten(said.replace('(right here) ------^', ''))}") from None


def _unquoted(texts: Iterator[str]) -> Iterator[str]:
    """Unquote a timeline that was saved as one JSON string, as `json.dump` of TensorFlow's result does."""
    first = next(texts, "")
    if not first.lstrip().startswith('"'):
        return chain([first], texts)
    parts, size = [], 0
    for text in chain([first], texts):
        parts.append(text)
        if (size := size + len(text)) > limits.TEXT_BYTES:
            raise ValueError("saved as a quoted string, it is larger than the limit of 1 GiB")
    whole = json.loads("".join(parts))
    return (whole[at : at + 2**16] for at in range(0, len(whole), 2**16))


class _Tree:
    """Builds one event at a time. ijson's own builder needs memory quadratic in the nesting depth."""

    def __init__(self) -> None:
        self._stack: list[Any] = [[]]
        self._key = ""
        self._events: object = None  # identifies the array of events; no array stores its elements

    def grow(self, tokens: list[tuple[str, Any]]) -> list[Event]:
        """Return the events that these tokens complete."""
        stack, key, top, done = self._stack, self._key, self._stack[-1], list[Event]()
        for kind, value in tokens:
            if kind == "map_key":
                key = value
            elif kind == "end_map" or kind == "end_array":
                ended, top = stack.pop(), stack[-1]
                if top is self._events and kind == "end_map":
                    done.append(ended)
            elif kind == "start_map" or kind == "start_array":
                value = {} if kind == "start_map" else []
                if kind == "start_array" and (len(stack) == 1 or (len(stack) == 2 and key == "traceEvents")):
                    self._events = value
                elif type(top) is dict:
                    top[key] = value
                stack.append(top := value)
                if len(stack) > limits.NESTING + 1:
                    raise ValueError(f"it is nested more than {limits.NESTING} levels deep, which is the limit")
            elif type(top) is dict:
                top[key] = value
        self._key = key
        return done
