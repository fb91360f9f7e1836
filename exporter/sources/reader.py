"""Read the messages of one file, going on from where an earlier export stopped."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from google.protobuf.message import DecodeError

from exporter.base import limits
from exporter.base.errors import (
    DamagedInputError,
    ForeignTraceError,
    IncompleteInputError,
    NotAnInputError,
    StorageError,
)
from exporter.base.threads import look_ahead
from exporter.base.units import counted
from exporter.families.definition import Item, Kind
from exporter.families.message import Message
from exporter.families.registry import KINDS, family_of
from exporter.lake.records import READER_VERSION, SourceRecord, SourceStatus, fingerprint
from exporter.protobuf import wire
from exporter.sources import framing, half_written, payloads, riegeli
from exporter.sources.content import BINARY, DELIMITED, FOREIGN, JSON, JSON_LINES, RENDERED, RIEGELI, TFRECORD, Content
from exporter.sources.cursor import ANCHOR_BYTES, BLOCK_BYTES
from exporter.sources.file import FINGERPRINT_BYTES, HEAD_BYTES, SourceFile
from exporter.sources.names import step_in
from exporter.sources.sniff import sniff

_STREAMS = {TFRECORD: framing.tfrecords, DELIMITED: framing.delimited, JSON_LINES: framing.json_lines}
_PREFETCH_BYTES = 64 * 2**20


class Reader:
    """Yields a file's new messages. `record()` is always what may be committed once they are stored."""

    def __init__(self, file: SourceFile, previous: SourceRecord | None, wanted: Kind | None) -> None:
        self.file, self.previous, self._wanted = file, previous, wanted
        self._kind_option = wanted.name if wanted else None
        self._content: Content | Exception = NotAnInputError("it has not been read")
        self._resumed: SourceRecord | None = None
        self._ending: tuple[SourceStatus, str] = "partial", ""
        self._head = self._anchor = self._refusal = self._culprit = ""
        self.offset = self._records = self._messages = self._exported = 0
        self._step_from_name = bool(previous and previous.step_from_name)
        # Of a file that is read whole: its size and cuts when it last gave a trace, and now.
        self._parsed_before = (previous.last_parsed_bytes, previous.cuts) if previous else (0, "")
        self._parsed = self._parsed_before

    def prepare(self) -> "Reader":
        """Do the slow first reads, so that many files can do theirs at once. Faults wait for `messages`."""
        file = self.file
        try:
            if old := self._resumable():
                self._resumed, self._content = old, Content(old.container, KINDS[old.kind])
                self.offset, self._anchor = old.offset, old.anchor
                self._records, self._messages, self._exported = old.records, old.messages, old.exported
            self._head = fingerprint(file.fetch(0, FINGERPRINT_BYTES if old else HEAD_BYTES)[:FINGERPRINT_BYTES])
            if not old:
                self._content = sniff(file, self._wanted)
                if not file.storage.is_local:
                    file.fetch(0, BLOCK_BYTES)
        except (DamagedInputError, IncompleteInputError, NotAnInputError, StorageError) as error:
            self._content = error
        return self

    def _resumable(self) -> SourceRecord | None:
        old, file = self.previous, self.file
        if not old or not 0 < old.offset <= file.info.size or old.kind not in KINDS or not file.begins_like(old):
            return None
        if old.is_due_again or (old.status == "failed" and old.kind_option != self._kind_option):
            return None
        start = max(0, old.offset - ANCHOR_BYTES)
        before = file.fetch(start, ANCHOR_BYTES if file.storage.is_local else BLOCK_BYTES)[: old.offset - start]
        return old if fingerprint(before) == old.anchor else None

    def messages(self) -> Generator[list[Message], None, None]:
        """Yield the messages of each record. Only a StorageError escapes; other faults end up in the record."""
        try:
            if isinstance(content := self._content, Exception):
                raise content
            if content.container == JSON and self._is_json_lines():
                content = self._content = content._replace(container=JSON_LINES)
            others = {RENDERED: self._rendered, RIEGELI: self._joined}
            yield from (self._stream if self._is_stream else others.get(content.container, self._whole))(content)
            self._ending = "ok", ""
        except IncompleteInputError as error:
            self._ending = "incomplete", str(error)
        except NotAnInputError as error:
            self._ending = "failed" if self.file.named else "skipped", f"not an input: {error}"
        except DamagedInputError as error:
            self._ending = "failed", str(error)
        finally:
            self.file.release()

    def refuse(self, reason: str) -> None:
        """A message that the decoder refused fails its file, now and as long as reading goes on after it."""
        self._refusal = self._refusal or reason

    def record(self) -> SourceRecord:
        status, message = self._ending
        content = self._content if isinstance(self._content, Content) else None
        parsed_bytes, cuts = self._parsed_before if self._refusal else self._parsed
        record = SourceRecord(
            size=self.file.info.size,
            version=self.file.info.version,
            head=self._head,
            kind_option=self._kind_option,
            status="no_timings" if status == "ok" and not self._exported else status,
            message=message,
            container=content.container if content else FOREIGN if self._is_misleading else "",
            kind=content.kind.name if content else "",
            offset=self.offset,
            anchor=self._anchor,
            records=self._records,
            messages=self._messages,
            exported=self._exported,
            step_from_name=self._step_from_name,
            refusal=self._refusal or (self._resumed.refusal if self._resumed else ""),
            culprit=self._culprit,
            reader=READER_VERSION,
            parsed_bytes=parsed_bytes,
            cuts=cuts,
        )
        if record.refusal and status not in ("failed", "partial"):
            return replace(record, status="failed", message=record.refusal)
        if content and record.lacks_timings:
            within = f", with {counted(self._messages, f'{content.kind.title} message')}," * content.is_enveloped
            lack = f"{counted(self._records, 'record')} found{within} and none holds timings"
            return replace(record, message=f"{message}; {lack}" if message else lack)
        return record

    def repeats_trouble(self) -> bool:
        """Say whether what is wrong with the file is what an earlier export reported."""
        old, new = self.previous, self.record()
        if not old or (old.status, old.kind_option) != (new.status, new.kind_option):
            return False
        if self._refusal if self._resumed else old.head != new.head:
            return False
        if old.culprit not in ("", new.culprit):
            return False
        if new.refusal and self._ending[0] != "failed":  # a file goes on growing after a refused message
            return bool(old.refusal)
        return old.records == new.records

    @property
    def _is_misleading(self) -> bool:
        return isinstance(self._content, ForeignTraceError) and not self.file.is_beside_original

    @property
    def _is_stream(self) -> bool:
        content = self._content
        return isinstance(content, Content) and (content.is_enveloped or content.container in _STREAMS)

    def _is_json_lines(self) -> bool:
        with self.file.open() as cursor, suppress(IncompleteInputError):
            line = cursor.read_line(limits.TEXT_BYTES)
            is_first_being_written = ".jsonl" in self.file.name and re.fullmatch(rb"\{[^\r\n]*", line) is not None
            return is_first_being_written or framing.is_line_of_json(line)
        return False

    def _stream(self, content: Content) -> Iterator[list[Message]]:
        compressed = self.file.codec is not None
        was_numbered = self.previous and self.previous.records > 0  # its first step must not change
        if compressed and content.container in (DELIMITED, JSON_LINES):
            self._check_compression()
        container, size = TFRECORD if content.is_enveloped else content.container, self.file.info.size
        with self.file.open(max(0, self.offset - ANCHOR_BYTES), is_checked=container == TFRECORD) as cursor:
            cursor.read(self.offset - cursor.offset)
            for start, record in _STREAMS[container](cursor):
                if self._records == 0 and not content.is_enveloped and not was_numbered:
                    self._step_from_name |= cursor.is_at_end(but_for_blanks=content.container == JSON_LINES)
                try:
                    found = self._to_messages(content.kind, payloads.in_record(record, content), start)
                except (DamagedInputError, DecodeError, wire.WireError) as error:
                    self._culprit = fingerprint(record)
                    raise DamagedInputError(f"record {self._records + 1:,}, at byte {start:,}: {error}") from None
                self._records += 1
                if self._records > limits.RECORDS_FREE + min(cursor.offset, size) // limits.BYTES_PER_ROW:
                    raise DamagedInputError(
                        f"by byte {start:,} it holds more empty or repeated records than the limit allows"
                    )
                if not compressed:
                    self.offset, self._anchor = cursor.offset, fingerprint(cursor.recent)
                if found:
                    yield found

    def _check_compression(self) -> None:
        """These records have no checksums, and the compressor's comes last: reach it before trusting any."""
        with self.file.open() as cursor, suppress(IncompleteInputError):
            while cursor.read(BLOCK_BYTES):
                pass

    def _whole(self, content: Content) -> Iterator[list[Message]]:
        file = self.file
        most = limits.MESSAGE_BYTES if content.container == BINARY else limits.TEXT_BYTES
        framing.check_size(file.info.size, most)
        with file.open() as cursor:
            data = framing.read_whole(cursor, most)
        self.file.check_unchanged()
        if self.previous:
            half_written.check_not_cut(data, self.previous)
        found: list[wire.Payload] = []
        fault = None
        try:
            found.extend(payloads.in_file(data, content))
        except (DamagedInputError, IncompleteInputError) as error:
            fault, self._culprit = error, fingerprint(data)
        self._step_from_name |= len(found) == 1 and not fault
        self._records = len(found)
        items = half_written.with_shorter(found, data, content, self._parsed_before[0])
        if (messages := self._to_messages(content.kind, items, 0)) and not fault:
            self._parsed = len(data), half_written.cuts(data, content)
        yield messages
        if fault:
            raise fault

    def _rendered(self, content: Content) -> Iterator[list[Message]]:
        assert content.kind.rendering
        try:
            with self.file.open() as cursor:
                count, items = content.kind.rendering.read(iter(lambda: cursor.read(HEAD_BYTES), b""))
        except IncompleteInputError as error:
            raise DamagedInputError(str(error)) from None
        finally:
            self.file.check_unchanged()
        self._step_from_name |= count == 1
        self._records = count
        for item in items:
            yield self._to_messages(content.kind, [item], 0)

    def _joined(self, content: Content) -> Iterator[list[Message]]:
        with self.file.open(is_checked=True) as cursor:
            item, self._records, fault = payloads.joined(riegeli.records(cursor), content.kind)
        yield self._to_messages(content.kind, [item], 0)
        if fault:
            raise fault

    def _to_messages(self, kind: Kind, items: Iterable[Item], offset: int) -> list[Message]:
        family, url = family_of(kind), self.file.url
        found = []
        for item in items:
            if not family.is_empty(item.data):
                step, origin = self._step(item) if family.has_step else (None, None)
                told = item.tag, item.wall_time, item.is_rendering, item.doubt, item.stages, item.shorter
                found.append(Message(family.name, item.data, url, offset, step, origin, *told))
            self._messages += 1
        self._exported += len(found)
        return found

    def _step(self, item: Item) -> tuple[int, str]:
        if item.step:
            return item.step, "event"
        if (step := step_in(item.tag or "")) is not None:
            return step, "tag"
        if self._step_from_name and not self._messages and (step := step_in(self.file.name)) is not None:
            return step, "file_name"
        return self._messages, "position"


def prepared(readers: list[Reader]) -> Generator[Reader, None, None]:
    """Yield the readers in order, each already prepared while earlier ones were being read."""
    return look_ahead(
        Reader.prepare,
        readers,
        min(len(readers), min((reader.file.storage.threads for reader in readers), default=1)),
        lambda reader: min(reader.file.info.size, BLOCK_BYTES),
        _PREFETCH_BYTES,
    )
