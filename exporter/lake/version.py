"""The file that makes a folder a lake, and says which format it has."""

import json

from exporter.base.errors import MissingFileError, SteplakeError, StorageError
from exporter.lake.layout import FIRST_VERSION, FORMAT_VERSION, SHARED_OWNER, VERSION_FILE
from exporter.storage.filesystem import Storage
from exporter.tables.declarations import all_tables

UNKNOWN = 0


def later_tables() -> list[str]:
    """Return the tables whose files call for more than the first version."""
    return [table.name for table in all_tables() if table.format_version > FIRST_VERSION]


def read(storage: Storage, may_be_damaged: bool = False) -> int | None:
    """Return None if there is no such file, and UNKNOWN if a kill has torn it."""
    try:
        content = storage.read(VERSION_FILE)
        version = int(json.loads(content)["format_version"])
    except MissingFileError:
        return None
    except (ValueError, KeyError, TypeError):
        if may_be_damaged or any(_content(known).startswith(content) for known in (FIRST_VERSION, FORMAT_VERSION)):
            return UNKNOWN
        raise SteplakeError(f"{storage.label}: {VERSION_FILE} is damaged; run `steplake repair`") from None
    if version > FORMAT_VERSION:
        raise SteplakeError(
            f"{storage.label} has format version {version}, and this steplake knows versions up to "
            f"{FORMAT_VERSION}; upgrade steplake"
        )
    return version


def create(storage: Storage) -> None:
    try:  # exclusively, so as not to lower a version that another job has raised
        storage.create(VERSION_FILE, _content(FIRST_VERSION), SHARED_OWNER)
    except StorageError:
        if read(storage) is None:
            raise


def write(storage: Storage, version: int) -> None:
    storage.put(VERSION_FILE, _content(version), SHARED_OWNER)


def _content(version: int) -> bytes:
    return json.dumps({"format_version": version}).encode()
