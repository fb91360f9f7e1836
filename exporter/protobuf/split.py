"""A message whose largest repeated field is spooled, so that it may exceed memory and protobuf's size limit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from exporter.base.spool import Spool
from exporter.protobuf import wire


class ElementSpan(NamedTuple):
    """A byte range that holds consecutive encoded elements of one parent. The layout matches decoder.c."""

    parent: int  # counted over the whole message
    first_ordinal: int
    elements: int
    start: int
    end: int


@dataclass
class SplitMessage:
    outline: bytes  # the message without the elements of one repeated field
    path: tuple[int, ...]  # the field numbers that lead to those elements' parents
    runs: list[ElementSpan]  # in the message's order
    spool: Spool

    def __len__(self) -> int:
        return len(self.outline) + sum(run.end - run.start for run in self.runs)

    def __bytes__(self) -> bytes:
        runs, parents = defaultdict(list), count()
        for run in self.runs:
            runs[run.parent].append(run)

        def filled(data: memoryview, path: tuple[int, ...]) -> Iterator[wire.Payload]:
            if not path:
                yield data
                yield from (self.spool.read(run.start, run.end) for run in runs[next(parents)])
            at = 0
            while path and at < len(data):
                number, kind, size, start = wire.read_field(data, at)
                end = start if kind == wire.VARINT else start + size
                is_on_path = number == path[0]
                yield wire.wrap(number, b"".join(filled(data[start:end], path[1:]))) if is_on_path else data[at:end]
                at = end

        return b"".join(filled(memoryview(self.outline), self.path))
