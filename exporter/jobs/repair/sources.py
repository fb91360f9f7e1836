"""Find given traces again, in the files that they came from."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from exporter.base.errors import MissingFileError
from exporter.families.flatten import flatten
from exporter.families.message import Message
from exporter.families.registry import KINDS
from exporter.jobs.batches import Batcher
from exporter.lake.state import RunState
from exporter.sources.discover import Folder, discover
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
        self._further = [file for place in further for folder in self._folders(place) for file in folder.files]

    def _folders(self, place: Location) -> list[Folder]:
        return discover(place, None, self._options)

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
        for file in self._candidates([*urls, *state.folders]):
            record = state.sources.get(file.url) or by_name.get(file.name)
            kind = KINDS.get(record.kind) if record and record.kind_option else None
            with suppress(MissingFileError):
                for messages in Reader(file, record and replace(record, offset=0), kind).prepare().messages():
                    for message in messages:
                        yield from batcher.add(message)
        yield from batcher.flush()

    def _candidates(self, urls: list[str]) -> Iterator[SourceFile]:
        """A source that is there and cannot be read is an error, so that its traces are never discarded."""
        seen = set()
        for file in chain(self._further, (file for url in urls for file in self._files_at(url))):
            if file.url not in seen and (file.named or not no_input_by_name(file.name)):
                seen.add(file.url)
                yield file

    def _files_at(self, url: str) -> list[SourceFile]:
        if not url.startswith("<"):  # as a Writer and standard input do
            with suppress(MissingFileError):
                return self._folders(_openable(url))[0].files
        return []


def _openable(url: str) -> str:
    """The log names an archive before its member, and fsspec after it."""
    return "::".join(reversed(url.split("::"))) if "://" in url else url
