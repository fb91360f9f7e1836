"""What a family tells the rest of the product. Each is a `Family`, and may add the interfaces below that."""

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
    """What a trace shares with its converted copies: the number of rows, and either of two sums over them."""

    rows: int = 0
    first_sum: int = 0
    second_sum: int = 0  # 0 if it has no such rows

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
    """What a family's rules make of some traces."""

    traces: dict[int, TraceFacts]
    problems: list[dict[str, Any]]  # rows of trace_problems
    tables: Iterable[dict[str, "pa.Table"]]  # the rest that is derived whole: some rows at a time, made when asked for
    steps: set[int]  # that those have, if a trace spans several
    complete: Callable[[Mapping[str, "pa.Table"]], dict[str, "pa.Table"]] = dict  # fills in the bulk's derived columns


class Gathering(Protocol):
    """Keeps what the rules need of one trace's bulk."""

    @property
    def reads(self) -> Mapping[str, Collection[str]]:
        """The columns that `add` needs, by table."""

    def add(self, piece: Mapping[str, "pa.Table"]) -> None:
        """Take some rows of some of those tables. Pieces come in any order, and from any thread."""


class Loaded(Protocol):
    """One trace that is not protobuf, parsed. Its length is the number of its pieces."""

    digest: int  # of its content, for its trace id
    elements: int  # of its bulk

    def __len__(self) -> int: ...

    def outline(self, run: str, trace_id: int) -> dict[str, "pa.Table"]:
        """Return its facts other than the bulk."""

    def piece(self, run: str, trace_id: int, index: int) -> dict[str, "pa.Table"]:
        """Return some of the bulk."""


class Hints(NamedTuple):
    """What the export's summary tells the user."""

    first_view: str | None = None  # suggested in place of `explain`
    how_to_record: str = ""  # said of a file whose messages hold no timings


class Family:
    """Messages that share one root type and one set of tables.

    Subclasses import Arrow only inside their methods, since an export with nothing new never needs it.
    """

    name: ClassVar[str]  # in traces.kind, and in `family` of its tables
    root: ClassVar[str]  # the protobuf type that each of its kinds is converted to
    kinds: ClassVar[tuple[InputKind, ...]]
    hashed: ClassVar["HashedFields"]  # the fields that trace ids are made from. Once released, they must never change
    has_step: ClassVar[bool] = False  # each message is of one step
    path_to_timings: ClassVar[tuple[int, ...]] = ()  # field numbers; a message without it is not stored
    mends_text: ClassVar[bool] = False  # invalid UTF-8 does not lose the message, and `interpret` reports it
    interprets: ClassVar[tuple[str, ...]] = ()  # the tables that `interpret` reads; a StreamedFamily's reads all
    files: ClassVar[FileRules] = FileRules()
    hints: ClassVar[Hints] = Hints()

    @cached_property
    def plan(self) -> "Plan":
        from exporter.protobuf.decode.plan import Plan

        return Plan(self.root, self.hashed, mends_text=self.mends_text)

    def is_empty(self, payload: Payload | SplitMessage) -> bool:
        """A corrupt message is not empty: it is left for the decoder to refuse."""
        if isinstance(payload, SplitMessage):
            return not payload.runs
        try:
            return not payload or not wire.reaches(memoryview(payload), self.path_to_timings)
        except wire.WireError:
            return False

    def identities(self, decoded: "Decoded", messages: Sequence[Message]) -> list[list[str]]:
        """Return what tells each message from another of the same run, step and content."""
        return [[] for _ in messages]

    def provide(self, builder: "Builder", messages: Sequence[Message]) -> None:
        """Give the builder the columns that are not plain fields."""

    def interpret(self, tables: Mapping[str, "pa.Table"], gathered: Any = None, threads: int = 1) -> Interpreted:
        """Derive ops and steps from the facts of many traces or, in a StreamedFamily, of one."""
        return Interpreted({}, [], [], set())


class StreamedFamily(Family, ABC):
    """A family whose traces may be larger than memory, and so are worked on in pieces."""

    bulk: ClassVar[str]  # the repeated field by which a message is cut into pieces

    @abstractmethod
    def gathering(self, count: int) -> Gathering:
        """Return a collector for the tables that are `cut_by` a column, for a trace with `count` bulk elements."""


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
