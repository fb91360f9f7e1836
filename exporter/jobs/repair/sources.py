"""Find given traces again, in the files that they came from."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from exporter.base.errors import DamagedInputError, MissingFileError, SteplakeError
from exporter.families.flatten_large import flatten_batch
from exporter.families.message import Message
from exporter.families.registry import KINDS
from exporter.jobs.batches import Batcher
from exporter.lake.state import RunState
from exporter.sources import archives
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


class SourceFinder:
    """A trace's id is a hash of its content, so no other trace can be taken for it, whatever file it is in."""

    def __init__(self, further: Iterable[Location], options: Options) -> None:
        further = [further] if isinstance(further, str | os.PathLike) else further
        self.options, self.further = options, [folder for place in further for folder in discover(place, None, options)]

    def search(self, state: RunState, sources: Mapping[int, str]) -> "Search":
        """`sources` has the file that each trace came from, as far as that is known."""
        return Search(self, state, sources)


class Search:
    def __init__(self, finder: SourceFinder, state: RunState, sources: Mapping[int, str]) -> None:
        self._finder, self._state, self._sources = finder, state, sources
        self.failures: list[str] = []  # of sources that may well be there, but cannot be read

    def find(self, trace_ids: set[int]) -> Iterator[tuple[list[int], dict[str, pa.Table]]]:
        """Yield some of the traces at a time, with their tables; a large one's further rows follow it."""
        wanted, seen, state = set(trace_ids), set[str](), self._state
        likely = sorted({self._sources[trace] for trace in wanted & self._sources.keys()})
        others = (url for url, record in state.sources.items() if record.exported)
        urls = dict.fromkeys(map(_openable, [*likely, *others, *(state.folders or folders_of(self._sources.values()))]))
        for folders in (self._finder.further, (folder for url in urls for folder in self._folders_at(url))):
            for batch in self._batches(folders, seen) if wanted else ():
                flat = flatten_batch(state.run, batch, _AllBut(wanted), threads=1)
                wanted.difference_update(flat.trace_ids)
                yield flat.trace_ids, flat.tables
                yield from (([], piece()) for piece in flat.pieces)
                if not wanted:
                    self.failures.clear()
                    return

    def vanished(self) -> SteplakeError:
        reason = self.failures[0] if self.failures else "a source has just changed"
        return SteplakeError(f"{self._state.run}: nothing was restored, since {reason}; try again")

    def _folders_at(self, url: str) -> list[Folder]:
        # The log does not keep a server's name, so --source may be the only way to a URL that lies below it.
        is_given = any(f"{url}/".startswith(f"{folder.url}/") for folder in self._finder.further)
        if not url.startswith("<") and not (is_given and "://" in url):  # a Writer and standard input begin so
            with self._noting_failures():
                return discover(url, None, self._finder.options)[:1]
        return []

    def _batches(self, folders: Iterable[Folder], seen: set[str]) -> Iterator[list[Message]]:
        batcher, records = Batcher(), self._state.sources
        by_name = {url.rpartition("/")[2]: record for url, record in records.items()}
        for file in (file for folder in folders for found in folder.files for file in self._unpacked(found)):
            if file.url in seen or (not file.named and no_input_by_name(file.name)):
                continue
            seen.add(file.url)
            record = records.get(file.url) or by_name.get(file.name)
            kind = KINDS.get(record.kind) if record and record.kind_option else None
            with self._noting_failures():
                for messages in Reader(file, record and replace(record, offset=0), kind).prepare().messages():
                    for message in messages:
                        yield from batcher.add(message)
        yield from batcher.flush()

    def _unpacked(self, file: SourceFile) -> Iterable[SourceFile]:
        if not archives.is_archive(file.name):
            return [file]
        with self._noting_failures():
            return archives.Archive(file).members()
        return []

    @contextmanager
    def _noting_failures(self) -> Iterator[None]:
        try:
            yield
        except (MissingFileError, DamagedInputError):  # it is gone, or no longer holds what it did
            pass
        except SteplakeError as error:
            self.failures.append(str(error))


def folders_of(sources: Iterable[str]) -> list[str]:
    return sorted({run_folder(url.rpartition("/")[0]) or url for url in set(sources)})


def _openable(url: str) -> str:
    """The log names an archive before its member, and fsspec after it."""
    if not (inside := re.fullmatch(r"(.*)::(\w+://.*)", url)):
        return url
    outer, member = inside.groups()
    return outer if archives.is_archive(outer) else f"{member}::{_openable(outer)}"
