"""What a family tells about its files: the kinds of input that they hold, and how to recognise each."""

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

Signature = Callable[[Survey], bool]  # what every real message of a type shows in its first fields, and no other does
TextReader = Callable[[str], Iterator[Payload]]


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
    is_converted: bool = False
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


class JsonTraceFormat(NamedTuple):
    """Text that was made from messages, and has lost some of their fields."""

    is_in: Callable[[str], bool]
    read: Callable[[Iterable[bytes]], tuple[int, Iterator[Item]]]  # how many there are, and each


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
class InputKind:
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
        """Return the root message for a parsed one."""
        for shape in self.shapes:
            if shape.convert and is_of_type(message, shape.proto):
                return shape.convert(message)
        return self.to_root(memoryview(message.SerializeToString()))


def is_of_type(message: Any, proto: str) -> bool:
    return message.DESCRIPTOR.full_name in (proto, f"tensorflow.{proto}")


class FileRules(NamedTuple):
    """What the names of a family's files and folders say. The first three are regular expressions."""

    names: str | None = None  # a file with such a name must hold one of the family's messages
    with_json_copy: str | None = None  # the profiler saves a JSON copy beside such a file, which is then skipped
    subfolder: str | None = None  # the end of a folder that is no part of a run's name
    if_empty: str = ""  # the error for an empty file of such a name, if that is a fault
    look_alikes: tuple[LookAlike, ...] = ()
