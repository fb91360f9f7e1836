"""Made-up runs with noise between them and within them, and how often the gate and the history find a change.

All noise is log-normal, and a hiccup holds a step up for one to three times its length.
"""

import math
import random
from dataclasses import dataclass
from functools import cache
from statistics import median

from exporter.analysis.gate import noise
from exporter.analysis.gate.bases import sort_out
from exporter.analysis.gate.loop import Loop, Step
from exporter.analysis.gate.noise import thresholds_for
from exporter.analysis.gate.verdict import decide
from exporter.analysis.history import lasting_changes

# Each op is named after its type, with a digit added. As in real models, two types have most of the time.
OP_MICROS = {"dot1": 3000, "dot2": 2000, "conv1": 2000, "conv2": 1500, "sort1": 1000, "add1": 300, "add2": 200}
STEPS, POOL = 30, 10_000


@dataclass(frozen=True)
class Machine:
    """Standard deviations of logarithms, and the chance that a step is held up for one to three times its length."""

    between_runs: float
    of_one_op: float
    between_steps: float
    hiccups: float


QUIET, NOISY = Machine(0.019, 0.01, 0.02, 0.005), Machine(0.10, 0.08, 0.20, 0.02)


def record(dice, machine):
    """Return each step's op times in microseconds, and the wait that follows them."""
    speed = dice.gauss(0, machine.between_runs)
    levels = {name: speed + dice.gauss(0, machine.of_one_op) for name in OP_MICROS}
    steps = []
    for _ in range(STEPS):
        shared = dice.gauss(0, machine.between_steps / math.sqrt(2))
        ops = {
            name: round(micros * math.exp(levels[name] + shared + dice.gauss(0, machine.between_steps / math.sqrt(2))))
            for name, micros in OP_MICROS.items()
        }
        steps.append((ops, round(sum(ops.values()) * dice.uniform(1, 3)) if dice.random() < machine.hiccups else 0))
    return steps


def slowed(steps, by=0.0, op=None, stall=0):
    """Make the step slower through every op or through one, or stall every fifth for some steps' length."""
    step_micros = sum(OP_MICROS.values())
    factors = {name: 1 + (by if op is None else by * step_micros / OP_MICROS[op] * (name == op)) for name in OP_MICROS}
    return [
        (
            {name: round(micros * factors[name]) for name, micros in ops.items()},
            wait + stall * step_micros * (n % 5 == 4),
        )
        for n, (ops, wait) in enumerate(steps)
    ]


def figures(name, steps):
    """Return what the gate would read from a lake."""
    loop = Loop(name, [Step(n, n, 1, str(n), 1000 * (sum(ops.values()) + wait)) for n, (ops, wait) in enumerate(steps)])
    rows = {}
    for key, op in enumerate(OP_MICROS):
        times = [1000 * ops[op] for ops, _ in steps]
        rows[key] = dict.fromkeys(["module", "framework_name", "source_line", "median_bytes", "spread_bytes"]) | {
            "records_memory": True,
            "is_device_time": False,
            "op_key": key,
            "op_name": op,
            "op_type": op[:-1],
            "unit": "CPU:0",
            "steps": len(steps),
            "call_count": 1,
            "median_ns": round(median(times)),
            "spread_ns": round(noise.spread(times)),
        }
    return loop, rows


def judged(bases, candidate):
    ops = {loop.name: rows for loop, rows in (*bases, candidate)}
    loops = sort_out([loop for loop, _ in bases])
    return decide(loops, candidate[0], ops, thresholds_for(len(loops.normal)), lambda _: [])


@cache
def _pool(machine):
    dice = random.Random(1)
    recorded = [record(dice, machine) for _ in range(POOL)]
    return recorded, [figures(str(n), steps) for n, steps in enumerate(recorded)]


def compare_rate(machine, base_runs, trials, **change):
    """Return the share of comparisons that exit 3."""
    dice, (recorded, unchanged) = random.Random(2), _pool(machine)
    found = 0
    for _ in range(trials):
        first, *others = dice.sample(range(POOL), 1 + base_runs)
        candidate = figures("candidate", slowed(recorded[first], **change)) if change else unchanged[first]
        found += judged([unchanged[n] for n in others], candidate).verdict == "regression"
    return found / trials


def history_rate(machine, before, after, trials, by=0.0):
    """Return the share of histories with any change if there is none, or else with the one change, to within a run."""
    dice, (_, unchanged) = random.Random(3), _pool(machine)
    found = 0
    for _ in range(trials):
        series = [loop for loop, _ in dice.sample(unchanged, before + after)]
        if by:
            series[before:] = [
                Loop(loop.name, [row._replace(wall_ns=round(row.wall_ns * (1 + by))) for row in loop.rows])
                for loop in series[before:]
            ]
        starts = [later[0] for _, later, _ in lasting_changes(series)]
        found += (len(starts) == 1 and abs(starts[0] - before) <= 1) if by else bool(starts)
    return found / trials
