"""The state that a run's log entries add up to."""

from dataclasses import dataclass, field, replace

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
    tokens: dict[int, str] = field(default_factory=dict)  # who wrote each entry that was read
    markers: list[str] = field(default_factory=list)  # of attempts that have not cleaned up
    at_risk: set[int] = field(default_factory=set)  # the entries or the checkpoint that may lack a second copy
    has_torn_entry: bool = False  # after its head
    is_checked: bool = False  # for files of entries that are lost

    @property
    def tables(self) -> set[str]:
        return {file.place.table for file in self.files.values()}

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
        )
