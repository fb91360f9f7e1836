"""What a run's log says: entries, and the state that they add up to."""

import json
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypeVar

from exporter.lake.layout import DataPath, parse_data_path
from exporter.sources.position import Position

Record = TypeVar("Record", "DataFile", Position)


@dataclass(frozen=True)
class DataFile:
    path: str
    rows: int
    size: int
    crc32c: int
    columns: str  # fingerprint of its column names; files that share one are read together
    step_min: int | None
    step_max: int | None

    @cached_property
    def place(self) -> DataPath:
        place = parse_data_path(self.path)
        if place is None:
            raise ValueError(f"{self.path!r} is not a data file's path")
        return place


@dataclass
class Entry:
    """One commit. A checkpoint is an entry that adds a whole state."""

    run: str
    token: str = ""
    add: list[DataFile] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    traces: list[int] = field(default_factory=list)
    sources: dict[str, Position] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    reset: bool = False  # first forget all sources, folders and traces

    def to_json(self) -> bytes:
        def plain(value: Any) -> dict[str, Any]:
            return {f.name: getattr(value, f.name) for f in fields(value)}

        return json.dumps(self, default=plain, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, data: bytes) -> "Entry":
        raw = json.loads(data)
        return cls(
            run=raw["run"],
            token=raw["token"],
            add=[_record(DataFile, file) for file in raw["add"]],
            remove=raw["remove"],
            traces=raw["traces"],
            sources={url: _record(Position, found) for url, found in raw["sources"].items()},
            folders=raw["folders"],
            reset=raw["reset"],
        )


def _record(kind: type[Record], raw: dict[str, Any]) -> Record:
    """Keys that a later release has added are ignored."""
    return kind(**{name: raw[name] for name in kind.__dataclass_fields__ if name in raw})


@dataclass
class RunState:
    key: str
    run: str = ""
    head: int = 0
    checkpoint: int = 0
    files: dict[str, DataFile] = field(default_factory=dict)
    traces: set[int] = field(default_factory=set)  # a dropped run keeps them, so that it stays dropped
    sources: dict[str, Position] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    tokens: dict[int, str] = field(default_factory=dict)  # who wrote each entry that was read
    markers: list[str] = field(default_factory=list)  # of attempts that have not cleaned up

    def copy(self) -> "RunState":
        return replace(
            self,
            files=dict(self.files),
            traces=set(self.traces),
            sources=dict(self.sources),
            folders=list(self.folders),
            tokens={},
        )

    def apply(self, number: int, entry: Entry) -> None:
        self.run, self.head = entry.run or self.run, number
        self.tokens[number] = entry.token
        if entry.reset:
            self.traces, self.sources, self.folders = set(), {}, []
        for path in entry.remove:
            del self.files[path]
        for file in entry.add:
            if file.place.run_key != self.key:
                raise ValueError(f"{file.path!r} belongs to another run")
            self.files[file.path] = file
        self.traces.update(entry.traces)
        self.folders += [url for url in entry.folders if url not in self.folders]
        self.sources.update(entry.sources)

    def as_checkpoint(self) -> Entry:
        return Entry(
            self.run,
            self.tokens.get(self.head, ""),
            add=list(self.files.values()),
            traces=sorted(self.traces),
            sources=dict(self.sources),
            folders=self.folders,
        )
