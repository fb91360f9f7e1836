"""The file that makes a folder a lake, and says which format it has."""

import json
from typing import NamedTuple

from exporter.base.errors import MissingFileError, SteplakeError, StorageError
from exporter.lake.layout import FORMAT_VERSION, SHARED_OWNER, VERSION_FILE
from exporter.storage.filesystem import Storage


class Version(NamedTuple):
    number: int
    is_migrating: bool = False  # some runs may still be as an older format left them

    def to_json(self) -> bytes:
        return json.dumps({"format_version": self.number} | ({"migrating": True} if self.is_migrating else {})).encode()


CURRENT, MIGRATING, UNKNOWN = Version(FORMAT_VERSION), Version(FORMAT_VERSION, is_migrating=True), Version(0)


def read(storage: Storage, may_be_damaged: bool = False) -> Version | None:
    """Return the lake's version: None if there is no version file, and UNKNOWN if a kill has truncated it."""
    try:
        content = storage.read(VERSION_FILE)
        raw = json.loads(content)
        version = Version(int(raw["format_version"]), bool(raw.get("migrating")))
    except MissingFileError:
        return None
    except (ValueError, KeyError, TypeError):
        if may_be_damaged or MIGRATING.to_json().startswith(content):
            return UNKNOWN
        raise SteplakeError(f"{storage.label}: {VERSION_FILE} is damaged; run `steplake repair`") from None
    if version.number > FORMAT_VERSION:
        raise SteplakeError(
            f"{storage.label} has format version {version.number}, and this steplake knows versions up to "
            f"{FORMAT_VERSION}; upgrade steplake"
        )
    return version


def create(storage: Storage) -> None:
    try:  # exclusively, so as not to overwrite what another release has just written
        publish = storage.create if storage.has_exclusive_create(SHARED_OWNER) else storage.put
        publish(VERSION_FILE, CURRENT.to_json(), SHARED_OWNER)
    except StorageError:
        if read(storage) is None:
            raise


def write(storage: Storage, version: Version) -> None:
    storage.put(VERSION_FILE, version.to_json(), SHARED_OWNER)
