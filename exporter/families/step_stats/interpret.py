"""Apply the rules to the step statistics of many traces at once.

The rules handle these pitfalls:

- GPU work is listed under `stream:all`, again under `stream:N`, and copies under `memcpy` too. `ops` takes kernels from
  the most complete of these lists, and likewise copies.
- Rows under a GPU's executor device are host time. Their role is `launch`, and no total counts them as compute.
- `/host:CPU` repeats the executor's rows. It is left out, as are `sync` and unclassified streams.
- A function call encloses its body, so its role is `call`. Only the op type identifies a call, so a function that XLA
  compiled is a `call` although it encloses no rows.
- Some rows have only microseconds. Nanoseconds are used where `all_start_nanos` is set.
- Some GPU rows count from another epoch. A row more than a day from its trace's median keeps its duration and gets a
  NULL start.
- TensorFlow 1.15 and 2.5 stored `scheduled_nanos` times 1000, wrapped at 64 bits. `queue_ns` undoes that where the
  plain difference is implausible.
- The sum of `total_bytes`, or of output sizes, is not the peak. `peak_memory` replays allocations and frees for each
  task and allocator.
- An op that waits, such as a dequeue or a collective, looks busy. Its role is `input`, `collective` or `wait`, so it
  does not count as busy time.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, compiled
from exporter.families.definition import Interpreted, TraceFacts
from exporter.families.step_stats import clocks, roles
from exporter.tables.arrays import as_one_array, null_unless, python_values
from exporter.tables.columns import (
    MOST,
    UNKNOWN,
    Numbering,
    counting,
    filled,
    from_arrow,
    having,
    ints_of,
    known,
    longs_of,
    numbered,
    take,
    to_arrow,
)
from exporter.timings.ops import NO_OP
from exporter.timings.tables import timing_tables
from exporter.timings.work import Ops, Step, Trace, Work

_MOST_OPS = 2**20  # TensorFlow's collector, one per task, silently drops a step's further rows
_NO_KERNELS = "a GPU trace has no kernels, only their launches, so kernel time is unknown"
_DROPPED = f"a step has as many ops as TensorFlow records at most, {_MOST_OPS:,}, so its last ones are probably missing"
_TEXTS = ("raw_device", "device", "node_name", "op_name", "op_type", "timeline_label")
_LAUNCHES, _RUNS_KERNEL = 1, 2
_GROUP, _RANK, _GPU_USE, _NEEDS_TIME, _OF_KIND = range(5)  # offsets in a kind's `facts`, and their count


@lru_cache(maxsize=2)
class _Described:
    """The op, lane and facts of each kind of row. Cached, since most batches of a run have the same kinds."""

    def __init__(self, kinds: frozenset[tuple[Any, ...]]) -> None:
        self.numbers = {texts: number for number, texts in enumerate(sorted(kinds, key=ascii), 1)}
        groups, ops, facts, self.lanes = dict[tuple[str, bool], int](), [NO_OP], [0] * _OF_KIND, []
        for raw_device, device, node_name, op_name, op_type, label in self.numbers:
            lane = roles.lane_of(raw_device, device)
            op = roles.describe(lane, node_name, op_name, op_type, label or "")
            rank = -1 if op is None else 0 if op.by_executor else roles.TRACERS.index(lane.kind) + 1
            is_memcpy = roles.is_memcpy(lane, node_name, label or "")
            group = groups.setdefault((device, is_memcpy), len(groups)) if rank > 0 else 0
            use = _RUNS_KERNEL * roles.is_kernel(lane, node_name, label) if rank else _LAUNCHES * lane.is_gpu
            facts += group, rank, use, not rank and not node_name  # a lone MemoryStats has no name and no time
            ops.append(op or NO_OP)
            self.lanes.append(lane)
        self.ops, self.facts, self.groups = Ops(ops), ints_of(facts), len(groups)
        self.by_executor = ints_of([0, *(lane.kind == roles.EXECUTOR for lane in self.lanes)])


class _Kinds:
    """Groups rows into kinds, numbered from 1. Rows of one kind have equal `_TEXTS` columns."""

    def __init__(self, nodes: pa.Table) -> None:
        texts = {name: as_one_array(nodes[name]) for name in _TEXTS}
        # Ignore executors' labels, except for transfers: they add only sizes to the op type, and sizes vary.
        raw_devices, names = texts["raw_device"], texts["node_name"]
        is_tracer = pa.array(
            [roles.lane_of(raw, "").kind != roles.EXECUTOR for raw in raw_devices.dictionary.to_pylist()]
        )
        is_transfer = pc.equal(names.dictionary, "RecvTensor").take(names.indices)
        texts["timeline_label"] = null_unless(
            pc.or_(is_tracer.take(raw_devices.indices), is_transfer), texts["timeline_label"]
        )

        self.of_rows, numbering = scratch.ints(len(nodes)), Numbering()
        for text in texts.values():
            if text.null_count < len(text) and (len(text.dictionary) > 1 or text.null_count or text is names):
                numbered(
                    numbering := Numbering(), self.of_rows, from_arrow(text.indices.cast(pa.int32()), -1), self.of_rows
                )
        firsts = scratch.ints(len(numbering) + 1)
        _find_examples(self.of_rows, firsts)
        columns = (python_values(pa.chunked_array([text.take(to_arrow(firsts[1:]))])) for text in texts.values())
        examples = list(zip(*columns, strict=True))
        found = _Described(frozenset(examples))
        self.of_rows = take(ints_of([0, *map(found.numbers.__getitem__, examples)]), self.of_rows)
        self.ops, self.facts, self.groups, self.lanes = found.ops, found.facts, found.groups, found.lanes
        self.by_executor = take(found.by_executor, self.of_rows)


def interpret(nodes: pa.Table, timelines: pa.Table) -> Interpreted:
    converted = timelines.select(["trace_id", "step", "problem", "message"]).to_pylist()
    problems = [row for row in converted if row["problem"]]
    if not nodes:
        return Interpreted({}, problems, [], set())
    kinds, converted_ids = _Kinds(nodes), {row["trace_id"] for row in converted}

    def column(name: str) -> Longs:
        return from_arrow(as_one_array(nodes[name]))

    start_micros, start_nanos = column("all_start_micros"), column("all_start_nanos")
    starts, lengths = scratch.longs(len(nodes)), scratch.longs(len(nodes))
    queues, overheads = filled(len(nodes), UNKNOWN), filled(len(nodes), UNKNOWN)
    clocks.find_times(
        start_micros, column("all_end_rel_micros"), start_nanos, column("all_end_rel_nanos"), starts, lengths
    )
    executed = having(counting(0, len(nodes)), kinds.by_executor)
    clocks.find_queues(executed, starts, column("scheduled_micros"), column("scheduled_nanos"), queues)
    of_ops = (column(f"op_{edge}_rel_{unit}") for unit in ("micros", "nanos") for edge in ("start", "end"))
    clocks.find_overheads(executed, lengths, start_nanos, *of_ops, overheads)  # type: ignore[call-arg]

    runs = pc.run_end_encode(as_one_array(nodes["trace_id"]))
    edges, step_numbers = [0, *runs.run_ends.to_pylist()], as_one_array(nodes["step"])
    rows, of_steps, best = scratch.ints(len(nodes)), scratch.ints(len(nodes)), scratch.ints(kinds.groups + 1)
    facts, traces, steps, count = {}, list[Trace](), list[Step](), 0
    for trace_id, (first, end) in zip(runs.values.to_pylist(), pairwise(edges), strict=True):
        bounds = longs_of([MOST, UNKNOWN] * 2)
        clocks.bound_times(starts[first:end], bounds)
        clocks.forget_other_clocks(starts[first:end], kinds.by_executor[first:end], bounds)
        began, ended = (None, None) if known(bounds[3]) is None else (bounds[2], bounds[3])
        facts[trace_id] = TraceFacts(None, began, ended, trace_id not in converted_ids)
        added = _choose_work(
            first, end, kinds.of_rows, kinds.facts, start_micros, len(steps), best, rows[count:], of_steps[count:]
        )
        traces.append(Trace(trace_id, slice(count, count := count + added)))
        steps.append(Step(trace_id, step_numbers[first].as_py()))
        problems += _problems(kinds, kinds.of_rows[first:end], steps[-1])

    def chosen(values: Longs) -> Longs:
        return values if count == len(nodes) else from_arrow(to_arrow(values).take(to_arrow(rows[:count])))

    work = Work(
        nodes["run"][0].as_py(),
        traces,
        kinds.ops,
        steps,
        count,
        chosen(kinds.of_rows),
        of_steps[:count],
        chosen(starts),
        chosen(lengths),
        chosen(column("exec_id")),
        {"queue_ns": (chosen(queues), UNKNOWN), "overhead_ns": (chosen(overheads), UNKNOWN)},
    )
    return Interpreted(facts, problems, timing_tables(work), set())


def _problems(kinds: _Kinds, of_rows: Ints, step: Step) -> Iterator[dict[str, Any]]:
    where = {"trace_id": step.trace_id, "step": step.number}
    if _gpu_use(of_rows, kinds.facts) == _LAUNCHES:
        yield where | {"problem": "no_kernels", "message": _NO_KERNELS}
    if len(of_rows) >= _MOST_OPS:
        tasks = Counter[str]()
        for kind, count in Counter(of_rows).items():
            tasks[kinds.lanes[kind - 1].device.rpartition("/")[0]] += count
        if max(tasks.values()) >= _MOST_OPS:
            yield where | {"problem": "dropped_ops", "message": _DROPPED}


@compiled
def _find_examples(kinds: Ints, rows: IntsOut) -> None:
    for row in range(len(kinds)):
        rows[kinds[row]] = row


@compiled
def _gpu_use(kinds: Ints, facts: Ints) -> int:
    use = 0
    for row in range(len(kinds)):
        use |= facts[_OF_KIND * kinds[row] + _GPU_USE]
    return use


@compiled
def _choose_work(
    first: int,
    end: int,
    kinds: Ints,
    facts: Ints,
    starts: Longs,
    step: int,
    best: IntsOut,
    rows: IntsOut,
    steps: IntsOut,
) -> int:
    """Select one trace's executor rows, and each device's most complete kernel and copy lists. Return the count."""
    for row in range(first, end):
        best[facts[_OF_KIND * kinds[row] + _GROUP]] = MOST >> 32
    for row in range(first, end):
        group, rank = facts[_OF_KIND * kinds[row] + _GROUP], facts[_OF_KIND * kinds[row] + _RANK]
        if rank > 0:
            best[group] = min(best[group], rank)
    count = 0
    for row in range(first, end):
        at = _OF_KIND * kinds[row]
        is_executed = facts[at + _RANK] == 0 and (starts[row] != 0 or not facts[at + _NEEDS_TIME])
        if is_executed or facts[at + _RANK] == best[facts[at + _GROUP]]:
            rows[count], steps[count] = row, step
            count += 1
    return count
