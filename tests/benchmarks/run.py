"""Measure everything beside its baseline. The first two columns are the tables of docs/performance.md.

Single views are timed on an open connection, fetching every row, each on the smaller lake just before and after the
larger.
"""

import argparse
import compileall
import sys
import tempfile
import time
from pathlib import Path

import fsspec

import exporter
from exporter.sql import catalog
from exporter.tables import declarations
from tests.benchmarks import baselines, large_profiles, publishing, pytorch, queries, small_profiles
from tests.benchmarks.inputs import RELEASE, Inputs
from tests.benchmarks.measure import race, row
from tests.support import clusters, data, stores
from tests.support.lakes import cli, script

EXPORT = script("export-to-parquet")
AFTER_IMPORTS = (
    "import sys, time, os\n{}\nstart = time.perf_counter()\n{}\nprint('seconds', time.perf_counter() - start)"
)


def exports(inputs, scratch, rounds):
    def baseline(name, events=inputs.events):
        return [sys.executable, baselines.__file__, name, events, "OUT"]

    commands = {
        "events": [EXPORT, inputs.events, "OUT"],
        "ptars": baseline("ptars"),
        "parse": baseline("parse"),
        "files": [EXPORT, inputs.files, "OUT"],
        "per step": [EXPORT, inputs.events, "OUT", "--steps-per-partition=1"],
        "released": [*inputs.released, "export", inputs.events, "OUT"],
    }
    ours, ptars, floor, files, per_step, released = race(commands, scratch, rounds).values()
    slow = {
        "hand": baseline("hand"),
        "ten": [EXPORT, inputs.ten_times, "OUT"],
        "ptars ten": baseline("ptars", inputs.ten_times / data.EVENTS),
        "gpus": [EXPORT, inputs.four_gpus, "OUT"],
    }
    hand, ten, ptars_ten, gpus = race(slow, scratch, max(1, rounds // 3)).values()

    row(
        "1.2 million nodes, event file to lake",
        "Under 600 MB",
        f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB",
        ours.megabytes < 600,
    )
    for name, other, goal in (("the ptars pipeline", ptars, 3), ("the hand-written loop", hand, 20)):
        ratio = other.seconds / ours.seconds
        row(
            f"Against {name}",
            f"{goal} times as fast",
            f"{ratio:.1f} times as fast (it takes {other.seconds:.2f} s)",
            ratio >= goal,
        )
    ratio, size = ours.seconds / released.seconds, ours.output_bytes / released.output_bytes
    row(
        f"Against {RELEASE}, which derived no ops or steps",
        "At most 1.2 times the time and the size",
        f"{ratio:.2f} times the time, and {size:.2f} times the size on disk",
        max(ratio, size) <= 1.2,
    )
    row("The floor: only parsing it with protobuf, on one core", "", f"{floor.seconds:.2f} s")
    share = ours.output_bytes / inputs.gzipped.stat().st_size
    row(
        "Size on disk",
        "Under half of the gzipped input",
        f"{share:.0%} of the gzipped input ({ours.output_bytes / 1e6:.1f} MB)",
        share < 0.5,
    )
    ratio = files.seconds / ours.seconds
    row("The same steps as 200 files", "At most 1.3 times the time", f"{ratio:.2f} times the time", ratio <= 1.3)
    ratio = per_step.seconds / ptars.seconds
    row(
        "With `--steps-per-partition 1`",
        "No slower than ptars",
        f"{ratio:.2f} times the time of ptars ({per_step.seconds:.2f} s)",
        ratio <= 1,
    )
    ratio, growth = ten.seconds / ours.seconds, ten.megabytes / ours.megabytes
    row(
        "Ten times the steps",
        "At most 11 times the time and 1.25 times the memory, under 500 MB",
        f"{ratio:.1f} times the time and {growth:.2f} times the memory, {ten.megabytes:.0f} MB",
        ratio <= 11 and growth <= 1.25 and ten.megabytes < 500,
    )
    ratio = ptars_ten.seconds / ten.seconds
    row("Those against the ptars pipeline", "3 times as fast", f"{ratio:.1f} times as fast", ratio >= 3)
    row(
        "10,000 steps of a small 4-GPU trace, with 256 open files allowed",
        "Under 500 files",
        f"{len(gpus.files)} files",
        len(gpus.files) < 500,
    )

    idle = {
        "ours": [EXPORT, inputs.events, ours.output],
        "imports": [sys.executable, "-c", "import pyarrow.parquet, fsspec"],
    }
    again, imports = race(idle, scratch, rounds).values()
    ratio = again.seconds / imports.seconds
    row(
        "A run with nothing new",
        "At most twice `import pyarrow.parquet, fsspec`",
        f"{ratio:.2f} times the time of `import pyarrow.parquet, fsspec`",
        ratio <= 2,
    )
    return ours.output, ten.output, hand.seconds


def view_timer(lake):
    db = exporter.connect(lake).execute("SET memory_limit = '4GB'")
    (run,) = db.sql("SELECT min(run) FROM traces").fetchall()[0]

    def seconds(view):
        start = time.perf_counter()
        for _ in db.sql(f"FROM {view.name}" + f"('{run}', '{run}')" * view.is_macro).to_arrow_reader():
            pass
        return time.perf_counter() - start

    return seconds


def views(lake, ten_times, hand_seconds):
    on_small, on_large, small, large = view_timer(lake), view_timer(ten_times), {}, {}
    for view in catalog.public_views():  # in turns, since the machine's speed changes within a minute
        before, large[view.name], after = on_small(view), on_large(view), on_small(view)
        small[view.name] = (before + after) / 2
    for name in ("top_ops", "step_summary", "peak_memory"):
        share = small[name] / hand_seconds
        row(
            f"`{name}`",
            "Under a tenth of the hand-written export",
            f"{share:.3f} of the hand-written loop ({small[name]:.2f} s)",
            share < 0.1,
        )
    name = max(small, key=small.get)
    share = small[name] / hand_seconds
    row(
        f"The slowest view, `{name}`",
        "Under the hand-written export",
        f"{share:.2f} of the hand-written loop ({small[name]:.2f} s)",
        share < 1,
    )
    name = max(small, key=lambda view: large[view] / small[view])
    ratio = large[name] / small[name]
    row(
        "Every view at ten times the steps, in 4 GB",
        "At most 15 times the time",
        f"At worst {ratio:.1f} times the time (`{name}`)",
        ratio <= 15,
    )


def one_step_on_s3(ten_times):
    with stores.moto() as port:
        direct = fsspec.filesystem("s3", **stores.s3_options(port))
        direct.put(f"{ten_times}/", f"{stores.BUCKET}/ten", recursive=True)
        with stores.Proxy(port) as proxy:
            flags = [f"--storage-option={key}={value}" for key, value in stores.s3_options(proxy.port).items()]
            cli("query", f"s3://{stores.BUCKET}/ten", "top_ops", "--step=1000", *flags)
        used = [file for table in ("op_runs", "op_kinds") for file in (ten_times / table).rglob("*.parquet")]
        share = sum(size for *_, size in proxy.requests) / sum(file.stat().st_size for file in used)
        row(
            "`top_ops --step` in the ten-times lake on S3",
            "Fetches under 5% of its tables",
            f"Fetches {share:.1%} of the tables that it reads",
            share < 0.05,
        )


def latency(inputs, scratch):
    with stores.moto() as port:
        direct = fsspec.filesystem("s3", **stores.s3_options(port))
        direct.put(f"{inputs.small_files}/", f"{stores.BUCKET}/small", recursive=True)
        with stores.Proxy(port, latency=0.05) as proxy:
            options, start = stores.s3_options(proxy.port), time.perf_counter()
            exporter.export(f"s3://{stores.BUCKET}/small", scratch / "small", source_options=options)
            exported, slow = time.perf_counter(), fsspec.filesystem("s3", **options)
            for path in direct.find(f"{stores.BUCKET}/small"):
                slow.cat_file(path, start=0, end=2**20)
            share = (exported - start) / (time.perf_counter() - exported)
        row(
            "1,000 one-step files on S3, 50 ms away",
            "Under a fifth of fetching them one by one",
            f"{share:.2f} of the time to fetch them one by one",
            share < 0.2,
        )


def on_dask(inputs, scratch):
    with stores.moto() as port, clusters.with_s3(port) as cluster:
        options, url = stores.s3_options(port), f"s3://{stores.BUCKET}/logs"
        direct = fsspec.filesystem("s3", **options)
        for run, file in (("session", inputs.events), ("profile", inputs.profile), ("large", inputs.large)):
            direct.put(str(file), f"{url}/{run}/{file.name}")
        _, read_here = clusters.export_counting(cluster, port, url, scratch / "dask")
        exporter.export(url, scratch / "local", source_options=options)
        total = direct.du(url)
    remote, local = (
        [db.sql(f"SELECT count(*), sum(hash(t)) FROM {name} t").fetchall() for name in declarations.table_names()]
        for db in map(exporter.connect, (scratch / "dask", scratch / "local"))
    )
    row(
        f"On Dask, with {total / 1e6:.0f} MB of event files and profiles on S3",
        "The exporting process reads under 2%, and rows are equal",
        f"The exporting process reads {read_here / 1e3:,.0f} kB; "
        f"rows {'equal' if remote == local else 'differ from'} a local export's",
        read_here < 0.02 * total and remote == local,
    )


def profiles(inputs, scratch, rounds, python):
    ours = (
        "import exporter.jobs.export, exporter.jobs.batches, exporter.families.xspace.interpret",
        "exporter.export(sys.argv[1], sys.argv[2])",
    )
    theirs = (
        "from xprof.convert.events_db.python import pywrap_events_db_c_api as db; os.mkdir(sys.argv[2]); db._get_lib()",
        "db.xspace_to_parquet(input_path=sys.argv[1], output_path=sys.argv[2] + '/events.parquet', options="
        "db.ParquetExportOptions(compression_type=db.ArrowCompressionType.ZSTD, compression_level=3))",
    )
    commands = {code: [python, "-c", AFTER_IMPORTS.format(*code), inputs.profile, "OUT"] for code in (ours, theirs)}
    ours, theirs = race(commands, scratch, rounds).values()
    ratio = theirs.seconds / ours.seconds
    row(
        "A profile of 484,000 events against xprof's `xspace_to_parquet`, after imports",
        "Twice as fast, smaller, in less memory",
        f"{ratio:.1f} times as fast ({ours.seconds:.2f} s); "
        f"{ours.output_bytes / 1e6:.1f} against {theirs.output_bytes / 1e6:.1f} MB; "
        f"{ours.megabytes:.0f} against {theirs.megabytes:.0f} MB of memory",
        ratio >= 2 and ours.output_bytes < theirs.output_bytes and ours.megabytes < theirs.megabytes,
    )


def merged_timeline(inputs, scratch):
    load = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", inputs.timeline]
    ours, loaded = race({"ours": [EXPORT, inputs.timeline, "OUT"], "load": load}, scratch, 1).values()
    row(
        f"A timeline of {inputs.timeline.stat().st_size / 1e6:.0f} MB that merges 2,000 steps",
        "",
        f"{ours.seconds / loaded.seconds:.1f} times the time of `json.load` alone ({ours.seconds:.0f} s), "
        f"in {ours.megabytes:.0f} against {loaded.megabytes:,.0f} MB",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept between runs; needs 40 GB")
    parser.add_argument("--tensorflow-python", required=True, help="a Python with TensorFlow, xprof and steplake")
    parser.add_argument("--rounds", type=int, default=7)
    parts = ["steps", "profiles", "large", "largest", "continuous", "timeline", "history", "stores", "dask"]
    parts += ["delta", "pytorch"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    stores.forbid_lookups()
    compileall.compile_dir(Path(exporter.__file__).parent, quiet=1)  # as an install would
    arguments.folder.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(arguments.folder, arguments.tensorflow_python)
    print("| Work | Measured | Target | |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        scratch, rounds, python = Path(name), arguments.rounds, arguments.tensorflow_python
        if "steps" in arguments.only:
            lake, ten_times, hand_seconds = exports(inputs, scratch, rounds)
            views(lake, ten_times, hand_seconds)
            one_step_on_s3(ten_times)
            queries.views(lake, scratch, rounds)
        if "profiles" in arguments.only:
            profiles(inputs, scratch, rounds, python)
            small_profiles.one(inputs, scratch, rounds)
            small_profiles.many(inputs, scratch, max(1, rounds // 3))
        if "large" in arguments.only:
            large_profiles.against_xprof(inputs, scratch, max(1, rounds // 2), python)
        if "largest" in arguments.only:
            large_profiles.largest(inputs, scratch)
        if "continuous" in arguments.only:
            large_profiles.continuous(inputs, scratch)
        if "timeline" in arguments.only:
            merged_timeline(inputs, scratch)
        if "history" in arguments.only:
            queries.history(inputs, scratch, rounds)
        if "stores" in arguments.only:
            latency(inputs, scratch)
        if "dask" in arguments.only:
            on_dask(inputs, scratch)
        if "pytorch" in arguments.only:
            pytorch.measure(inputs, scratch, max(1, rounds // 2), python)
        if "delta" in arguments.only:
            publishing.measure(inputs, scratch, rounds)


if __name__ == "__main__":
    main()
