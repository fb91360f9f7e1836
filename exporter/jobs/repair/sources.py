"""Find given traces again, in the files that they came from."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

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
from exporter.storage.filesystem import Options, Storage


@dataclass
class _AllBut:
    wanted: set[int]

    def __contains__(self, trace_id: object) -> bool:
        return trace_id not in self.wanted


@dataclass
class SourceFinder:
    """Finds traces by id in any source file. An id is a hash of the content, so it cannot match another trace."""

    given: list[Folder]  # by --source
    options: Options
    failures: list[str] = field(default_factory=list)  # why sources could not be read, if some traces were not found

    def find(
        self, state: RunState, sources: Mapping[int, str], trace_ids: set[int]
    ) -> Iterator[tuple[list[int], dict[str, pa.Table]]]:
        """Yield some of the traces at a time, with their tables. `sources` has the file that each trace came from."""
        wanted, seen, self.failures = set(trace_ids), set[str](), []
        likely = sorted({sources[trace] for trace in wanted & sources.keys()})
        others = (url for url, record in state.sources.items() if record.exported)
        urls = dict.fromkeys(map(_openable, [*likely, *others, *(state.folders or folders_of(sources.values()))]))
        for folders in (self.given, (folder for url in urls for folder in self._folders_at(url, url in state.folders))):
            for batch in self._batches(state, folders, seen) if wanted else ():
                flat = flatten_batch(state.run, batch, _AllBut(wanted), threads=1)
                wanted.difference_update(flat.trace_ids)
                yield flat.trace_ids, flat.tables
                yield from (([], tables) for piece in flat.pieces for tables in piece)
                if not wanted:
                    self.failures = []
                    return

    def _folders_at(self, url: str, is_run_folder: bool) -> list[Folder]:
        # The log does not keep a server's name, so a URL below a --source folder may be reachable only through it.
        is_given = "://" in url and any(f"{url}/".startswith(f"{folder.url}/") for folder in self.given)
        if not url.startswith("<") and not is_given:  # "<" marks a Writer or a pipe
            with self._noting_failures():
                if is_run_folder and not self.given:
                    Storage(url, self.options).check_is_mounted()
                return discover(url, None, self.options)[:1]
        return []

    def _batches(self, state: RunState, folders: Iterable[Folder], seen: set[str]) -> Iterator[list[Message]]:
        batcher, by_name = Batcher(), {url.rpartition("/")[2]: record for url, record in state.sources.items()}
        for file in (file for folder in folders for found in folder.files for file in self._unpacked(found)):
            if file.url not in seen and (file.named or not no_input_by_name(file.name)):
                seen.add(file.url)
                record = state.sources.get(file.url) or by_name.get(file.name)
                kind = KINDS.get(record.kind) if record and record.kind_option else None
                with self._noting_failures():
                    for messages in Reader(file, record and replace(record, offset=0), kind).prepare().messages():
                        yield from (batch for message in messages for batch in batcher.add(message))
        yield from batcher.flush()

    def _unpacked(self, file: SourceFile) -> Iterable[SourceFile]:
        with self._noting_failures():
            return archives.Archive(file).members() if archives.is_archive(file.name) else [file]
        return []

    @contextmanager
    def _noting_failures(self) -> Iterator[None]:
        try:
            yield
        except (MissingFileError, DamagedInputError):  # the source is gone, or its content has changed
            pass
        except SteplakeError as error:
            self.failures.append(str(error))


def folders_of(sources: Iterable[str]) -> list[str]:
    return sorted({run_folder(url.rpartition("/")[0]) or url for url in set(sources)})


def _openable(url: str) -> str:
    """Convert a URL from the log, which names an archive before its member, to one that can be opened."""
    if not (inside := re.fullmatch(r"(.*)::(\w+:)/+(.*)", url)):
        return url
    outer, protocol, member = inside.groups()
    return outer if archives.is_archive(outer) else f"{protocol}//{member}::{_openable(outer)}"
