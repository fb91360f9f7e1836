"""The interfaces of a message family: the `Family` base class, and optional subclasses that extend it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypedDict

from exporter.families.inputs import FileRules, InputKind
from exporter.families.message import Message
from exporter.protobuf import wire
from exporter.protobuf.split import SplitMessage
from exporter.protobuf.wire import Payload

if TYPE_CHECKING:
    import pyarrow as pa

    from exporter.protobuf.decode.plan import HashedFields, Plan
    from exporter.protobuf.decode.result import Decoded
    from exporter.tables.builder import Builder


class RecordingProblem(TypedDict):
    """A reason to distrust a trace."""

    run: str
    trace_id: int
    problem: str
    message: str


class Fingerprint(NamedTuple):
    """Matches a trace with its converted copies, which have the same row count and at least one equal sum."""

    rows: int = 0
    first_sum: int = 0
    second_sum: int = 0  # 0 if the trace has none of the rows that this sum covers

    def plus(self, other: "Fingerprint", times: int = 1) -> "Fingerprint":
        return Fingerprint(*((own + times * more) % 2**64 for own, more in zip(self, other, strict=True)))

    @property
    def keys(self) -> set[tuple[int, int]]:
        return {(self.rows, total) for total in self[1:] if total}


class TraceFacts(NamedTuple):
    """The derived columns of `traces`."""

    host: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    records_memory: bool | None = None
    fingerprint: int | None = None
    framework: str | None = None
    options_off: str | None = None


class Interpreted(NamedTuple):
    """The result of `Family.interpret` for one or more traces."""

    traces: dict[int, TraceFacts]
    problems: list[dict[str, Any]]  # rows of trace_problems
    tables: Iterable[dict[str, "pa.Table"]]  # the other derived tables, made lazily in batches
    steps: set[int]  # the step numbers in those tables, if a trace spans several steps
    complete: Callable[[Mapping[str, "pa.Table"]], dict[str, "pa.Table"]] = dict  # adds derived columns to a piece


class Gathering(Protocol):
    """Collects the columns that `Family.interpret` needs from one trace's events."""

    @property
    def reads(self) -> Mapping[str, Collection[str]]:
        """The columns that `add` needs, by table."""

    def add(self, piece: Mapping[str, "pa.Table"]) -> None:
        """Collect one piece: some rows of the tables in `reads`. Pieces come in any order, and from any thread."""


class Loaded(Protocol):
    """One parsed trace that is not protobuf. `len()` gives the number of pieces."""

    digest: int  # hash of the content, for the trace id
    elements: int  # the number of events

    def __len__(self) -> int: ...

    def outline(self, run: str, trace_id: int) -> dict[str, "pa.Table"]:
        """Return the trace's fact tables, except for the events."""

    def piece(self, run: str, trace_id: int, index: int) -> dict[str, "pa.Table"]:
        """Return the rows of one piece of the events."""


class Hints(NamedTuple):
    """What the export's summary tells the user."""

    first_view: str | None = None  # suggested in place of `explain`
    how_to_record: str = ""  # shown for a file whose messages hold no timings


class Family:
    """Messages that share one root type and one set of tables.

    Subclasses import Arrow only inside their methods, since an export with nothing new never needs it.
    """

    name: ClassVar[str]  # in traces.kind, and in `family` of its tables
    root: ClassVar[str]  # the protobuf type that each of its kinds is converted to
    kinds: ClassVar[tuple[InputKind, ...]]
    hashed: ClassVar["HashedFields"]  # the fields that trace ids are made from. Once released, they must never change
    has_step: ClassVar[bool] = False  # each message is of one step
    path_to_timings: ClassVar[tuple[int, ...]] = ()  # field numbers; a message that lacks this path is not stored
    mends_text: ClassVar[bool] = False  # keep a message with invalid UTF-8, which `interpret` then reports
    interprets: ClassVar[tuple[str, ...]] = ()  # the tables that `interpret` reads; a StreamedFamily reads all
    files: ClassVar[FileRules] = FileRules()
    hints: ClassVar[Hints] = Hints()

    @cached_property
    def plan(self) -> "Plan":
        from exporter.protobuf.decode.plan import Plan

        return Plan(self.root, self.hashed, mends_text=self.mends_text)

    def is_empty(self, payload: Payload | SplitMessage) -> bool:
        """Return whether the message has no timings. A corrupt one gives False, so that the decoder rejects it."""
        if isinstance(payload, SplitMessage):
            return not payload.runs
        try:
            return not payload or not wire.reaches(memoryview(payload), self.path_to_timings)
        except wire.WireError:
            return False

    def identities(self, decoded: "Decoded", messages: Sequence[Message]) -> list[list[str]]:
        """Return extra trace id inputs for each message, to tell apart messages of equal run, step and content."""
        return [[] for _ in messages]

    def provide(self, builder: "Builder", messages: Sequence[Message]) -> None:
        """Give the builder the columns that are not plain fields."""

    def interpret(self, tables: Mapping[str, "pa.Table"], gathered: Any = None, threads: int = 1) -> Interpreted:
        """Derive ops and steps from the facts of many traces or, in a StreamedFamily, of one."""
        return Interpreted({}, [], [], set())


class StreamedFamily(Family, ABC):
    """A family whose traces may be larger than memory, and so are worked on in pieces."""

    events_field: ClassVar[str]  # the repeated field by which a message is cut into pieces

    @abstractmethod
    def gathering(self, count: int) -> Gathering:
        """Return a collector for the `cut_by` tables of a trace that has `count` events."""


class ParsingFamily(StreamedFamily):
    """A family whose messages are not protobuf, and which parses them itself."""

    @abstractmethod
    def load(self, payload: Payload) -> Loaded:
        """Parse one message. Raises DamagedInputError if it is corrupt."""


class ConvertingFamily(Family, ABC):
    """A family whose traces also come converted to JSON, with fields lost. The original supersedes such a copy."""

    converted_table: ClassVar[str]  # has each converted trace's trace_id, and may have problem and is_numbered
    fingerprint_source: ClassVar[tuple[str, tuple[str, ...]]]  # the table and columns that `fingerprints` reads

    @abstractmethod
    def converted_rows(self, run: str, messages: Mapping[int, Message]) -> "pa.Table":
        """Return the rows of `converted_table` for these messages, which are given by trace id."""

    @abstractmethod
    def fingerprints(self, rows: "pa.Table") -> dict[int, Fingerprint]:
        """Return each trace's fingerprint. The fingerprints of a trace's parts add up to its own."""
