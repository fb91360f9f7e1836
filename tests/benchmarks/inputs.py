"""Record the benchmark's inputs, and derive the others from them. Each is made once."""

import gzip
import shutil
import subprocess

from tests.benchmarks.baselines import traces
from tests.support import data
from tests.support.timelines import timeline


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
        def record(what):
            script = data.ROOT / "tests/record/deep_model.py"
            return _once(folder / what, lambda out: subprocess.run([tensorflow_python, script, what, out], check=True))

        def make_up(shape, steps, name="vm.xplane.pb"):
            def write(out):
                module = "tests.benchmarks.made_up"
                subprocess.run([tensorflow_python, "-m", module, shape, str(steps), out / name], check=True)

            return _once(folder / f"{shape}_{steps}", write) / name

        self.large = make_up("tpu", 300)
        self.largest = {  # each beside a smaller one of its shape, since shapes differ in their events per byte
            "eight TPU cores": (self.large, make_up("tpu", 2000)),
            "one host line": (make_up("host", 1700), make_up("host", 11_300)),
            "GPU kernels and launches": (make_up("gpu", 1100), make_up("gpu", 7400)),
        }
        self.continuous = make_up("continuous", 3125, "vm.xplane.riegeli")
        self.events = next(record("session").glob("events.*"))
        self.profile = next(record("profile").rglob("*.xplane.pb"))
        self.files = _once(folder / "files", self._split)
        self.ten_times = _once(folder / "ten_times", self._repeat)
        self.four_gpus = _once(folder / "four_gpus", _four_gpus)
        self.small_files = _once(folder / "small_files", _small_files)
        self.timeline = _once(folder / "timeline", _timeline) / "merged.json"
        self.nights = _once(folder / "nights", _nights)
        self.gzipped_bytes = (_once(folder / "gzipped", self._gzip) / "events.gz").stat().st_size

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
