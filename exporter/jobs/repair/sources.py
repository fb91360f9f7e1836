"""Find given traces again, in the files that they came from."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from exporter.base.errors import MissingFileError, SteplakeError
from exporter.families.flatten_large import flatten_batch
from exporter.families.message import Message
from exporter.families.registry import KINDS
from exporter.jobs.batches import Batcher
from exporter.lake.state import RunState
from exporter.sources.discover import Folder, discover, run_folder
from exporter.sources.file import SourceFile
from exporter.sources.names import no_input_by_name
from exporter.sources.reader import Reader
from exporter.storage.filesystem import Location, Options


@dataclass
class _AllBut:
    wanted: set[int]

    def __contains__(self, trace_id: object) -> bool:
        return trace_id not in self.wanted


class Originals:
    """A trace's id is a hash of its content, so no other trace can be taken for it, whatever file it is in."""

    def __init__(self, further: Iterable[Location], options: Options) -> None:
        self._options = options
        further = [further] if isinstance(further, str | os.PathLike) else further
        self._further = [file for place in further for folder in self._folders(place) for file in folder.files]

    def _folders(self, place: Location) -> list[Folder]:
        return discover(place, None, self._options)

    def find(
        self, state: RunState, trace_ids: set[int], likely: Iterable[str], must_reach: bool = True
    ) -> Iterator[tuple[list[int], dict[str, pa.Table]]]:
        """Yield some of the traces at a time, with their tables; a large one's further rows follow it.

        The `likely` sources are read first.
        """
        wanted, seen, failures = set(trace_ids), set[str](), list[SteplakeError]()
        others = (url for url, record in state.sources.items() if record.exported)
        urls = dict.fromkeys([*likely, *others, *state.folders])
        for files in (self._further, (file for url in urls for file in self._files_at(url, failures))):
            for batch in _batches(state, files, seen, failures) if wanted else ():
                flat = flatten_batch(state.run, batch, _AllBut(wanted), threads=1)
                wanted.difference_update(flat.trace_ids)
                yield flat.trace_ids, flat.tables
                yield from (([], piece()) for piece in flat.pieces)
                if not wanted:
                    return
        # What is only out of reach must not be discarded, unless the user has said where the sources are.
        if wanted and failures and must_reach and not self._further:
            raise SteplakeError(f"{state.run}: {failures[0]}; give --source if its sources are reached another way")

    def _files_at(self, url: str, failures: list[SteplakeError]) -> list[SourceFile]:
        if not url.startswith("<"):  # as a Writer and standard input do
            with _noting(failures):
                return self._folders(_openable(url))[0].files
        return []


def folders_of(sources: Iterable[str]) -> list[str]:
    return sorted({run_folder(url.rpartition("/")[0]) or url for url in set(sources)})


def _batches(
    state: RunState, files: Iterable[SourceFile], seen: set[str], failures: list[SteplakeError]
) -> Iterator[list[Message]]:
    batcher = Batcher()
    by_name = {url.rpartition("/")[2]: record for url, record in state.sources.items()}
    for file in files:
        if file.url in seen or (not file.named and no_input_by_name(file.name)):
            continue
        seen.add(file.url)
        record = state.sources.get(file.url) or by_name.get(file.name)
        kind = KINDS.get(record.kind) if record and record.kind_option else None
        with _noting(failures):
            for messages in Reader(file, record and replace(record, offset=0), kind).prepare().messages():
                for message in messages:
                    yield from batcher.add(message)
    yield from batcher.flush()


@contextmanager
def _noting(failures: list[SteplakeError]) -> Iterator[None]:
    try:
        yield
    except MissingFileError:
        pass
    except SteplakeError as error:
        failures.append(error)


def _openable(url: str) -> str:
    """The log names an archive before its member, and fsspec after it."""
    return "::".join(reversed(url.split("::"))) if "://" in url else url
