"""Find given traces again, in the files that they came from."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from exporter.base.errors import MissingFileError
from exporter.families.flatten import flatten
from exporter.families.message import Message
from exporter.families.registry import KINDS
from exporter.jobs.batches import Batcher
from exporter.lake.state import RunState
from exporter.sources.discover import discover
from exporter.sources.file import SourceFile
from exporter.sources.names import no_input_by_name
from exporter.sources.reader import Reader
from exporter.storage.filesystem import Location, Options


class _AllBut(set[int]):
    def __contains__(self, trace_id: object) -> bool:
        return not super().__contains__(trace_id)


class Originals:
    """A trace's id is a hash of its content, so no other trace can be taken for it, whatever file it is in."""

    def __init__(self, further: Iterable[Location], options: Options) -> None:
        self._options = options
        further = [further] if isinstance(further, str | os.PathLike) else further
        self._further = [file for place in further for file in self._files(place)]

    def _files(self, place: Location) -> list[SourceFile]:
        files = (file for folder in discover(place, None, self._options) for file in folder.files)
        return [file for file in files if file.named or not no_input_by_name(file.name)]

    def find(
        self, state: RunState, trace_ids: set[int], likely: Iterable[str]
    ) -> Iterator[tuple[list[int], dict[str, pa.Table]]]:
        """Yield some of the traces at a time, with their tables. The `likely` sources are read first."""
        wanted = _AllBut(trace_ids)
        others = (url for url, record in state.sources.items() if record.exported)
        for batch in self._batches(state, list(dict.fromkeys([*likely, *others]))) if wanted else ():
            flat = flatten(state.run, batch, wanted)
            wanted.difference_update(flat.trace_ids)
            yield flat.trace_ids, flat.tables
            if not wanted:
                return

    def _batches(self, state: RunState, urls: list[str]) -> Iterator[list[Message]]:
        batcher = Batcher()
        by_name = {url.rpartition("/")[2]: record for url, record in state.sources.items()}
        for file in self._candidates(urls):
            record = state.sources.get(file.url) or by_name.get(file.name)
            kind = KINDS.get(record.kind) if record and record.kind_option else None
            with suppress(MissingFileError):
                for messages in Reader(file, record and replace(record, offset=0), kind).prepare().messages():
                    for message in messages:
                        yield from batcher.add(message)
        yield from batcher.flush()

    def _candidates(self, urls: list[str]) -> Iterator[SourceFile]:
        """A source that is there and cannot be read is an error, so that its traces are never discarded."""
        yield from self._further
        for url in urls:
            if not url.startswith("<"):  # a Writer or standard input
                with suppress(MissingFileError):
                    yield from self._files(_openable(url))


def _openable(url: str) -> str:
    """The log names an archive before its member, and fsspec after it."""
    return "::".join(reversed(url.split("::"))) if "://" in url else url
