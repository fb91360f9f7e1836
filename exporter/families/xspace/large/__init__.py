"""Derive a profile that is too large to hold as tables, with the same rules and the same result.

The rules run once, on a sample that has a few events of each kind. Every other event then gets the values of the one
that stands for its kind. docs/architecture.md has the passes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.base.threads import map_all
from exporter.families.definition import DerivedInPieces, Pieces
from exporter.families.xspace.derive import Related, relate
from exporter.families.xspace.large.edges import Edges, Survey, lines_out_of_order, survey
from exporter.families.xspace.large.expand import Expansion
from exporter.families.xspace.large.kinds import Surroundings, find_kinds
from exporter.families.xspace.large.packed import Packed
from exporter.families.xspace.large.piece import READ, Piece
from exporter.families.xspace.large.sample import Sample, Thinned, thin
from exporter.families.xspace.lookup import all_of, edges_before, look_up, only
from exporter.tables.arrays import nulls


class _Launches(NamedTuple):
    least: int
    greatest: int
    packed: Packed  # each one's correlation id, and the event_id that stands for it


def survey_pieces(tables: Mapping[str, pa.Table], pieces: Pieces) -> list[Survey]:
    matched: dict[str, pa.Array] = {}
    return map_all(lambda i: survey(Piece({**tables, **pieces.load(i, READ)}, matched)), pieces.indices, pieces.threads)


def derive_in_pieces(
    tables: Mapping[str, pa.Table], pieces: Pieces, surveys: list[Survey], rule_version: int
) -> DerivedInPieces:
    sampling = _Sampling(tables, pieces, surveys)
    sample = sampling.sample()
    related = relate(sample, tables["xplane_spaces"], rule_version)
    if sampling.refine(sample, related):
        sample = sampling.sample()
        related = relate(sample, tables["xplane_spaces"], rule_version)
    expansion = Expansion(sample, related, [sampling.thinned[index].of_all for index in pieces.indices])
    matched = sampling.matched

    def piece(index: int) -> dict[str, pa.Table]:
        loaded = pieces.load(index, None)
        return expansion.rows(index, Piece({**tables, **loaded}, matched), loaded)

    return DerivedInPieces(expansion.tables, set(pc.unique(related.columns["step"]).drop_null().to_pylist()), piece)


class _Sampling:
    def __init__(self, tables: Mapping[str, pa.Table], pieces: Pieces, surveys: list[Survey]) -> None:
        self._tables, self._pieces, self._surveys = tables, pieces, surveys
        self.matched: dict[str, pa.Array] = {}
        self.thinned: dict[int, Thinned] = {}
        self._launches: dict[int, _Launches] = {}
        self._queue_edges = pa.array([], pa.int64())
        self._around = Surroundings(
            Edges([found.on_lines for found in surveys]),
            Edges([found.on_planes for found in surveys]),
            lines_out_of_order(surveys),
        )
        for of_host in (True, False):  # a kernel's kind depends on that of its launch
            self._thin_all([index for index in pieces.indices if surveys[index].is_of_host == of_host])

    def _thin_all(self, indices: list[int]) -> None:
        map_all(self._thin, indices, self._pieces.threads)

    def _thin(self, index: int) -> None:
        if sum(done.events.num_rows + done.stats.num_rows for done in [*self.thinned.values()]) > limits.ROWS:
            raise DamagedInputError(
                f"more than {limits.ROWS:,} of its rows must be looked at together, which is the limit"
            )
        piece = Piece({**self._tables, **self._pieces.load(index, READ)}, self.matched)
        ids = piece.number("correlation_id")
        launches, further = nulls(len(piece), pa.int32()), []
        if not piece.is_of_host:
            launches = self._find_launches(ids)
            further = [launches, ids.is_valid(), edges_before(piece.exact_times[0], self._queue_edges)]
        kinds = find_kinds(piece, self._surveys[index].is_apart, self._around, *further)
        self.thinned[index], stand_ins = thin(piece, kinds, launches)
        if piece.is_of_host and ids.null_count < len(ids):
            packed = Packed(id=ids.drop_null(), stand_in=stand_ins.filter(ids.is_valid()))
            self._launches[index] = _Launches(pc.min(ids).as_py(), pc.max(ids).as_py(), packed)

    def _find_launches(self, ids: pa.Array) -> pa.Array:
        found = nulls(len(ids), pa.int32())
        for _, some in sorted(self._launches.items()):
            open_ids = only(found.is_null(), ids)
            least, greatest = pc.min_max(open_ids).as_py().values()
            if least is None:
                break
            if some.least <= greatest and least <= some.greatest:
                found = pc.coalesce(found, look_up(open_ids, *some.packed.unpack()))
        return found

    def sample(self) -> Sample:
        pa.default_memory_pool().release_unused()  # or the rules' memory comes on top of the workers' holes
        return Sample(self._tables, [self.thinned[index] for index in self._pieces.indices])

    def refine(self, sample: Sample, related: Related) -> bool:
        """A step's window depends on the unclaimed op that ran last before its work, so split their kinds there."""
        starts, has_step = sample.exact_times[0], related.columns["step"].is_valid()
        edges = pc.unique(starts.filter(pc.and_(sample.is_op, has_step)).drop_null()).sort()
        is_unclaimed = all_of(sample.is_member, sample.is_op, sample.on_device, pc.invert(has_step))
        before_first, before_last = (edges_before(times, edges) for times in (starts, sample.column("last_start_ns")))
        rows = sample.rows.filter(pc.and_(is_unclaimed, pc.less(before_first, before_last)))
        holders = edges_before(rows.cast(pa.int64()), pa.array(sample.bounds[1:], pa.int64()))
        self._queue_edges = edges
        self._thin_all(pc.unique(holders).to_pylist())
        return len(holders) > 0
