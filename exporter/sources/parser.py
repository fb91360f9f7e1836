"""Cut one file into messages, whatever its container, and give each message its step."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError

from exporter.base import limits
from exporter.base.errors import DamagedInputError, IncompleteInputError
from exporter.families.inputs import InputKind, Item
from exporter.families.message import Message
from exporter.families.registry import family_of
from exporter.lake.records import SourceRecord, fingerprint
from exporter.protobuf import wire
from exporter.sources import framing, half_written, payloads, riegeli
from exporter.sources.content import BINARY, DELIMITED, JSON_LINES, JSON_TRACE, RIEGELI, TFRECORD, Content
from exporter.sources.cursor import ANCHOR_BYTES, BLOCK_BYTES
from exporter.sources.file import HEAD_BYTES, SourceFile
from exporter.sources.names import step_in

_STREAMS = {TFRECORD: framing.tfrecords, DELIMITED: framing.delimited, JSON_LINES: framing.json_lines}


class FileParser:
    """Parses one file. The public attributes record progress, and mean the same as in `SourceRecord`."""

    def __init__(self, file: SourceFile, previous: SourceRecord | None) -> None:
        self._file, self._previous = file, previous
        self.offset = self.records = self.messages = self.exported = 0
        self.anchor = self.culprit = ""
        self.step_from_name = bool(previous and previous.step_from_name)
        # For a file that is read whole: its size and `cuts` when it last gave a trace, and after this read.
        self.parsed_before = (previous.last_parsed_bytes, previous.cuts) if previous else (0, "")
        self.parsed = self.parsed_before

    def resume(self, old: SourceRecord) -> None:
        self.offset, self.anchor = old.offset, old.anchor
        self.records, self.messages, self.exported = old.records, old.messages, old.exported

    def parse(self, content: Content) -> Iterator[list[Message]]:
        """Yield the messages of each record."""
        if content.is_enveloped or content.container in _STREAMS:
            return self._parse_records(content)
        others = {JSON_TRACE: self._parse_json_trace, RIEGELI: self._parse_riegeli}
        return others.get(content.container, self._parse_whole)(content)

    def is_json_lines(self) -> bool:
        with self._file.open() as cursor, suppress(IncompleteInputError):
            line = cursor.read_line(limits.TEXT_BYTES)
            is_first_being_written = ".jsonl" in self._file.name and re.fullmatch(rb"\{[^\r\n]*", line) is not None
            return is_first_being_written or framing.is_line_of_json(line)
        return False

    def _parse_records(self, content: Content) -> Iterator[list[Message]]:
        compressed = self._file.codec is not None
        was_numbered = self._previous and self._previous.records > 0  # the first message's step must not change
        if compressed and content.container in (DELIMITED, JSON_LINES):
            self._check_compression()
        container, size = TFRECORD if content.is_enveloped else content.container, self._file.info.size
        with self._file.open(max(0, self.offset - ANCHOR_BYTES), is_checked=container == TFRECORD) as cursor:
            cursor.read(self.offset - cursor.offset)
            for start, record in _STREAMS[container](cursor):
                if self.records == 0 and not content.is_enveloped and not was_numbered:
                    self.step_from_name |= cursor.is_at_end(but_for_blanks=content.container == JSON_LINES)
                try:
                    found = self._to_messages(content.kind, payloads.in_record(record, content), start)
                except (DamagedInputError, DecodeError, wire.WireError) as error:
                    self.culprit = fingerprint(record)
                    raise DamagedInputError(f"record {self.records + 1:,}, at byte {start:,}: {error}") from None
                self.records += 1
                if self.records > limits.RECORDS_FREE + min(cursor.offset, size) // limits.BYTES_PER_ROW:
                    raise DamagedInputError(
                        f"by byte {start:,} it holds more empty or repeated records than the limit allows"
                    )
                if not compressed:
                    self.offset, self.anchor = cursor.offset, fingerprint(cursor.recent)
                if found:
                    yield found

    def _check_compression(self) -> None:
        """Read to the end to verify the compressor's checksum, since these records have no checksums of their own."""
        with self._file.open() as cursor, suppress(IncompleteInputError):
            while cursor.read(BLOCK_BYTES):
                pass

    def _parse_whole(self, content: Content) -> Iterator[list[Message]]:
        file = self._file
        most = limits.MESSAGE_BYTES if content.container == BINARY else limits.TEXT_BYTES
        framing.check_size(file.info.size, most)
        with file.open() as cursor:
            data = framing.read_whole(cursor, most)
        self._file.check_unchanged()
        if self._previous:
            half_written.check_not_cut(data, self._previous)
        found: list[wire.Payload] = []
        fault = None
        try:
            found.extend(payloads.in_file(data, content))
        except (DamagedInputError, IncompleteInputError) as error:
            fault, self.culprit = error, fingerprint(data)
        self.step_from_name |= len(found) == 1 and not fault
        self.records = len(found)
        items = half_written.with_shorter(found, data, content, self.parsed_before[0])
        if (messages := self._to_messages(content.kind, items, 0)) and not fault:
            self.parsed = len(data), half_written.cuts(data, content)
        yield messages
        if fault:
            raise fault

    def _parse_json_trace(self, content: Content) -> Iterator[list[Message]]:
        assert content.kind.json_trace
        try:
            with self._file.open() as cursor:
                count, items = content.kind.json_trace.read(iter(lambda: cursor.read(HEAD_BYTES), b""))
        except IncompleteInputError as error:
            raise DamagedInputError(str(error)) from None
        finally:
            self._file.check_unchanged()
        self.step_from_name |= count == 1
        self.records = count
        for item in items:
            yield self._to_messages(content.kind, [item], 0)

    def _parse_riegeli(self, content: Content) -> Iterator[list[Message]]:
        with self._file.open(is_checked=True) as cursor:
            item, self.records, fault = payloads.joined(riegeli.records(cursor), content.kind)
        yield self._to_messages(content.kind, [item], 0)
        if fault:
            raise fault

    def _to_messages(self, kind: InputKind, items: Iterable[Item], offset: int) -> list[Message]:
        family, url = family_of(kind), self._file.url
        found = []
        for item in items:
            if not family.is_empty(item.data):
                step, origin = self._step(item) if family.has_step else (None, None)
                told = item.tag, item.wall_time, item.is_converted, item.doubt, item.stages, item.shorter
                found.append(Message(family.name, item.data, url, offset, step, origin, *told))
            self.messages += 1
        self.exported += len(found)
        return found

    def _step(self, item: Item) -> tuple[int, str]:
        if item.step:
            return item.step, "event"
        if (step := step_in(item.tag or "")) is not None:
            return step, "tag"
        if self.step_from_name and not self.messages and (step := step_in(self._file.name)) is not None:
            return step, "file_name"
        return self.messages, "position"
