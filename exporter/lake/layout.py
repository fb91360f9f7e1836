"""Where things are in a lake. docs/format.md is the specification.

A data file is named `part-NUMBER-TOKEN-SERIAL.parquet`, where SERIAL numbers a job's tasks. A task that writes in
parts, such as the pieces of a large profile, appends nine digits for each level of parts.
"""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple

FORMAT_VERSION = 3
VERSION_FILE = "_lake.json"
VIEWS_FILE = "views.sql"
VIEWS_OPENING = "-- Every table and view of this steplake lake"  # marks a views.sql as ours, in every release
EMPTY_FILE = "_empty.parquet"
LOG = "_log"
LOG_LISTING = f"{LOG}/listing.txt"
LABELS = "_labels"  # a record of each change of labels, outside the log and named like a data file
PUBLISHED = "_published"  # the log of what the Delta tables hold. It is like a run's, with this name as its key
DELTA_LOG = "_delta_log"  # in each table's folder
RUNS_TABLE = "runs"  # a Delta table that is not in `schemas/`; our own views take labels from the log
ARCHIVES = "_archives"  # a cache of what each source archive holds
SHARED_OWNER = "_lake.0"  # staged files are named RUN_KEY.NUMBER; this name is for files of no run
NO_STEP = "__HIVE_DEFAULT_PARTITION__"

_PIECE_DIGITS = 9  # appended to a task's serial for each part: a large trace's pieces, or a worker's own batches
PIECES = 10**_PIECE_DIGITS
_DATA_FILE = re.compile(
    rf"(?P<table>[a-z][a-z0-9_]*|{LABELS})/run_key=(?P<run>[a-z0-9-]+)"
    rf"(?:/step_from=(?P<step>-?\d+|{NO_STEP}))?(?:/device_key=(?P<device>[a-z0-9-]+))?"
    r"/part-(?P<number>\d{6,})-(?P<token>[0-9a-f]{12})-\d+\.(?P<ending>parquet|json)"
)


class DataPath(NamedTuple):
    table: str  # or _labels
    run_key: str
    step_from: str | None
    device_key: str | None
    number: int  # of the log entry that may commit it
    token: str  # of the attempt that wrote it
    serial: int = 0

    def of_piece(self, index: int) -> "DataPath":
        return self._replace(serial=self.serial * PIECES + index)

    def __str__(self) -> str:
        keys = {"run_key": self.run_key, "step_from": self.step_from, "device_key": self.device_key}
        folders = "".join(f"/{name}={value}" for name, value in keys.items() if value is not None)
        return f"{self.table}{folders}/part-{self.number:06d}-{self.token}-{self.serial}.{_ending(self.table)}"


def _ending(table: str) -> str:
    return "json" if table == LABELS else "parquet"


def batch_of(path: str) -> str:
    """Return the part of a file's name that all files of its batch share."""
    return re.sub(rf"(\d{{{_PIECE_DIGITS}}})*\.parquet$", "", path.rpartition("/")[2])


def parse_data_path(path: str) -> DataPath | None:
    """Return the parts of a data file's path, or None if the lake would never write such a path."""
    match = _DATA_FILE.fullmatch(path)
    if match is None or match["ending"] != _ending(match["table"]):
        return None
    return DataPath(match["table"], match["run"], match["step"], match["device"], int(match["number"]), match["token"])


@lru_cache(maxsize=4096)
def path_key(name: str) -> str:
    """Return a name's folder key: a slug that every reader parses as text, and a hash to keep similar names apart."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=5).hexdigest()
    return f"{slug if slug[:1].isalpha() else 'x' + slug}-{digest}"
