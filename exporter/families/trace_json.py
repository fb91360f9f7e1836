"""Read a trace in the Trace Event Format a few megabytes at a time, with its times exact to the nanosecond."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.base.loops import Bytes, LongsOut, compiled
from exporter.base.text import shorten
from exporter.protobuf.wire import Payload
from exporter.tables.columns import UNKNOWN, filled

CHUNK_BYTES = 8 * 2**20

_QUOTE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _BACKSLASH = 34, 43, 44, 45, 46, 48, 57, 92
_LOWER_CASE, _OPENS, _CLOSES, _EXPONENT, _NULL = 32, 123, 125, 101, 110  # with that bit set, [ is { and E is e
_LATEST_NS = 4 * 10**18  # so that a start plus a length fits 64 bits
_TOO_DEEP = -1
_START = re.compile(rb"\s*\{")
_EVENTS = re.compile(rb'\s*"traceEvents"\s*:\s*\[')
_BLANKS = re.compile(rb"\s*")
_UNESCAPED = (
    ". That is how PyTorch writes a name with a quote, a backslash or a line break. Mend that line, or keep such "
    "characters out of record_function names, or save the trace with use_python_export=True"
)
_ABSENT = msgspec.Raw()


class Event(msgspec.Struct, gc=False):
    """The event fields that Kineto and XLA write. `Raw` fields stay undecoded JSON."""

    ph: str | None = None
    cat: str | None = None
    name: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    bp: str | None = None
    s: str | None = None
    id: msgspec.Raw = _ABSENT
    ts: msgspec.Raw = _ABSENT
    dur: msgspec.Raw = _ABSENT
    args: msgspec.Raw = _ABSENT


_EVENT_LIST, _MEMBERS = msgspec.json.Decoder(list[Event]), msgspec.json.Decoder(dict[str, msgspec.Raw])


class TraceJson:
    """Reads a trace's events in chunks. Afterwards, `header` has the top-level keys other than traceEvents."""

    def __init__(self, data: Payload) -> None:
        self._data = memoryview(data)
        self.events_read = 0  # before the latest chunk
        self.header: dict[str, msgspec.Raw] = {}

    def chunks(self) -> Iterator[list[Event]]:
        if not (start := _START.match(self._data)):
            raise DamagedInputError("it is no JSON object; save the trace as the profiler wrote it")
        at = start.end()
        while True:
            if events := _EVENTS.match(self._data, at):
                end = events.end() - 1
                while self._data[end] != ord("]"):
                    chunk, end = self._decode(_EVENT_LIST, b"[]", end + 1, CHUNK_BYTES)
                    yield chunk
                    self.events_read += len(chunk)
                end = self._past_blanks(end + 1)
            else:
                members, end = self._decode(_MEMBERS, b"{}", at, 0)
                self.header |= members
            if end == len(self._data):
                raise self._cut_short()
            if self._data[end] != ord(","):
                break
            at = end + 1
        if self._data[end] != ord("}") or self._past_blanks(end + 1) < len(self._data):
            raise DamagedInputError(f"{self._place(end)}: more follows the trace's end; save each as a file of its own")

    def nanoseconds(self, microseconds: Sequence[msgspec.Raw]) -> LongsOut:
        """Convert one time field of the latest chunk's events to nanoseconds. A missing time becomes UNKNOWN."""
        found = filled(len(microseconds), UNKNOWN)
        if (wrong := _parse_times(b",".join([*microseconds, b""]), found)) < len(found):
            text = shorten(bytes(microseconds[wrong]).decode(errors="replace"))
            raise DamagedInputError(f"event {self.events_read + wrong + 1:,} has a time that cannot be one: {text}")
        return found

    def _decode(self, decoder: Any, brackets: bytes, start: int, least: int) -> tuple[Any, int]:
        """Decode some whole items of an array or an object. Return them, and where they end."""
        window = self._data[start : start + least + limits.TRACE_EVENT_BYTES]
        if (size := _find_end(window, least, limits.NESTING)) == _TOO_DEEP:
            raise DamagedInputError(f"after {self._place(start)}, it is nested more than {limits.NESTING} levels deep")
        is_whole = size < len(window)
        closing = brackets[1:] if is_whole and window[size] == _COMMA else window[size : size + 1]
        try:
            return decoder.decode(b"".join([brackets[:1], window[:size], closing])), start + size
        except msgspec.ValidationError as error:
            said = re.sub(
                r"`\$\[(\d+)\]\.?(\w*)`", lambda m: f"event {self.events_read + int(m[1]) + 1:,} {m[2]}", str(error)
            )
            raise DamagedInputError(shorten(said)) from None
        except msgspec.DecodeError as error:
            if found := re.search(r": (.*) \(byte (\d+)\)", str(error)):
                raise self._malformed(start + int(found[2]) - 1, found[1]) from None
        if start + len(window) == len(self._data):
            raise self._cut_short()
        limit = f"the limit of {limits.TRACE_EVENT_BYTES >> 20} MiB"
        raise DamagedInputError(f"after {self._place(start)}, one event or key is longer than {limit}")

    def _malformed(self, at: int, reason: str) -> DamagedInputError:
        before = bytes(self._data[max(0, at - 2000) : at])
        key = re.findall(rb'"([\w ]+)"\s*:\s*("?)', before)[-1:]
        hint = _UNESCAPED if key and key[0][1] and not re.search(rb"[}\]]\s*,?\s*$", before) else ""
        near = shorten(bytes(self._data[max(0, at - 60) : at + 30]).decode(errors="replace"))
        return DamagedInputError(f"{self._place(at)} is not valid JSON ({reason}), near {near!r}{hint}")

    def _cut_short(self) -> DamagedInputError:
        return DamagedInputError(f"the trace is cut short at {self._place(len(self._data))}; copy it again, whole")

    def _place(self, at: int) -> str:
        blocks = (self._data[start : min(at, start + CHUNK_BYTES)] for start in range(0, at, CHUNK_BYTES))
        lines = sum(bytes(block).count(b"\n") for block in blocks)
        return f"line {lines + 1:,} (byte {at:,})"

    def _past_blanks(self, at: int) -> int:
        return blanks.end() if (blanks := _BLANKS.match(self._data, at)) else at


