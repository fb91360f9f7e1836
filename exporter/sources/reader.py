"""Read one file from where an earlier export stopped, and record the new position and the outcome."""

from collections.abc import Generator
from dataclasses import replace

from exporter.base.errors import (
    DamagedInputError,
    ForeignTraceError,
    IncompleteInputError,
    NotAnInputError,
    StorageError,
)
from exporter.base.threads import look_ahead
from exporter.base.units import counted
from exporter.families.inputs import InputKind
from exporter.families.message import Message
from exporter.families.registry import KINDS
from exporter.lake.records import READER_VERSION, SourceRecord, SourceStatus, fingerprint
from exporter.sources.content import FOREIGN, JSON, JSON_LINES, Content
from exporter.sources.cursor import ANCHOR_BYTES, BLOCK_BYTES
from exporter.sources.file import FINGERPRINT_BYTES, HEAD_BYTES, SourceFile
from exporter.sources.parser import FileParser
from exporter.sources.sniff import sniff

_PREFETCH_BYTES = 64 * 2**20


class Reader:
    """Yields a file's new messages. At any time, `record()` may be committed with the messages yielded so far."""

    def __init__(self, file: SourceFile, previous: SourceRecord | None, wanted: InputKind | None) -> None:
        self.file, self.previous, self._wanted = file, previous, wanted
        self._kind_option = wanted.name if wanted else None
        self._content: Content | Exception = NotAnInputError("it has not been read")
        self._resumed: SourceRecord | None = None
        self._ending: tuple[SourceStatus, str] = "partial", ""
        self._head = self._refusal = ""
        self._parser = FileParser(file, previous)

    @property
    def offset(self) -> int:
        return self._parser.offset

    def prepare(self) -> "Reader":
        """Do the slow first reads, which many files can do in parallel. Errors are held until `messages` is called."""
        file = self.file
        try:
            if old := self._resumable():
                self._resumed, self._content = old, Content(old.container, KINDS[old.kind])
                self._parser.resume(old)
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
        """Yield the messages of each record. Only StorageError is raised; other errors are reported by `record()`."""
        try:
            if isinstance(content := self._content, Exception):
                raise content
            if content.container == JSON and self._parser.is_json_lines():
                content = self._content = content._replace(container=JSON_LINES)
            yield from self._parser.parse(content)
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
        """Fail the file because the decoder refused a message. It stays failed when later exports resume reading."""
        self._refusal = self._refusal or reason

    def record(self) -> SourceRecord:
        (status, message), parser = self._ending, self._parser
        content = self._content if isinstance(self._content, Content) else None
        parsed_bytes, cuts = parser.parsed_before if self._refusal else parser.parsed
        record = SourceRecord(
            size=self.file.info.size,
            version=self.file.info.version,
            head=self._head,
            kind_option=self._kind_option,
            status="no_timings" if status == "ok" and not parser.exported else status,
            message=message,
            container=content.container if content else FOREIGN if self._is_misleading else "",
            kind=content.kind.name if content else "",
            offset=parser.offset,
            anchor=parser.anchor,
            records=parser.records,
            messages=parser.messages,
            exported=parser.exported,
            step_from_name=parser.step_from_name,
            refusal=self._refusal or (self._resumed.refusal if self._resumed else ""),
            culprit=parser.culprit,
            reader=READER_VERSION,
            parsed_bytes=parsed_bytes,
            cuts=cuts,
        )
        if record.refusal and status not in ("failed", "partial"):
            return replace(record, status="failed", message=record.refusal)
        if content and record.lacks_timings:
            within = (
                f", with {counted(parser.messages, f'{content.kind.title} message')}," if content.is_enveloped else ""
            )
            lack = f"{counted(parser.records, 'record')} found{within} and none holds timings"
            return replace(record, message=f"{message}; {lack}" if message else lack)
        return record

    def repeats_trouble(self) -> bool:
        """Return whether an earlier export reported the same problem with the file."""
        old, new = self.previous, self.record()
        if not old or (old.status, old.kind_option) != (new.status, new.kind_option):
            return False
        if self._refusal if self._resumed else old.head != new.head:
            return False
        if old.culprit not in ("", new.culprit):
            return False
        if new.refusal and self._ending[0] != "failed":  # the file may keep growing after a refused message
            return bool(old.refusal)
        return old.records == new.records

    @property
    def _is_misleading(self) -> bool:
        return isinstance(self._content, ForeignTraceError) and not self.file.is_beside_original


def prepared(readers: list[Reader]) -> Generator[Reader, None, None]:
    """Yield the readers in order, preparing later ones while earlier ones are being read."""
    return look_ahead(
        Reader.prepare,
        readers,
        min(len(readers), min((reader.file.storage.threads for reader in readers), default=1)),
        lambda reader: min(reader.file.info.size, BLOCK_BYTES),
        _PREFETCH_BYTES,
    )
