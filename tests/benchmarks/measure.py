"""Time whole processes, taking turns so that a noisy machine treats all alike."""

import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# A child's own figure, since ru_maxrss starts from the size of the process that forked it.
_WATCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
output = child.stdout.read()
_, status, usage = os.wait4(child.pid, 0)
print(output.split()[1] if output.startswith("seconds ") else time.perf_counter() - start, usage.ru_maxrss)
print(usage.ru_utime + usage.ru_stime)
sys.exit(bool(status))
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float
    output: Path  # of the last round

    @property
    def files(self):
        return list(self.output.rglob("*.parquet"))

    @property
    def output_bytes(self):
        return sum(file.stat().st_size for file in self.files)


def race(commands, scratch, rounds):
    """Return each command's medians. A command may print its own `seconds`.

    OUT stands for a new folder, and `OUT of NAME` for that of an earlier command in the round.
    """
    results, folders = {name: [] for name in commands}, {}
    for _ in range(rounds):
        for name, command in commands.items():
            out = folders["OUT"] = folders[f"OUT of {name}"] = scratch / str(time.monotonic_ns())
            arguments = [str(folders.get(part, part)) for part in command]
            os.sync()
            printed = subprocess.check_output([sys.executable, "-S", "-c", _WATCHER, *arguments], preexec_fn=_few_files)
            seconds, kilobytes, cpu_seconds = map(float, printed.split())
            results[name].append(Measured(seconds, kilobytes * 1024 / 1e6, cpu_seconds, out))
    return {
        name: Measured(*(statistics.median(run[at] for run in runs) for at in range(3)), runs[-1].output)
        for name, runs in results.items()
    }


def _few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


def row(work, target, measured, met=None):
    print(f"| {work} | {measured} | {target} | { {None: '', True: 'met', False: '**missed**'}[met] } |", flush=True)
