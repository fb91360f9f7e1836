"""Export straight from a training loop."""

import operator
import time
import warnings
from types import TracebackType
from typing import Any

from google.protobuf.message import DecodeError

from exporter import wire
from exporter.errors import DamagedInputError, NotAnInputError, SteplakeError, UsageError
from exporter.jobs.batches import BATCH_BYTES, BatchWriter
from exporter.jobs.inputs import check_positive, check_run_name
from exporter.jobs.summary import HOW_TO_RECORD
from exporter.jobs.workers import Workers
from exporter.lake import log
from exporter.lake.commit import Attempt, clean_up, races
from exporter.lake.layout import path_key
from exporter.lake.root import Lake
from exporter.lake.state import Entry, RunState
from exporter.message import STEPPED_FAMILIES, Message
from exporter.sources.kinds import KINDS, Kind, find_kind, is_empty
from exporter.sources.sniff import sniff_binary
from exporter.storage import Location, Options

_SOURCE = "<writer>"


class Writer:
    """Buffers messages and commits them to one run of a lake.

    It commits when a batch is full, on the first `add` that comes `flush_seconds` after the last
    commit, and on `flush`, `close` or leaving a `with` block. Use it from one thread.
    """

    def __init__(
        self,
        lake: Location,
        run: str,
        *,
        steps_per_partition: int | None = None,
        flush_seconds: float = 120,
        storage_options: Options | None = None,
    ) -> None:
        check_run_name(run or "")
        check_positive(steps_per_partition=steps_per_partition)
        self._lake = Lake(lake, storage_options, must_exist=False)
        self._lake.prepare_for_writing()
        for warning in self._lake.warnings:
            warnings.warn(warning, stacklevel=2)
        self._run, self._per_partition, self._flush_seconds = run, steps_per_partition, flush_seconds
        self._state = RunState(path_key(run))
        self._messages: list[Message] = []
        self._bytes = 0
        self._flushed_at = time.monotonic()

    def add(self, message: Any, step: int | None = None, *, kind: str | None = None) -> None:
        """Add a protobuf message or its bytes. Step statistics and tf.data models need a step."""
        found, data = _identify(message, find_kind(kind) if kind else None)
        if found.family not in STEPPED_FAMILIES:
            step = None
        elif step is None or not -(2**63) <= (step := operator.index(step)) < 2**63:
            raise UsageError(f"a {found.title} needs a step, as a 64-bit integer")
        try:
            payload = found.to_root(memoryview(data))
        except (wire.WireError, DecodeError) as error:
            raise DamagedInputError(f"the {found.title} is damaged: {error}") from None
        if is_empty(found.family, payload):
            warnings.warn(f"the {found.title} holds no timings. {HOW_TO_RECORD}", stacklevel=2)
            return
        origin = None if step is None else "argument"
        self._messages.append(Message(found.family, payload, _SOURCE, 0, step, origin, wall_time=time.time()))
        self._bytes += len(data)
        if self._bytes >= BATCH_BYTES or time.monotonic() - self._flushed_at >= self._flush_seconds:
            self.flush()

    def flush(self) -> None:
        """Commit what has been added. After a StorageError it is still buffered, to be tried again."""
        if not self._messages:
            return
        store = self._lake.store
        for _ in races(self._run):
            state = log.read_log(store, self._state)
            with Attempt(store, state) as attempt:
                with BatchWriter(
                    attempt, self._run, state.traces, Workers(None, 1), self._per_partition, False
                ) as files:
                    for message in self._messages:
                        files.add(message)
                    results = files.finish()
                entry = Entry(self._run, folders=[_SOURCE])
                entry.add = [file for result in results for file in result.files]
                entry.traces = [trace_id for result in results for trace_id in result.trace_ids]
                won = not entry.add or attempt.commit(entry)
            self._state = attempt.state
            if won:
                break
        self._messages, self._bytes, self._flushed_at = [], 0, time.monotonic()
        self._state, _ = clean_up(store, self._state)
        if refusals := [reason for result in results for _, reason in result.refusals]:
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
            return wanted or KINDS["run_metadata"], data
        if layout := sniff_binary({"binary": (memoryview(data), True)}, None, named=True):
            return KINDS[layout.kind], data
        raise NotAnInputError("these bytes are no message that steplake knows; if they should be, give `kind`")
    name = getattr(getattr(message, "DESCRIPTOR", None), "full_name", type(message).__name__)
    for kind in KINDS.values():
        if name == f"tensorflow.{kind.protos[0]}":
            return kind, message.SerializeToString()
    raise UsageError(f"cannot export a {name}; give one of {', '.join(kind.title for kind in KINDS.values())}")
