"""Decode a large message in pieces, with the C decoder.

The message has one large repeated field. The outline is the message without it, and a piece is a range of its
elements. A digest is a sum over children, so the pieces' sums and the outline give the whole message's digest.
"""

import struct
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.protobuf.decode import _decoder
from exporter.protobuf.decode.native import fault_at, wrap_levels
from exporter.protobuf.decode.plan import Plan
from exporter.protobuf.decode.result import Decoded, Rows, too_many_rows
from exporter.protobuf.split import ElementSpan, SplitMessage
from exporter.protobuf.wire import Payload

_LEAST_ELEMENT_BYTES = 40  # as in decoder.c


def _weight(run: ElementSpan) -> int:
    return max(run.end - run.start, run.elements * _LEAST_ELEMENT_BYTES)


class _Checked(NamedTuple):
    rows: int
    digests: list[int]  # one for each ElementSpan


class CutMessage:
    """A message cut into pieces, each within one top-level parent. Raises DamagedInputError if it cannot be read."""

    def __init__(self, plan: Plan, field: str, payload: Payload | SplitMessage, piece_bytes: int) -> None:
        self._plan, self._field, self._piece_bytes = plan, field, piece_bytes
        self._split = payload if isinstance(payload, SplitMessage) else None
        self._payload = memoryview(payload.outline if isinstance(payload, SplitMessage) else payload)
        self._size, self._checked = len(payload), dict[int, _Checked]()
        self._hashing_plan, self._plain_plan = (Plan(plan.root, h, field, plan.mends_text) for h in (plan.hashed, {}))
        self._most_rows = limits.most_rows(len(payload), in_pieces=True)
        self.levels, _, runs = self._outline([])
        self._pieces = self._pack(self._split.runs if self._split else runs)
        self._first_serials = list(accumulate((sum(run.elements for run in p) for p in self._pieces), initial=0))
        self.elements = self._first_serials[-1]
        if self.elements >= limits.EVENTS:
            raise DamagedInputError(too_many_rows(len(payload), limits.EVENTS))
        if sum(map(len, self.levels.values())) > limits.ROWS:
            raise DamagedInputError(too_many_rows(len(payload), limits.ROWS))

    def __len__(self) -> int:
        return len(self._pieces)

    def _outline(self, digests: list[int]) -> tuple[dict[str, Rows], int, list[ElementSpan]]:
        plan = self._plan
        owner, levels, (outcome,), runs = _decoder.decode(
            plan.packed_fields,
            plan.packed_levels,
            [(self._payload, self._most_rows)],
            limits.COUNT_ROWS_FIRST_FROM_BYTES,
            [level.path for level in plan.levels].index(self._field),
            self._piece_bytes,
            struct.pack(f"{len(digests)}Q", *digests),
        )
        digest = self._digest(outcome, 0)
        return wrap_levels(plan, owner, levels, 1), digest, [*map(ElementSpan._make, struct.iter_unpack("5Q", runs))]

    def _digest(self, outcome: "_decoder.Outcome", start: int) -> int:
        digest, error, offset, is_too_long = outcome
        if is_too_long:
            raise DamagedInputError(too_many_rows(self._size, self._most_rows))
        if error:
            raise DamagedInputError(fault_at(error, start + offset))
        return digest

    def _pack(self, runs: list[ElementSpan]) -> list[list[ElementSpan]]:
        tops = pa.array([run.parent for run in runs], pa.int32())
        rows = self.levels[self.levels[self._field].level.parent or ""]
        while rows.level.parent:
            tops, rows = rows.parents.take(tops), self.levels[rows.level.parent]
        pieces: list[list[ElementSpan]] = []
        last_top, size = -1, 0
        for run, top in zip(runs, tops.to_pylist(), strict=True):
            size += _weight(run)
            if top != last_top or size > 1.25 * self._piece_bytes:
                pieces.append([])
                last_top, size = top, _weight(run)
            pieces[-1].append(run)
        return pieces

    def _bytes_of(self, run: ElementSpan) -> Payload:
        return self._split.spool.read(run.start, run.end) if self._split else self._payload[run.start : run.end]

    def _decode(self, index: int) -> dict[str, Rows]:
        plan = self._plain_plan if index in self._checked else self._hashing_plan
        runs, depth = self._pieces[index], self._field.count(".")
        parts: list[_decoder.Input] = [
            (self._bytes_of(run), min(self._most_rows, limits.ROWS), run.first_ordinal, depth) for run in runs
        ]
        # A part is this long only if it holds a single huge element.
        count_first_from = max(2 * self._piece_bytes, limits.COUNT_ROWS_FIRST_FROM_BYTES)
        owner, levels, outcomes, _ = _decoder.decode(plan.packed_fields, plan.packed_levels, parts, count_first_from)
        digests = [self._digest(outcome, run.start) for outcome, run in zip(outcomes, runs, strict=True)]
        levels_below = wrap_levels(plan, owner, levels, len(parts))
        del levels_below[""]
        self._checked.setdefault(index, _Checked(sum(map(len, levels_below.values())), digests))
        return levels_below

    def outline(self) -> Decoded:
        """Return the outline with the whole message's digest. Every piece must have been read first.

        The digest of a SplitMessage covers only its outline.
        """
        checked = [self._checked[index] for index in range(len(self))]
        if sum(map(len, self.levels.values())) + sum(piece.rows for piece in checked) > self._most_rows:
            raise DamagedInputError(too_many_rows(self._size, self._most_rows))
        _, digest, _ = self._outline([digest for piece in checked for digest in piece.digests])
        return Decoded(self.levels, [digest], {})

    def piece(self, index: int) -> Decoded:
        """Return the outline with one piece of the field. In levels below the field, serials restart in each piece."""
        levels = self._decode(index)
        rows, parents = levels[self._field], pa.array([run.parent for run in self._pieces[index]], pa.int32())
        firsts = pc.add(rows.offsets, pa.scalar(self._first_serials[index], pa.int32()))
        levels[self._field] = replace(
            self.levels[self._field],  # keeps the outline's offsets, so each parent's list is empty
            parents=parents.take(rows.parents),
            ordinals=rows.ordinals,
            serials=pc.add(rows.serials, firsts.take(rows.parents)),
            columns=rows.columns,
        )
        return Decoded(self.levels | levels, [], {})