@compiled
def _find_end(data: Bytes, least: int, deepest: int) -> int:
    """Return the offset of the first top-level comma from `least` on, else of the closing bracket, else the length."""
    at = depth = 0
    while at < len(data):
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while at < len(data) and data[at] != _QUOTE:
                at += 2 if data[at] == _BACKSLASH else 1
        elif byte | _LOWER_CASE == _OPENS:
            depth += 1
            if depth > deepest:
                return _TOO_DEEP
        elif byte | _LOWER_CASE == _CLOSES:
            depth -= 1
            if depth < 0:
                return at
        elif byte == _COMMA and not depth and at >= least:
            return at
        at += 1
    return len(data)


@compiled
def _parse_times(text: Bytes, found: LongsOut) -> int:
    """Parse microseconds into `found` as nanoseconds, and return how many precede the first invalid one.

    Each number ends with a comma, and may be in quotes.
    """
    at = 0
    for row in range(len(found)):
        if text[at] == _NULL:
            at += 4
        if text[at] != _COMMA:
            at += text[at] == _QUOTE
            sign = -1 if text[at] == _MINUS else 1
            at += sign < 0
            first, value, power, is_fraction = at, 0, 3, 0
            while _ZERO <= text[at] <= _NINE or (text[at] == _POINT and not is_fraction):
                if text[at] == _POINT:
                    is_fraction = 1
                elif value <= _LATEST_NS // 10:
                    value, power = 10 * value + text[at] - _ZERO, power - is_fraction
                else:
                    power += 1 - is_fraction
                at += 1
            if text[at] | _LOWER_CASE == _EXPONENT:
                way, exponent = -1 if text[at + 1] == _MINUS else 1, 0
                at += 2 if way < 0 or text[at + 1] == _PLUS else 1
                while _ZERO <= text[at] <= _NINE:
                    exponent, at = min(1000, 10 * exponent + text[at] - _ZERO), at + 1
                power += way * exponent
            while power > 0 and value <= _LATEST_NS // 10:
                value, power = 10 * value, power - 1
            while power < 0:
                value, power = (value + (5 if power == -1 else 0)) // 10, power + 1
            if at == first or power or value > _LATEST_NS or text[at + (text[at] == _QUOTE)] != _COMMA:
                return row
            found[row], at = sign * value, at + (text[at] == _QUOTE)
        at += 1
    return len(found)
