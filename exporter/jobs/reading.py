"""Read some of a run's source files, in this process or on a remote worker, and report each file's outcome."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from exporter.base.errors import StorageError
from exporter.families.message import Message
from exporter.families.registry import KINDS
from exporter.lake.records import SourceRecord
from exporter.sources.file import SourceFile
from exporter.sources.reader import Reader, prepared


class Outcome(NamedTuple):
    url: str
    result: SourceRecord | StorageError
    is_new: bool  # the file's problem, if any, has not been reported before
    bytes_read: int


class Reading:
    """Files to read, each with its record from the log. It can be pickled until reading begins."""

    def __init__(
        self, files: list[tuple[SourceFile, SourceRecord | None]], kind: str | None, most_bytes: float
    ) -> None:
        self._files, self._kind, self._most_bytes = files, kind, most_bytes
        self._ended: dict[str, tuple[Reader, StorageError | None]] = {}

    def messages(self, advance: Callable[[int], None] = lambda _: None) -> Iterator[Message]:
        """Yield about `most_bytes` of messages. `advance` is called with each further count of bytes read."""
        left, kind = self._most_bytes, KINDS[self._kind] if self._kind else None
        with closing(prepared([Reader(file, previous, kind) for file, previous in self._files])) as ready:
            for reader in ready:
                file, done = reader.file, reader.offset
                self._ended[file.url] = reader, None
                try:
                    with closing(reader.messages()) as records:
                        for messages in records:
                            yield from messages
                            left -= sum(len(message.payload) for message in messages)
                            advance(reader.offset - done)
                            done = reader.offset
                            if left <= 0 and done and not file.is_pipe:
                                return
                except StorageError as error:
                    self._ended[file.url] = reader, error
                    continue
                advance(file.info.size - done)
                if left <= 0:
                    return

    def outcomes(self, refusals: Iterable[tuple[str, str]]) -> list[Outcome]:
        """Return the outcome of each file that was reached, given the messages that the decoder refused."""
        for url, reason in refusals:
            self._ended[url][0].refuse(reason)
        return [
            Outcome(url, error or reader.record(), not reader.repeats_trouble(), reader.file.bytes_read)
            for url, (reader, error) in self._ended.items()
        ]
