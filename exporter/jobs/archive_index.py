"""Remember in the lake what each archive holds, since listing a compressed one means reading all of it."""

import json
from contextlib import suppress
from typing import NamedTuple

from exporter.base.errors import DamagedInputError, MissingFileError
from exporter.lake.layout import ARCHIVES, SHARED_OWNER
from exporter.lake.records import READER_VERSION, fingerprint
from exporter.sources.archives import Archive, Sizes
from exporter.storage.filesystem import Storage


class ArchiveListing(NamedTuple):
    sizes: Sizes
    error: str = ""
    is_new: bool = True


class ArchiveIndex:
    """A cache of archive listings. If a cache file is lost, damaged or stale, that archive is just read again."""

    def __init__(self, lake: Storage | None = None) -> None:
        self._lake = lake
        self.unsaved: dict[str, bytes] = {}

    def listing(self, archive: Archive) -> ArchiveListing:
        info, path = archive.file.info, f"{ARCHIVES}/{fingerprint(archive.file.url.encode())}.json"

        def checksum(sizes: Sizes, error: str) -> str:
            return fingerprint(json.dumps([READER_VERSION, info.size, info.version, sizes, error]).encode())

        if self._lake:
            with suppress(MissingFileError, ValueError, TypeError):
                sizes, error, stored = json.loads(self._lake.read(path))
                if stored == checksum(sizes, error):
                    return ArchiveListing(sizes, error, is_new=False)
        try:
            sizes, error = archive.sizes(), ""
        except DamagedInputError as fault:
            sizes, error = {}, str(fault)
        self.unsaved[path] = json.dumps([sizes, error, checksum(sizes, error)]).encode()
        return ArchiveListing(sizes, error)

    def save(self, lake: Storage) -> None:
        for path, data in self.unsaved.items():
            lake.put(path, data, SHARED_OWNER)
