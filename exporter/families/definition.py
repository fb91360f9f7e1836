"""What a family tells the rest of the product about itself."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypedDict

from exporter.base.errors import UsageError
from exporter.families.message import Message
from exporter.protobuf import wire
from exporter.protobuf.dialect import Dialect
from exporter.protobuf.split import SplitMessage
from exporter.protobuf.survey import Survey
from exporter.protobuf.wire import Payload

if TYPE_CHECKING:
    import pyarrow as pa

    from exporter.protobuf.decode.plan import HashedFields, Plan
    from exporter.protobuf.decode.result import Decoded
    from exporter.tables.builder import Builder

Signature = Callable[[Survey], bool]  # what every real message of a type shows in its first fields, and no other does
TextReader = Callable[[str], Iterator[Payload]]


class RecordingProblem(TypedDict):
    """A reason to distrust a trace."""

    run: str
    trace_id: int
    problem: str
    message: str


class Shape(NamedTuple):
    """One protobuf type that a kind comes in."""

    proto: str
    signature: Signature
    convert: Callable[[Any], Payload] | None = None  # a parsed message to the root, if its bytes would not tell


class Item(NamedTuple):
    """One message in a record, with what its file says about it. See `Message`."""

    data: Payload | SplitMessage
    step: int = 0
    tag: str | None = None
    wall_time: float | None = None
    is_rendering: bool = False
    doubt: str = ""
    stages: tuple[int, ...] = ()
    shorter: Payload | None = None


class Envelope(NamedTuple):
    """TFRecord files whose records wrap the messages, among other things."""

    container: str  # its name in the log
    file_prefix: str  # such a name ends with a host name, which may look like any extension
    file_mark: str  # any file with this in its name must be one
    shape: Shape
    unwrap: Callable[[bytes], Iterator[Item]]


class Printout(NamedTuple):
    """Messages as a program prints them, among other lines."""

    is_in: Callable[[str], object]
    read: TextReader


class Rendering(NamedTuple):
    """Text that was made from messages, and has lost some of their fields."""

    is_in: Callable[[str], bool]
    read: Callable[[Iterable[bytes]], tuple[int, Iterator[Item]]]  # how many there are, and each


class Marks(NamedTuple):
    """What a trace shares with its renderings: the number of rows, and either of two sums over them."""

    rows: int = 0
    first_sum: int = 0
    second_sum: int = 0  # 0 if it has no such rows

    def plus(self, other: "Marks", times: int = 1) -> "Marks":
        return Marks(*((own + times * more) % 2**64 for own, more in zip(self, other, strict=True)))

    @property
    def keys(self) -> set[tuple[int, int]]:
        return {(self.rows, total) for total in self[1:] if total}


class Joining(Protocol):
    """Makes one message of records that each cover a stretch of time."""

    def add(self, record: memoryview) -> bool:
        """Return whether it held timings. A record that is refused leaves none of them behind."""

    def finish(self, fault: str) -> SplitMessage:
        """`fault` says why the rest of the file could not be read, if so."""


class LookAlike(NamedTuple):
    """Something that users mistake for an input, with what it is recognised by."""

    what: str
    shape: Shape | None = None
    first_keys: tuple[str, ...] = ()  # of text or JSON
    file_names: str | None = None  # a regular expression
    text: str | None = None  # one for the start of another tool's trace in JSON, which gets a warning in a folder


@dataclass(frozen=True, eq=False)
class Kind:
    """One thing that a file may hold, and how it becomes its family's root message."""

    name: str
    title: str
    shapes: tuple[Shape, ...]  # newest first
    to_root: Callable[[memoryview], Payload] = lambda data: data
    lone: bool = False  # too plain to be told from its bytes
    may_be_blank: bool = False  # an empty file or record is taken for one of these
    sure_keys: tuple[str, ...] = ()  # a text that opens with one of these fields holds this kind
    telling_keys: tuple[str, ...] = ()  # otherwise it needs one of these, and few foreign ones
    renamed: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    envelope: Envelope | None = None
    printout: Printout | None = None
    read_text: TextReader | None = None  # for a text that may hold several messages
    rendering: Rendering | None = None  # in place of shapes
    joining: Callable[[], Joining] | None = None  # for the records of a Riegeli file

    @classmethod
    def rendered(cls, name: str, title: str, *functions: Any) -> "Kind":
        """Return a kind that comes only as a file of text. The functions are those of `Rendering`."""

        def refuse(_: memoryview) -> Payload:
            raise UsageError(f"a {title} is read only from a file")

        return cls(name, title, (), refuse, rendering=Rendering(*functions))

    @cached_property
    def dialect(self) -> Dialect:
        return Dialect(tuple(shape.proto for shape in self.shapes), self.renamed, self.ignored)

    def root_of(self, message: Any) -> Payload:
        """Return the root message for a parsed one."""
        for shape in self.shapes:
            if shape.convert and is_of_type(message, shape.proto):
                return shape.convert(message)
        return self.to_root(memoryview(message.SerializeToString()))


