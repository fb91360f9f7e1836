"""Record the benchmark's inputs, and derive the others from them. Each is made once."""

import gzip
import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from tests.benchmarks.baselines import traces
from tests.support import data
from tests.support.installs import Install
from tests.support.timelines import timeline

RELEASE = "2a530c0"
NAME = "vm.xplane.pb"


def _once(folder, make):
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        make(partial)
        partial.rename(folder)
    return folder


class Inputs:
    def __init__(self, folder, tensorflow_python):
        self._folder, self._python = folder, tensorflow_python

    def once(self, name, make):
        return _once(self._folder / name, make)

    def _recorded(self, what):
        command = [self._python, data.ROOT / "tests/record/deep_model.py", what]
        return _once(self._folder / what, lambda out: subprocess.run([*command, out], check=True))

    def made_up(self, shape, steps, name=NAME):
        command = [self._python, "-m", "tests.benchmarks.made_up", shape, str(steps)]
        folder = self._folder / f"{shape}_{steps}"
        return _once(folder, lambda out: subprocess.run([*command, out / name], check=True)) / name

    def tiled(self, recorded, megabytes):
        command = [sys.executable, "-m", "tests.benchmarks.tiled", next(recorded.rglob("*.xplane.pb")), str(megabytes)]
        folder = self._folder / f"{recorded.name}_{megabytes}"
        return _once(folder, lambda out: subprocess.run([*command, out / NAME], check=True)) / NAME

    def copies(self, recorded, count):
        """A run with so many hosts, which all recorded the same."""

        def write(out):
            space = data.XSpace.FromString(next(recorded.rglob("*.xplane.pb")).read_bytes())
            for host in range(count):
                space.hostnames[:] = [f"host{host}"]
                (out / f"host{host}.xplane.pb").write_bytes(space.SerializeToString())

        return _once(self._folder / f"{recorded.name}_times_{count}", write)

    @cached_property
    def real_shapes(self):
        """Those of accelerators need the third-party traces."""
        shapes = {"CPU": data.DATA / "planted/jax_no_markers"}
        if public := os.environ.get("STEPLAKE_PUBLIC_TRACES"):
            shapes = {"TPU": Path(public, "xplane-tpu-marked"), "GPU": Path(public, "xplane-gpu-workers"), **shapes}
        return {name: self.tiled(recorded, 280) for name, recorded in shapes.items()}

    @cached_property
    def released(self):
        """The command of the last release."""
        site = _once(self._folder / RELEASE, lambda out: Install(f"git+{data.ROOT.as_uri()}@{RELEASE}", out))
        return ["env", f"PYTHONPATH={site.resolve()}", sys.executable, site / "bin/steplake"]

    large = cached_property(lambda self: self.made_up("tpu", 300))
    events = cached_property(lambda self: next(self._recorded("session").glob("events.*")))
    profile = cached_property(lambda self: next(self._recorded("profile").rglob("*.xplane.pb")))
    files = cached_property(lambda self: _once(self._folder / "files", self._split))
    ten_times = cached_property(lambda self: _once(self._folder / "ten_times", self._repeat))
    four_gpus = cached_property(lambda self: _once(self._folder / "four_gpus", _four_gpus))
    small_files = cached_property(lambda self: _once(self._folder / "small_files", _small_files))
    timeline = cached_property(lambda self: _once(self._folder / "timeline", _timeline) / "merged.json")
    nights = cached_property(lambda self: _once(self._folder / "nights", _nights))
    gzipped = cached_property(lambda self: _once(self._folder / "gzipped", self._gzip) / "events.gz")

    def _split(self, out):
        for step, payload in traces(self.events):
            (out / f"step_{step}.pb").write_bytes(payload)

    def _repeat(self, out):
        with (out / data.EVENTS).open("wb") as file:
            for repeat in range(10):
                file.writelines(data.event(200 * repeat + step, payload) for step, payload in traces(self.events))

    def _gzip(self, out):
        with self.events.open("rb") as source, gzip.open(out / "events.gz", "wb", 6) as target:
            shutil.copyfileobj(source, target)


def _four_gpus(out):
    """10,000 steps of a made-up trace, each with 26 raw devices and 90 rows."""
    used = {"memory": data.memory((0, 256), (9, -256), allocator="GPU_0_bfc"), "output": [{"slot": 0}]}
    devices = {data.CPU: [data.node("add", 50, 5, **used)] * 5, "/host:CPU": [data.node("add:Add", 50, 5)] * 5}
    for gpu in range(4):
        devices[data.GPU[:-1] + str(gpu)] = [data.node(f"mm{i}", i, 1, **used) for i in range(4)]
        kernels = [data.node(f"mm{i}:MatMul", 10 * i, 9, op=None) for i in range(8)]
        devices[f"/device:GPU:{gpu}/stream:all"] = kernels
        devices |= {f"/device:GPU:{gpu}/stream:{n}": kernels[2 * n : 2 * n + 2] for n in range(4)}
    payload = data.RunMetadata(step_stats=data.stats(devices)).SerializeToString()
    (out / data.EVENTS).write_bytes(b"".join(data.event(step, payload) for step in range(10_000)))


def _small_files(out):
    payload = data.cnn_steps()[10]
    for step in range(1000):
        (out / f"step_{step}.pb").write_bytes(payload)


def _timeline(out):
    """2,000 steps of 1,000 ops in one file."""
    steps = (
        {data.CPU: [("_SOURCE" if op == 0 else f"layer_{op}/add", 10**4 * step + 9 * op, 8) for op in range(1000)]}
        for step in range(2000)
    )
    (out / "merged.json").write_text(timeline(*steps))


def _nights(out):
    """1,000 runs a day apart: the recorded nightly profiles from before their regression, then those after it."""
    for night in range(1000):
        recorded = 1 + night % 11 if night < 700 else 12 + night % 5
        (file,) = (data.DATA / f"history/nightly/nightly-{recorded}").rglob("*.xplane.pb")
        space = data.XSpace.FromString(file.read_bytes())
        for plane in space.planes:
            for stat in plane.stats:
                if plane.stat_metadata[stat.metadata_id].name in ("profile_start_time", "profile_stop_time"):
                    stat.uint64_value -= (1000 - night) * 86_400 * 10**9
        data.write(out / f"night-{night}/vm.xplane.pb", space.SerializeToString())
