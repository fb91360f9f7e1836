"""A run's state, built by applying its log entries in order."""

from dataclasses import dataclass, field, replace
from typing import Any

from exporter.lake.records import DataFile, Entry, SourceRecord


@dataclass
class RunState:
    key: str
    run: str = ""
    head: int = 0
    checkpoint: int = 0
    files: dict[str, DataFile] = field(default_factory=dict)
    traces: set[int] = field(default_factory=set)  # a dropped run keeps them, so that it stays dropped
    sources: dict[str, SourceRecord] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    kept: dict[str, int] = field(default_factory=dict)  # removed files, and when each may be deleted
    published: dict[str, Any] = field(default_factory=dict)
    delta_commits: dict[str, Any] = field(default_factory=dict)  # of the newest entry
    tokens: dict[int, str] = field(default_factory=dict)  # by entry number, the token of the attempt that wrote it
    write_markers: list[str] = field(default_factory=list)  # write markers of attempts that have not cleaned up
    at_risk: set[int] = field(default_factory=set)  # the entries or the checkpoint that may lack a second copy
    has_torn_entry: bool = False  # a truncated entry follows the head
    is_checked: bool = False  # the store has been searched for files of lost entries

    @property
    def tables(self) -> set[str]:
        return {file.place.table for file in self.files.values()}

    def has(self, path: str) -> bool:
        """Say whether a file is committed, or removed but kept for queries that may be reading it."""
        return path in self.files or path in self.kept

    def copy(self) -> "RunState":
        return replace(
            self,
            files=dict(self.files),
            traces=set(self.traces),
            sources=dict(self.sources),
            folders=list(self.folders),
            tokens={self.head: self.tokens.get(self.head, "")},
        )

    def apply(self, number: int, entry: Entry) -> None:
        self.run, self.head = entry.run or self.run, number
        self.tokens[number] = entry.token
        if entry.reset:
            self.traces, self.sources, self.folders = set(), {}, []
        for path in entry.remove:
            del self.files[path]
        if entry.remove:  # a removal with no grace period expires all kept files, which may hold the same rows
            earlier = self.kept if entry.keep_until else dict.fromkeys(self.kept, 0)
            self.kept = earlier | dict.fromkeys(entry.remove, entry.keep_until)
        if entry.kept:
            self.kept = {path: until for path, until in (self.kept | entry.kept).items() if until is not None}
        self.published, self.delta_commits = entry.published or self.published, entry.delta_commits
        for file in entry.add:
            if file.place.run_key != self.key:
                raise ValueError(f"{file.path!r} belongs to another run")
        self.files.update((file.path, file) for file in entry.add)
        self.traces.update(entry.traces)
        self.folders += [url for url in entry.folders if url not in self.folders]
        self.sources.update(entry.sources)
        self.labels = {key: value for key, value in (self.labels | entry.labels).items() if value}

    def as_checkpoint(self) -> Entry:
        return Entry(
            self.run,
            self.tokens.get(self.head, ""),
            add=list(self.files.values()),
            traces=sorted(self.traces),
            sources=dict(self.sources),
            folders=self.folders,
            labels=self.labels,
            kept=dict(self.kept),
            published=self.published,
        )
