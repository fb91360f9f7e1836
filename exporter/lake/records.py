"""The records in the log. Each field of these classes is a key of the stored JSON.

Each entry and checkpoint is stored twice. A reader takes the first file that parses, and tries those with a token
first, since a stalled job can create a false entry under a plain name that was lost. On a store without atomic writes,
a kill can truncate a file. A truncated entry is ignored if it is the last and has a write marker or a claim. A
truncated checkpoint is ignored if the entry of its number is still there.

Entries and checkpoints are JSON objects with the same keys:

- `run`: The run's name; it may be empty in an entry that changes nothing.
- `token`: The attempt that wrote it.
- `reset`: If true, first forget `traces`, `sources` and `folders`. `--replace` sets it.
- `remove`, `keep_until`: Paths that leave the state, and the second since 1970 until which they are kept. Without
  `keep_until` they may be deleted at once, and so may all files that were kept before.
- `kept`: By path, the time until which a removed file is kept. Null says that the file has been deleted. The key may be
  absent.
- `add`: Files that join the state: `path`, `rows`, `size`, `crc32c`, `step_min`, `step_max`, `step_nulls`, `format`
  (the lake's, when it was written), `columns` (a fingerprint of the column names), `rule` (the oldest version of the
  rules in it), `blocks` (the CRC-32C of each 32 KiB from the file's end, 8 hexadecimal digits each) and `traces` (an
  index into `trace_lists`). Older formats lack some of these.
- `trace_lists`: Lists of trace ids, which the files in `add` refer to by index. The key may be absent.
- `traces`: Trace ids that are now known. `drop` keeps them, so that the run stays dropped. The id of a superseded trace
  is kept too.
- `sources`: By URL, how far each file was read and how that went; see `SourceRecord`.
- `folders`: URLs of folders that feed the run.
- `labels`: Values by key, which replace earlier ones; an empty value removes one. `reset` keeps them, and `drop`
  removes each. The key may be absent.
- `entry_crc32`: The last key: the CRC-32 of all bytes before its comma. It may be absent.
"""

import hashlib
import json
import zlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, TypeVar

from exporter.lake.layout import DataPath, parse_data_path

Trouble = Literal["failed", "incomplete", "no_timings"]
SourceStatus = Literal["partial", "ok", "skipped"] | Trouble
Record = TypeVar("Record", "DataFile", "SourceRecord")

READER_VERSION = 3  # raise it whenever a file that was skipped or refused may now be read
_CHECKSUM = b',"entry_crc32":'  # the last key; its value covers all bytes before it
_OPTIONAL_KEYS = ("labels", "keep_until", "kept", "published", "delta_commits")


def fingerprint(data: bytes | memoryview) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


@dataclass(frozen=True)
class SourceRecord:
    """How far one file has been read, and how that went."""

    size: int = 0
    version: str = ""
    head: str = ""  # fingerprint of the first bytes
    kind_option: str | None = None  # the --kind in force, which may change the outcome
    status: SourceStatus = "partial"
    message: str = ""  # the explanation shown to the user
    container: str = ""
    kind: str = ""
    offset: int = 0  # where to resume; 0 if the file can only be read whole
    anchor: str = ""  # fingerprint of the bytes just before `offset`
    records: int = 0
    messages: int = 0
    exported: int = 0  # how many messages were not empty
    step_from_name: bool = False  # the first message takes its step from the file name, as it was once the only one
    refusal: str = ""  # why a record before `offset` was refused; that record will not be read again
    culprit: str = ""  # fingerprint of the record, or the whole file, that could not be parsed
    reader: int = 0  # the READER_VERSION that produced this status
    parsed_bytes: int = 0  # of a file that is read whole: its size, decompressed, when it last gave a trace
    cuts: str = ""  # sizes and checksums of the prefixes of that content that would also parse

    @property
    def is_due_again(self) -> bool:
        """Whether an older release skipped the file or failed on it, so that it should be read again."""
        return self.status in ("skipped", "failed") and self.reader < READER_VERSION

    @property
    def last_parsed_bytes(self) -> int:
        return self.parsed_bytes or (self.size if self.exported else 0)

    @property
    def trouble(self) -> Trouble | None:
        return None if self.status in ("partial", "ok", "skipped") else self.status

    @property
    def lacks_timings(self) -> bool:
        return self.status == "no_timings" or (self.status == "incomplete" and self.records > 0 and not self.exported)


