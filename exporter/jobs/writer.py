"""Export straight from a training loop."""

import operator
import time
import warnings
from types import TracebackType
from typing import Any

from google.protobuf.message import DecodeError

from exporter.base.errors import DamagedInputError, NotAnInputError, SteplakeError, UsageError
from exporter.families.definition import Kind, is_of_type
from exporter.families.message import Message
from exporter.families.registry import BLANK_KIND, KINDS, family_of, find_kind
from exporter.jobs.batches import BATCH_BYTES
from exporter.jobs.commit_loop import WriteOptions, commit_all, prepare
from exporter.jobs.inputs import check_positive, check_run_name
from exporter.jobs.task import TaskResult
from exporter.jobs.workers import Workers
from exporter.lake import log
from exporter.lake.labels import Labels, checked
from exporter.lake.layout import path_key
from exporter.lake.records import Entry
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.protobuf import wire
from exporter.sources.content import BINARY
from exporter.sources.sniff import sniff_binary
from exporter.storage.filesystem import Location, Options

_SOURCE = "<writer>"


class _Buffer:
    """The feed of a Writer: what has been added and not yet committed."""

    def __init__(self, run: str, labels: dict[str, str]) -> None:
        self.run = run
        self.labels = labels  # until they are committed, so that a later `steplake label` stands
        self.waiting: list[Message] = []
        self.bytes = 0
        self.emptied_at = time.monotonic()
        self.refusals: list[str] = []

    def has_more(self, state: RunState) -> bool:
        return bool(self.waiting)

    def messages(self) -> list[Message]:
        return self.waiting

    def entry(self, results: list[TaskResult]) -> Entry | None:
        has_files = any(result.files for result in results)
        return Entry(self.run, folders=[_SOURCE], labels=self.labels) if has_files else None

    def settle(self, results: list[TaskResult]) -> None:
        self.waiting, self.bytes, self.emptied_at = [], 0, time.monotonic()
        if any(result.files for result in results):
            self.labels = {}
        self.refusals += (reason for result in results for _, reason in result.refusals)


class Writer:
    """Buffers messages and commits them to one run of a lake.

    It commits when a batch is full, on the first `add` that comes `flush_seconds` after the last
    commit, and on `flush`, `close` or leaving a `with` block. Use it from one thread.
    `labels` are set with its first commit.
    """

    def __init__(
        self,
        lake: Location,
        run: str,
        *,
        labels: Labels | None = None,
        steps_per_partition: int | None = None,
        flush_seconds: float = 120,
        storage_options: Options | None = None,
    ) -> None:
        check_run_name(run or "")
        check_positive(steps_per_partition=steps_per_partition)
        self._state, self._buffer = RunState(path_key(run)), _Buffer(run, checked(labels))
        self._lake = Lake(lake, storage_options, must_exist=False)
        prepare(self._lake)
        for warning in self._lake.warnings:
            warnings.warn(warning, stacklevel=2)
        self._options, self._flush_seconds = WriteOptions(steps_per_partition), flush_seconds

    def add(self, message: Any, step: int | None = None, *, kind: str | None = None) -> None:
        """Add a protobuf message or its bytes. Step statistics and tf.data models need a step."""
        found, data = _identify(message, find_kind(kind) if kind else None)
        family, buffer = family_of(found), self._buffer
        if not family.has_step:
            step = None
        elif step is None or not -(2**63) <= (step := operator.index(step)) < 2**63:
            raise UsageError(f"a {found.title} needs a step, as a 64-bit integer")
        try:
            payload = found.to_root(memoryview(data))
        except (wire.WireError, DecodeError) as error:
            raise DamagedInputError(f"the {found.title} is damaged: {error}") from None
        if family.is_empty(payload):
            warnings.warn(f"the {found.title} holds no timings. {family.how_to_record}".strip(), stacklevel=2)
            return
        origin = None if step is None else "argument"
        buffer.waiting.append(Message(family.name, payload, _SOURCE, 0, step, origin, wall_time=time.time()))
        buffer.bytes += len(data)
        if buffer.bytes >= BATCH_BYTES or time.monotonic() - buffer.emptied_at >= self._flush_seconds:
            self.flush()

    def flush(self) -> None:
        """Commit what has been added. If the store fails, it is still buffered, to be tried again."""
        buffer = self._buffer
        if buffer.waiting:
            state = log.read_log(self._lake.storage, self._state)
            self._state = commit_all(self._lake, state, buffer, self._options, Workers(None, 1))
        refusals, buffer.refusals = buffer.refusals, []
        if refusals:
            raise SteplakeError(f"{len(refusals)} of the messages were corrupt and left out; {refusals[0]}")

    def close(self) -> None:
        self.flush()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()


def _identify(message: Any, wanted: Kind | None) -> tuple[Kind, bytes]:
    if isinstance(message, bytes | bytearray | memoryview):
        data = bytes(message)
        if wanted or not data:
            return wanted or BLANK_KIND, data
        if content := sniff_binary({BINARY: (memoryview(data), True)}, None, named=True):
            return content.kind, data
        raise NotAnInputError("these bytes are no message that steplake knows; if they should be, give `kind`")
    descriptor = getattr(message, "DESCRIPTOR", None)
    for kind in KINDS.values():
        if descriptor and is_of_type(message, kind.shapes[0].proto):
            return kind, message.SerializeToString()
    name = descriptor.full_name if descriptor else type(message).__name__
    raise UsageError(f"cannot export a {name}; give one of {', '.join(kind.title for kind in KINDS.values())}")
