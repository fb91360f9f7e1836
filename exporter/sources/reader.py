"""Read the messages of one file, going on from where an earlier export stopped."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from google.protobuf.message import DecodeError

from exporter import limits, wire
from exporter.errors import DamagedInputError, IncompleteInputError, NotAnInputError, StorageError
from exporter.message import STEPPED_FAMILIES, Message
from exporter.sources import device_lists, framing, json_text
from exporter.sources.events import Item, run_metadata_in, step_in
from exporter.sources.file import ANCHOR_BYTES, BLOCK_BYTES, HEAD_BYTES, Cursor, SourceFile
from exporter.sources.kinds import KINDS, Kind, is_empty
from exporter.sources.position import FINGERPRINT_BYTES, Position, fingerprint
from exporter.sources.sniff import sniff
from exporter.sources.text import decode_text, parse_text
from exporter.threads import look_ahead
from exporter.units import counted

_STREAMS: dict[str, Callable[[Cursor], Iterator[framing.Record]]] = {
    "events": framing.tfrecords,
    "tfrecord": framing.tfrecords,
    "delimited": framing.delimited,
    "json_lines": json_text.lines,
}
_PREFETCH_BYTES = 64 * 2**20
_FAULTS = (DamagedInputError, IncompleteInputError, NotAnInputError)


class ChangedWhileReadError(StorageError):
    """The file is being rewritten. The next export will read it."""


class Reader:
    """Yields a file's new messages. `position` is always what may be committed once they are stored."""

    def __init__(self, file: SourceFile, previous: Position | None, wanted: Kind | None) -> None:
        self.file = file
        self.previous = previous
        self.position = Position()
        self._wanted = wanted
        self._kind_option = wanted.name if wanted else None
        self._fault: Exception | None = None

    def prepare(self) -> "Reader":
        """Do the slow first reads, so that many files can do theirs at once. Faults wait for `messages`."""
        try:
            self.position = self._resumed() or self._fresh()
            self.position.size, self.position.version = self.file.info.size, self.file.info.version
            self.position.kind_option = self._kind_option
            self.position.head = fingerprint(self.file.fetch(0, FINGERPRINT_BYTES))
            if not self.position.offset:
                self.position.container, self.position.kind = sniff(self.file, self._wanted)
                if not self.file.storage.is_local:
                    self.file.fetch(0, BLOCK_BYTES)
        except (*_FAULTS, StorageError) as error:
            self._fault = error
        return self

    def _resumed(self) -> Position | None:
        old, file = self.previous, self.file
        if not old or not 0 < old.offset <= file.info.size or not old.begins_like(file):
            return None
        if old.status == "failed" and old.kind_option != self._kind_option:
            return None
        start = max(0, old.offset - ANCHOR_BYTES)
        before = file.fetch(start, ANCHOR_BYTES if file.storage.is_local else BLOCK_BYTES)[: old.offset - start]
        return replace(old, status="partial", message="") if fingerprint(before) == old.anchor else None

    def _fresh(self) -> Position:
        self.file.fetch(0, HEAD_BYTES)
        return Position(step_from_name=bool(self.previous and self.previous.step_from_name))

    def messages(self) -> Generator[list[Message], None, None]:
        """Yield the messages of each record. Only a StorageError escapes; other faults end up in `position`."""
        position = self.position
        try:
            if self._fault:
                raise self._fault
            if position.container == "json" and self._is_json_lines():
                position.container = "json_lines"
            yield from self._stream() if position.container in _STREAMS else self._whole()
            position.status = "ok"
        except IncompleteInputError as error:
            position.status, position.message = "incomplete", str(error)
        except NotAnInputError as error:
            position.status = "failed" if self.file.named else "skipped"
            position.message = f"not an input: {error}"
        except DamagedInputError as error:
            position.status, position.message = "failed", str(error)
        finally:
            self.file.release()
        if (
            position.status in ("ok", "incomplete")
            and not position.exported
            and (position.records or not position.message)
        ):
            position.message = "; ".join(filter(None, [position.message, _no_timings(position)]))
            position.status = "no_timings" if position.status == "ok" else "incomplete"

    def _is_json_lines(self) -> bool:
        with self.file.open() as cursor, suppress(IncompleteInputError):
            line = cursor.read_line(limits.TEXT_BYTES)
            is_first_being_written = ".jsonl" in self.file.name and re.fullmatch(rb"\{[^\r\n]*", line) is not None
            return is_first_being_written or json_text.is_line_of_json(line)
        return False

    def _stream(self) -> Iterator[list[Message]]:
        position, compressed = self.position, self.file.codec is not None
        was_longer = self.previous and self.previous.records > 1  # its first step must not change
        if compressed and position.container in ("delimited", "json_lines"):
            self._check_compression()
        with self.file.open(max(0, position.offset - ANCHOR_BYTES)) as cursor:
            cursor.read(position.offset - cursor.offset)
            for start, record in _STREAMS[position.container](cursor):
                if position.records == 0 and position.container != "events" and not was_longer:
                    position.step_from_name |= cursor.is_at_end()
                try:
                    found = self._to_messages(self._unpack(record), start)
                except (DamagedInputError, DecodeError, wire.WireError) as error:
                    raise DamagedInputError(f"record {position.records + 1:,}, at byte {start:,}: {error}") from None
                position.records += 1
                if position.records > limits.RECORDS_FREE + cursor.offset // limits.BYTES_PER_ROW:
                    raise DamagedInputError(f"by byte {start:,} it holds more empty records than the limit allows")
                if not compressed:
                    position.offset, position.anchor = cursor.offset, fingerprint(cursor.recent)
                if found:
                    yield found

    def _check_compression(self) -> None:
        """These records have no checksums, and the compressor's comes last: reach it before trusting any."""
        with self.file.open() as cursor, suppress(IncompleteInputError):
            while cursor.read(BLOCK_BYTES):
                pass

    def _unpack(self, record: bytes) -> list[Item]:
        kind, container = KINDS[self.position.kind], self.position.container
        if container == "json_lines":
            return [Item(data) for data in json_text.documents(decode_text(record), kind)]
        items = run_metadata_in(record) if container == "events" else [Item(record)]
        return [item._replace(data=kind.to_root(memoryview(item.data))) for item in items]

    def _whole(self) -> Iterator[list[Message]]:
        position, file = self.position, self.file
        most = limits.MESSAGE_BYTES if position.container == "binary" else limits.TEXT_BYTES
        framing.check_size(file.info.size, most)
        with file.open() as cursor:
            data = framing.read_whole(cursor, most)
        # Pieces of two versions might parse as one message.
        if (file.storage.is_local or file.info.size > HEAD_BYTES) and file.storage.file(file.info.path) != file.info:
            raise ChangedWhileReadError(f"{file.url}: it changed while it was being read")
        payloads: list[bytes | memoryview] = []
        fault = None
        try:
            payloads.extend(self._parse_whole(data))
        except (DamagedInputError, IncompleteInputError) as error:
            fault = error
        position.step_from_name |= len(payloads) == 1 and not fault
        position.records = len(payloads)
        yield self._to_messages(map(Item, payloads), 0)
        if fault:
            raise fault

    def _parse_whole(self, data: bytes) -> Iterator[bytes | memoryview]:
        kind, container = KINDS[self.position.kind], self.position.container
        if container == "binary":
            try:
                yield kind.to_root(memoryview(data))
            except wire.WireError as error:
                raise DamagedInputError(f"the {kind.title} is cut short or damaged: {error}") from None
        elif container == "json":
            yield from json_text.documents(decode_text(data), kind)
        elif container == "printed":
            yield from device_lists.printed(decode_text(data))
        elif kind.family == "device_attributes":
            yield from device_lists.text_format(decode_text(data))
        else:
            yield parse_text(decode_text(data), kind)

    def _to_messages(self, items: Iterable[Item], offset: int) -> list[Message]:
        position, family = self.position, KINDS[self.position.kind].family
        found = []
        for item in items:
            if not is_empty(family, item.data):
                step, origin = self._step(item) if family in STEPPED_FAMILIES else (None, None)
                found.append(Message(family, item.data, self.file.url, offset, step, origin, item.tag, item.wall_time))
            position.messages += 1
        position.exported += len(found)
        return found

    def _step(self, item: Item) -> tuple[int, str]:
        if item.step:
            return item.step, "event"
        if (step := step_in(item.tag or "")) is not None:
            return step, "tag"
        if (
            self.position.step_from_name
            and not self.position.messages
            and (step := step_in(self.file.name)) is not None
        ):
            return step, "file_name"
        return self.position.messages, "position"


def _no_timings(position: Position) -> str:
    found = counted(position.records, "record")
    if position.container == "events":
        found += f" found, with {counted(position.messages, 'RunMetadata message')},"
    else:
        found += " found"
    return f"{found} and none holds timings"


def prepared(readers: list[Reader]) -> Generator[Reader, None, None]:
    """Yield the readers in order, each already prepared while earlier ones were being read."""
    return look_ahead(
        Reader.prepare,
        readers,
        min(len(readers), min((reader.file.storage.threads for reader in readers), default=1)),
        lambda reader: min(reader.file.info.size, BLOCK_BYTES),
        _PREFETCH_BYTES,
    )
