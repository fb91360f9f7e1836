"""The rows on PyTorch's traces, and their inputs: a real trace, repeated in time."""

import gzip
import json
import os
import re
from pathlib import Path

from tests.benchmarks.measure import race, row
from tests.support.lakes import script

STEPLAKE = script("steplake")
HTA = """
import sys
from hta.trace_analysis import TraceAnalysis
TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False)
"""
_NUMBERED = re.compile(r'("(?:correlation|External id|Sequence number|Ev Idx|id|ts)": |ProfilerStep#)(\d+)')


def tile(recorded, path, megabytes, rank):
    """Each repeat has later times, steps and ids. The text keeps the profiler's own layout."""
    text = gzip.decompress(recorded.read_bytes()).decode()
    spans = [event for event in json.loads(text)["traceEvents"] if event["ph"] == "X"]
    period = int(max(span["ts"] + span["dur"] for span in spans) - min(span["ts"] for span in spans)) + 1000
    steps = len({span["name"] for span in spans if span["name"].startswith("ProfilerStep#")})
    start, end = re.search(r'"traceEvents": \[', text).end(), text.index("]", text.rindex('"Record Window End"'))
    parts, shifts = _NUMBERED.split(text[start:end]), {'"ts": ': period, "ProfilerStep#": steps}
    numbers = [(int(number), shifts.get(key, 10**6)) for key, number in zip(parts[1::3], parts[2::3], strict=True)]
    with path.open("w") as file:
        file.write(re.sub(r'"rank": \d+', f'"rank": {rank}', text[:start], count=1))
        for repeat in range(round(megabytes * 1e6 / len(text))):
            parts[2::3] = (str(number + repeat * shift) for number, shift in numbers)
            file.write(("," if repeat else "") + "".join(parts))
        file.write(text[end:])


def measure(inputs, scratch, rounds, python):
    if "STEPLAKE_PUBLIC_TRACES" not in os.environ:
        return
    (recorded,) = (Path(os.environ["STEPLAKE_PUBLIC_TRACES"]) / "pytorch/a100_ddp_nccl_sizes").iterdir()
    ranks = inputs.once("pytorch_ranks", lambda out: [tile(recorded, out / f"rank{n}.json", 50, n) for n in range(8)])
    commands = {
        "export": [STEPLAKE, "export", ranks, "OUT"],
        "query": [STEPLAKE, "query", "OUT of export", "step_breakdown"],
        "hta": [python, "-c", HTA, ranks],
    }
    export, query, hta = race(commands, scratch, rounds).values()
    seconds, megabytes = export.seconds + query.seconds, max(export.megabytes, query.megabytes)
    row(
        "8 ranks of 49 MB: export, then `step_breakdown`, against HTA's load and temporal breakdown",
        "10 times as fast, under 600 MB",
        f"{hta.seconds / seconds:.1f} times as fast ({seconds:.1f} s), in {megabytes:.0f} MB",
        hta.seconds >= 10 * seconds and megabytes < 600,
    )
    large = inputs.once("pytorch_large", lambda out: tile(recorded, out / "rank0.json", 2000, 0))
    commands = {"export": [STEPLAKE, "export", large, "OUT"], "explain": [STEPLAKE, "explain", "OUT of export"]}
    export, explain = race(commands, scratch, 1).values()
    row(
        "One trace of 2 GB: `export`, and `explain`",
        "Under 600 MB",
        ", and ".join(f"{one.seconds:.0f} s in {one.megabytes:.0f} MB" for one in (export, explain)),
        max(export.megabytes, explain.megabytes) < 600,
    )
