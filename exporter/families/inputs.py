"""Types with which a family declares its kinds of input, and how to recognise each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from exporter.base.errors import UsageError
from exporter.protobuf.dialect import Dialect
from exporter.protobuf.split import SplitMessage
from exporter.protobuf.survey import Survey
from exporter.protobuf.wire import Payload

if TYPE_CHECKING:
    pass

Signature = Callable[[Survey], bool]  # tests a message's first fields: true for all real messages of one type only
TextReader = Callable[[str], Iterator[Payload]]


class Shape(NamedTuple):
    """One protobuf type in which an input kind can be stored."""

    proto: str
    signature: Signature
    convert: Callable[[Any], Payload] | None = None  # parsed message to root type, for when the bytes are ambiguous


class Item(NamedTuple):
    """One message in a record, with what its file says about it. See `Message`."""

    data: Payload | SplitMessage
    step: int = 0
    tag: str | None = None
    wall_time: float | None = None
    is_converted: bool = False
    doubt: str = ""
    stages: tuple[int, ...] = ()
    shorter: Payload | None = None


class Envelope(NamedTuple):
    """A TFRecord format whose records wrap the messages, and may hold other data too."""

    container: str  # its name in the log
    file_prefix: str  # such a file name ends with a host name, which may look like any extension
    file_mark: str  # a file with this in its name must have this format
    shape: Shape
    unwrap: Callable[[bytes], Iterator[Item]]


class Printout(NamedTuple):
    """Messages as a program prints them, among other lines."""

    is_in: Callable[[str], object]
    read: TextReader


class JsonTraceFormat(NamedTuple):
    """A JSON trace format. One that was converted from messages lacks some of their fields."""

    is_in: Callable[[str], bool]
    read: Callable[[Iterable[bytes]], tuple[int, Iterator[Item]]]  # returns the message count and the messages


class Joining(Protocol):
    """Joins records that each cover a time range into one message."""

    def add(self, record: memoryview) -> bool:
        """Add a record and return whether it held timings. A rejected record adds no timings."""

    def finish(self, fault: str) -> SplitMessage:
        """Return the joined message. `fault` says why the rest of the file was unreadable, or is empty."""


class LookAlike(NamedTuple):
    """A file type that users mistake for an input, and how to recognise it."""

    what: str
    shape: Shape | None = None
    first_keys: tuple[str, ...] = ()  # of text or JSON
    file_names: str | None = None  # a regular expression
    text: str | None = None  # regex for the start of another tool's JSON trace; in a folder it gets a warning


@dataclass(frozen=True, eq=False)
class InputKind:
    """One thing that a file may hold, and how it becomes its family's root message."""

    name: str
    title: str
    shapes: tuple[Shape, ...]  # newest first
    to_root: Callable[[memoryview], Payload] = lambda data: data
    lone: bool = False  # too generic to be recognised from its bytes
    may_be_blank: bool = False  # an empty file or record is taken for one of these
    sure_keys: tuple[str, ...] = ()  # a text that opens with one of these fields holds this kind
    telling_keys: tuple[str, ...] = ()  # otherwise a text needs one of these fields, and few unknown ones
    renamed: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    envelope: Envelope | None = None
    printout: Printout | None = None
    read_text: TextReader | None = None  # for a text that may hold several messages
    json_trace: JsonTraceFormat | None = None  # in place of shapes
    joining: Callable[[], Joining] | None = None  # for the records of a Riegeli file

    @classmethod
    def of_json_trace(cls, name: str, title: str, *functions: Any) -> "InputKind":
        """Return a kind that comes only as a file of text. The functions are those of `JsonTraceFormat`."""

        def refuse(_: memoryview) -> Payload:
            raise UsageError(f"a {title} is read only from a file")

        return cls(name, title, (), refuse, json_trace=JsonTraceFormat(*functions))

    @cached_property
    def dialect(self) -> Dialect:
        return Dialect(tuple(shape.proto for shape in self.shapes), self.renamed, self.ignored)

    def root_of(self, message: Any) -> Payload:
        """Convert a parsed message to the family's root message, serialized."""
        for shape in self.shapes:
            if shape.convert and is_of_type(message, shape.proto):
                return shape.convert(message)
        return self.to_root(memoryview(message.SerializeToString()))


def is_of_type(message: Any, proto: str) -> bool:
    return message.DESCRIPTOR.full_name in (proto, f"tensorflow.{proto}")


class FileRules(NamedTuple):
    """Naming rules for a family's files and folders. The first three fields are regular expressions."""

    names: str | None = None  # a file with such a name must hold one of the family's messages
    with_json_copy: str | None = None  # the profiler saves a JSON copy beside such a file, which is then skipped
    subfolder: str | None = None  # a folder suffix that is left out of the run's name
    if_empty: str = ""  # the error for an empty file with such a name; "" if that is no error
    look_alikes: tuple[LookAlike, ...] = ()