@dataclass(frozen=True)
class DataFile:
    path: str
    rows: int
    size: int
    crc32c: int
    columns: str  # fingerprint of its column names; files that share one are read together
    step_min: int | None
    step_max: int | None
    rule: int = 0  # the oldest version of the rules behind its derived columns
    traces: tuple[int, ...] | None = field(default=None, compare=False)  # ids of traces with rows in it, if known
    blocks: str = ""  # see `checksums.of_blocks`
    step_nulls: int | None = None  # how many rows have no step, if that is known
    format: int = 0  # of the lake, when the file was written; 0 before format 3

    @cached_property
    def place(self) -> DataPath:
        place = parse_data_path(self.path)
        if place is None:
            raise ValueError(f"{self.path!r} is not a data file's path")
        return place

    @property
    def holds_traces(self) -> bool:
        """Whether the file may have rows of a trace. If not, it only describes other files' rows, as op_kinds does."""
        return self.traces != ()


@dataclass(frozen=True)
class Entry:
    """One commit. A checkpoint is an entry that adds a whole state."""

    run: str
    token: str = ""
    add: list[DataFile] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    traces: list[int] = field(default_factory=list)
    sources: dict[str, SourceRecord] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    reset: bool = False  # first forget all sources, folders and traces
    labels: dict[str, str] = field(default_factory=dict)  # an empty value removes one
    keep_until: int = 0  # when the files in `remove` may be deleted, in seconds since 1970
    kept: dict[str, int | None] = field(default_factory=dict)  # such times by path; None once a file is deleted
    # These two are only in the `_published` log. See `delta/publish.py`.
    published: dict[str, Any] = field(default_factory=dict)
    delta_commits: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> bytes:
        # The files of one batch mostly hold the same traces, so each list is stored once and named by its index.
        lists = {ids: None for file in self.add if (ids := file.traces) is not None}
        index_of = {ids: index for index, ids in enumerate(lists)}

        def plain(value: Any) -> dict[str, Any]:
            found = {f.name: getattr(value, f.name) for f in fields(value)}
            if isinstance(value, DataFile) and value.traces is not None:
                found["traces"] = index_of[value.traces]
            return found

        whole = {key: value for key, value in plain(self).items() if value or key not in _OPTIONAL_KEYS}
        whole["trace_lists"] = list(lists)
        body = json.dumps(whole, default=plain, separators=(",", ":")).encode()[:-1]
        return b"%s%s%d}" % (body, _CHECKSUM, zlib.crc32(body))

    @classmethod
    def from_json(cls, data: bytes) -> "Entry":
        raw = json.loads(data)
        body, has_checksum, _ = data.rpartition(_CHECKSUM)
        if has_checksum and "entry_crc32" in raw and raw["entry_crc32"] != zlib.crc32(body):
            raise ValueError("its checksum is wrong")
        lists = dict(enumerate(map(tuple, raw.get("trace_lists", ()))))
        return cls(
            run=raw["run"],
            token=raw["token"],
            add=[_record(DataFile, file | {"traces": lists.get(file.get("traces"))}) for file in raw["add"]],
            remove=raw["remove"],
            traces=raw["traces"],
            sources={url: _record(SourceRecord, found) for url, found in raw["sources"].items()},
            folders=raw["folders"],
            reset=raw["reset"],
            **{key: raw[key] for key in _OPTIONAL_KEYS if key in raw},
        )


def _record(kind: type[Record], raw: dict[str, Any]) -> Record:
    """Build a record from its JSON object, ignoring keys that a later release has added."""
    return kind(**{name: raw[name] for name in kind.__dataclass_fields__ if name in raw})
