"""Export straight from a training loop."""

import operator
import time
import warnings
from types import TracebackType
from typing import Any

from google.protobuf.message import DecodeError

from exporter.base.errors import DamagedInputError, NotAnInputError, SteplakeError, UsageError
from exporter.base.notices import notice
from exporter.families.inputs import InputKind, is_of_type
from exporter.families.message import Message
from exporter.families.registry import BLANK_KIND, KINDS, family_of, find_kind
from exporter.jobs.commit_loop import WriteOptions, commit_all, prepare
from exporter.jobs.inputs import check_positive, check_run_name
from exporter.jobs.outbox import Outbox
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
from exporter.storage.deadline import with_timeout
from exporter.storage.filesystem import Location, Options

_SOURCE = "<writer>"


class _Feed:
    """One batch of a Writer's messages."""

    def __init__(self, run: str, labels: dict[str, str]) -> None:
        self.run = run
        self.labels = labels  # cleared once committed, so that a later `steplake label` is not overwritten
        self.batch: list[Message] = []
        self.refusals: list[str] = []

    def has_more(self, state: RunState) -> bool:
        return bool(self.batch)

    def messages(self) -> list[Message]:
        return self.batch

    def entry(self, results: list[TaskResult]) -> Entry | None:
        has_files = any(result.files for result in results)
        return Entry(self.run, folders=[_SOURCE], labels=self.labels) if has_files else None

    def settle(self, results: list[TaskResult]) -> None:
        self.batch = []
        if any(result.files for result in results):
            self.labels = {}
        self.refusals.extend(reason for result in results for _, reason in result.refusals)


class Writer:
    """Buffers messages and commits them to one run of a lake, on a thread of its own. Any thread may use it.

    It commits when a batch is full, `flush_seconds` after the last commit, on `flush`, `close` or
    leaving a `with` block, when Python exits, and on SIGTERM. `labels` are set with its first commit.
    """

    def __init__(
        self,
        lake: Location,
        run: str,
        *,
        labels: Labels | None = None,
        steps_per_partition: int | None = None,
        flush_seconds: float = 120,
        timeout: float | None = None,
        storage_options: Options | None = None,
    ) -> None:
        check_run_name(run or "")
        check_positive(steps_per_partition=steps_per_partition)
        self._state, self._feed = RunState(path_key(run)), _Feed(run, checked(labels))
        self._lake = Lake(lake, with_timeout(storage_options, timeout), must_exist=False)
        prepare(self._lake)
        for warning in [*self._lake.warnings, *self._lake.publish()]:
            warnings.warn(warning, stacklevel=2)
        self._options = WriteOptions(steps_per_partition)
        self._outbox = Outbox(
            f"the Writer of {run!r}", self._commit, lambda: self._lake.storage.deadline.is_overdue, flush_seconds
        )
        self._has_failed = False

    def add(self, message: Any, step: int | None = None, *, kind: str | None = None) -> None:
        """Add a protobuf message or its bytes. Step statistics and tf.data models need a step.

        This waits for the store only once 256 MiB are buffered. If commits are failing then, it raises SteplakeError.
        """
        found, data = _identify(message, find_kind(kind) if kind else None)
        family = family_of(found)
        if not family.has_step:
            step = None
        elif step is None or not -(2**63) <= (step := operator.index(step)) < 2**63:
            raise UsageError(f"a {found.title} needs a step, as a 64-bit integer")
        try:
            payload = found.to_root(memoryview(data))
        except (wire.WireError, DecodeError) as error:
            raise DamagedInputError(f"the {found.title} is damaged: {error}") from None
        if family.is_empty(payload):
            warnings.warn(f"the {found.title} holds no timings. {family.hints.how_to_record}".strip(), stacklevel=2)
            return
        origin = None if step is None else "argument"
        self._outbox.add(Message(family.name, payload, _SOURCE, 0, step, origin, wall_time=time.time()))

    def _commit(self, batch: list[Message]) -> None:
        if self._has_failed:  # a lost connection does not recover by itself
            self._lake.storage = self._lake.storage.reconnected()
        self._feed.batch, self._has_failed = batch, True
        state = log.read_log(self._lake.storage, self._state)
        self._state = commit_all(self._lake, state, self._feed, self._options, Workers(None, 1))
        errors = self._lake.publish({}, [self._state])
        self._has_failed = bool(errors)
        for error in errors:
            notice(f"the Writer of {self._feed.run!r} has committed, but {error}")

    def flush(self) -> None:
        """Commit the added messages. If the store fails, they stay buffered and are tried again."""
        self._outbox.flush()
        refusals, self._feed.refusals = self._feed.refusals, []
        if refusals:
            raise SteplakeError(f"{len(refusals)} of the messages were corrupt and left out; {refusals[0]}")

    def close(self) -> None:
        self.flush()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()


def _identify(message: Any, wanted: InputKind | None) -> tuple[InputKind, bytes]:
    if isinstance(message, bytes | bytearray | memoryview):
        data = bytes(message)
        if wanted or not data:
            return wanted or BLANK_KIND, data
        if content := sniff_binary({BINARY: (memoryview(data), True)}, None, named=True):
            return content.kind, data
        raise NotAnInputError("these bytes are no message that steplake knows; if they should be, give `kind`")
    descriptor = getattr(message, "DESCRIPTOR", None)
    for kind in KINDS.values():
        if descriptor and kind.shapes and is_of_type(message, kind.shapes[0].proto):
            return kind, message.SerializeToString()
    name = descriptor.full_name if descriptor else type(message).__name__
    raise UsageError(
        f"cannot export a {name}; give one of {', '.join(kind.title for kind in KINDS.values() if kind.shapes)}"
    )