def is_of_type(message: Any, proto: str) -> bool:
    return message.DESCRIPTOR.full_name in (proto, f"tensorflow.{proto}")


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


class Family:
    """Messages that share one root type and one set of tables.

    Subclasses import Arrow only inside their methods, since an export with nothing new never needs it.
    """

    name: ClassVar[str]  # in traces.kind, and in `family` of its tables
    root: ClassVar[str]  # the protobuf type that each of its kinds is brought into
    kinds: ClassVar[tuple[Kind, ...]]
    is_protobuf: ClassVar[bool] = True  # if not, `load` reads its messages, and it needs a `bulk`
    hashed: ClassVar["HashedFields"]  # what trace ids are made from. Once released, it must never change
    first_view: ClassVar[str | None] = None  # suggested after an export, in place of `explain`
    has_step: ClassVar[bool] = False  # each message is of one step
    path_to_timings: ClassVar[tuple[int, ...]] = ()  # field numbers; a message without it is not stored
    how_to_record: ClassVar[str] = ""  # said of a file that holds only such messages
    file_names: ClassVar[str | None] = None  # a regular expression: names that promise one of its messages
    if_blank: ClassVar[str] = ""  # what to say of an empty file of such a name, if that is a fault
    mends_text: ClassVar[bool] = False  # invalid UTF-8 does not lose the message, and `interpret` reports it
    bulk: ClassVar[str | None] = None  # the repeated field by which a large message is cut; see `gathering`
    interprets: ClassVar[tuple[str, ...]] = ()  # the tables that `interpret` reads; with a `bulk`, it reads all
    rendering_table: ClassVar[str | None] = None  # each rendering's trace_id, and any problem and is_numbered
    marked_by: ClassVar[tuple[str, tuple[str, ...]] | None] = None  # the table and columns that `marks` reads
    rendered_beside: ClassVar[str | None] = None  # a regular expression: files that come with renderings of their own
    subfolder: ClassVar[str | None] = None  # a regular expression: the end of a folder that is no part of a run's name
    look_alikes: ClassVar[tuple[LookAlike, ...]] = ()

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

    def load(self, payload: Payload) -> Loaded:
        """Raise DamagedInputError if the message is corrupt."""
        raise NotImplementedError

    def identities(self, decoded: "Decoded", messages: Sequence[Message]) -> list[list[str]]:
        """Return what tells each message from another of the same run, step and content."""
        return [[] for _ in messages]

    def provide(self, builder: "Builder", messages: Sequence[Message]) -> None:
        """Give the builder the columns that are not plain fields."""

    def rendering_rows(self, run: str, messages: Mapping[int, Message]) -> "pa.Table":
        """Return the `rendering_table` of these messages, which are given by trace id."""
        raise NotImplementedError

    def marks(self, rows: "pa.Table") -> dict[int, Marks]:
        """Return those of each trace. The marks of a trace's parts add up to its own."""
        raise NotImplementedError

    def gathering(self, count: int) -> Gathering:
        """Return what takes the tables that are `cut_by` a column, for one trace with so many elements in its bulk."""
        raise NotImplementedError

    def interpret(self, tables: Mapping[str, "pa.Table"], gathered: Any = None, threads: int = 1) -> Interpreted:
        """Apply the rules to facts: with a `bulk`, to those of one trace, and otherwise to those of many."""
        return Interpreted({}, [], [], set())
