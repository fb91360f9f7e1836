"""Random profiles with long runs of like events, and with what makes them unlike: ties, straddles, links and faults."""

import random

from tests.support import data

_PYTHON = ["$a.py:1 f", "$b.py:2 g", "$<unknown> len"]
_TENSORFLOW = ["dense/MatMul:MatMul", "add:AddV2", "x:RangeDataset"]
_SINGULAR = [
    *("PjitFunction(step)", "PjitFunction(other)", "backend_compile", "$d.py:3 __next__", "Iterator::Root"),
    *("IteratorGetNextOp::DoCompute", "jit_step:XLA GPU module", "EagerLocalExecute: Add", "BlockUntilReady"),
    "CommonPjRtLoadedExecutable::ExecuteHelperOnSingleDevice",
]


class _Maker:
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.oddness = dice.choice([0, 0.003, 0.03])
        self.unit = dice.choice([1, 1, 1000, 200_000])  # nanoseconds
        self.gaps = dice.choice([[0], [0, 0, 3], [4, 9]])
        self.span = 3000 * self.unit
        self.launches = []

    def is_odd(self):
        return self.dice.random() < self.oddness

    def forest(self, start, end, describe, nesting):
        """Yield events between two times. `describe` gives a name and stats for a start."""
        dice = self.dice
        while (start := start + dice.choice(self.gaps) * self.unit) < end:
            is_parent = dice.random() < nesting
            length = dice.choice([20, 60, 400] if is_parent else [0, 3, 5, 5, 8]) * self.unit
            length = length + 7 * self.unit if self.is_odd() else min(length, end - start)
            name, stats = describe(start)
            yield name, start + 10**15 * (self.is_odd() and self.is_odd()), -1 if self.is_odd() else length, stats
            if is_parent:
                yield from self.forest(start, min(start + length, end), describe, nesting / 2)
            start += 0 if self.is_odd() else length

    def line(self, describe, others=(), nesting=None):
        nesting = self.dice.choice([0, 0.05, 0.3]) if nesting is None else nesting
        events = [*others, *self.forest(0, self.span, describe, nesting)]
        order = self.dice.choice(["start", "start", "start", "end", "as made", "none"])
        if order == "none":
            self.dice.shuffle(events)
        elif order != "as made":
            events.sort(key=lambda e: (e[1], -e[2]) if order == "start" else e[1] + e[2])
        return events

    def windows(self):
        edges = sorted(self.dice.randrange(3000) * self.unit for _ in range(self.dice.choice([0, 2, 4, 8])))
        return [(n, start, end - start) for n, (start, end) in enumerate(zip(edges[::2], edges[1::2], strict=True))]

    def host_event(self, sorts):
        def describe(start):
            dice, sort, stats = self.dice, self.dice.choice(sorts), {}
            if self.is_odd():
                stats = dice.choice([{"_pt": 1, "_p": 1}, {"_ct": 1, "_c": 1}, {"tf_function_call": "notTraced"}, {}])
                return dice.choice(_SINGULAR), stats
            if sort in ("launch", "launch of op"):
                self.launches.append((start, len(self.launches) * (not self.is_odd())))
                stats["correlation_id"] = self.launches[-1][1]
            if sort in ("xla", "launch of op"):
                execution = start * 4 // self.span
                stats |= {"hlo_op": f"dot.{dice.randrange(9)}", "hlo_module": "jit_step", "run_id": execution}
            if sort == "grouped":
                stats["group_id"] = start * 3 // self.span
            return dice.choice(_TENSORFLOW if sort in ("tensorflow", "grouped") else _PYTHON), stats

        return describe

    def host(self, with_gpu):
        dice, lines = self.dice, {}
        markers = [("train", *window, {"step_num": n % 3, "group_id": n}) for n, *window in self.windows()]
        programs = [("jit_step:XLA GPU module", *window, {}) for _, *window in self.windows()]
        for name, others in (("main", markers), ("worker", programs), ("tf_data_worker", []))[: dice.randint(1, 3)]:
            sorts = dice.sample(["python", "tensorflow", "xla", "grouped"], dice.choice([1, 1, 2]))
            sorts = [*dice.choice([[], sorts]), dice.choice(["launch", "launch of op"])] if with_gpu else sorts
            lines[name] = self.line(self.host_event(sorts), others)
        return lines

    def gpu(self):
        launches = sorted(self.launches)

        def kernel(start):
            stats = {"correlation_id": launches[start * len(launches) // self.span][1] if launches else 0}
            if self.is_odd():
                stats = self.dice.choice([{}, {"correlation_id": -5}, stats | {"cuda_graph_exec_id": 1}])
            return "MemcpyH2D" if self.is_odd() else "gemm", stats | {"tf_op": "dense/MatMul:MatMul"}

        return {f"Stream #{n}": self.line(kernel, nesting=self.dice.choice([0, 0.01])) for n in range(2)}

    def tpu(self):
        def op(start):
            clock = {"device_offset_ps": (start + self.dice.randrange(3)) * 1000, "device_duration_ps": 4000}
            return f"%fusion.{self.dice.randrange(9)}", {} if self.is_odd() else clock

        return {
            "Steps": [(str(n), *window, {}) for n, *window in self.windows()],
            "XLA Modules": [("jit_step(7)", *window, {"run_id": n}) for n, *window in self.windows()],
            "XLA Ops": self.line(op),
            "Async XLA Ops": self.line(op),
        }


def busy_profile(seed):
    maker = _Maker(seed)
    device = maker.dice.choice([None, "GPU", "TPU"])
    planes = {"/host:CPU": maker.host(device == "GPU")}
    for number in range(maker.dice.randint(1, 2) if device else 0):
        planes[f"/device:{device}:{number}"] = maker.gpu() if device == "GPU" else maker.tpu()
    space = data.profile(dict(maker.dice.sample(list(planes.items()), len(planes))))
    if maker.dice.random() < 0.5:  # times between the nanoseconds
        for event in (event for plane in space.planes for line in plane.lines for event in line.events):
            event.offset_ps, event.duration_ps = event.offset_ps * 7 // 10, event.duration_ps * 7 // 10
    return space
