"""Exactly once, through thousands of schedules of kills, overlaps, faults and changing sources."""

import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import exporter
from exporter.base import threads
from exporter.jobs import batches, commit_loop, source_feed
from exporter.lake import log
from exporter.lake.layout import path_key
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.upkeep import drop
from tests.lake.simulation import Killed, World
from tests.support import data

SCHEDULES = int(os.environ.get("STEPLAKE_SCHEDULES", 2000))
LAKE, SOURCE = "sim://lake", f"logs/{data.EVENTS}"
TABLES = ("traces", "device_stats", "node_execs")


@pytest.fixture(autouse=True)
def one_thread_and_small_commits(monkeypatch):
    monkeypatch.setattr(threads, "IO_THREADS", 1)
    monkeypatch.setattr(batches, "BATCH_BYTES", 1300)
    monkeypatch.setattr(source_feed, "COMMIT_BYTES", 250)
    monkeypatch.setattr(Lake, "_write_views", lambda *_: None)
    monkeypatch.setattr(drop, "last_recorded", all_old)


def export(**options):
    return exporter.export("sim://logs", LAKE, workers=1, **options)


def label(function, *arguments, **options):
    """Set two labels of this job's own, which must arrive together. Note them if it was told that they did."""
    world = World.current
    name = f"job{world.dice.getrandbits(32)}"
    result = function(*arguments, labels={name: "a", f"{name}'s twin": "b"}, **options)
    if result["runs"]:
        world.confirmed_labels.add(name)


def check_labels(world, may_be_dropped):
    found = state()
    assert len([key for key in found.labels if f"{key}'s twin" in found.labels]) * 2 == len(found.labels)
    assert may_be_dropped or world.confirmed_labels <= found.labels.keys(), "a label is lost"
    assert found.files or not found.labels, "a dropped run has labels"
    assert not found.labels or b"2" in world.files["lake/_lake.json"][0], "the first release would lose these labels"


def all_old(lake, states):
    """Stands in for DuckDB, whose threads the schedule could not order."""
    World.current.judged_old.update(*(state.traces for state in states))
    return {state.run: 0 for state in states}


JOBS = {
    "export": export,
    "replace": lambda: export(replace=True),
    "compact": lambda: exporter.compact(LAKE),
    "drop": lambda: exporter.drop(LAKE, run="logs"),
    "expire": lambda: exporter.drop(LAKE, older_than="1d"),
    "label": lambda: label(exporter.label, LAKE, run="logs"),
    "labelled export": lambda: label(export),
}


def steps(world, paths):
    """The steps in some data files, which must be the same in every table."""
    found = {table: [] for table in TABLES}
    for path in paths:
        table = pq.ParquetFile(pa.BufferReader(world.files[f"lake/{path}"][0])).read(["step"], use_threads=False)
        found[path.partition("/")[0]] += table["step"].to_pylist()
    assert sorted(found["traces"]) == sorted(found["device_stats"]) == sorted(found["node_execs"])
    return sorted(found["traces"])


def state():
    return log.read_log(Lake(LAKE).storage, RunState(path_key("logs")))


def committed(world):
    """What the views read: the files of the log's state."""
    return steps(world, state().files)


def by_glob(world):
    return steps(world, [path.removeprefix("lake/") for path in world.files if "/run_key=" in path])


class Sources:
    def __init__(self, world):
        self.world, self.written, self.in_file = world, 0, []
        self.grow()

    def grow(self):
        added = range(self.written + 1, self.written + self.world.dice.randint(2, 4))
        self.in_file, self.written = [*self.in_file, *added], added[-1]
        tail = data.small_events([self.written + 1])[: self.world.dice.choice([0, 0, 5, 30])]
        self.world.put(SOURCE, data.small_events(self.in_file) + tail)

    def duplicate(self):
        step = self.world.dice.randint(1, self.written)
        self.world.put(f"logs/step_{step}.pb", data.small_step(step))

    def rewrite(self):
        self.in_file = self.in_file[1:]
        self.grow()

    def vanish(self):
        self.in_file = []
        self.world.files.pop(SOURCE, None)

    def present(self):
        copies = {int(path[10:-3]) for path in self.world.files if path.startswith("logs/step_")}
        return set(self.in_file) | copies


def run_schedule(seed):
    world = World(seed)
    dice, sources = world.dice, Sources(world)
    commit_loop.prepare(Lake(LAKE, must_exist=False))
    world.fault_rate = dice.choice([0, 0.01, 0.04])
    kinds = ["export"] * 5 + ["compact"] * 4 + ["label", "labelled export"] * 2 + ["replace", "drop", "expire"]
    waiting = dice.choices(kinds, k=dice.randint(3, 7))
    dropping, replacing = "drop" in waiting or "expire" in waiting, "replace" in waiting
    running, seen = [], set()
    while waiting or running:
        if waiting and (not running or dice.random() < 0.3):
            running.append(world.start(JOBS[waiting.pop()], dice.choice([dice.randrange(70), 10**6])))
        if waiting and dice.random() < 0.3:
            dice.choice([sources.grow] * 4 + [sources.duplicate, sources.rewrite, sources.vanish])()
        job = dice.choice(running)
        world.advance(job, dice.choice([1, 3, 8, 20, 200]))
        if job.done:
            running.remove(job)
            if job.error and not isinstance(job.error, Killed | exporter.SteplakeError):
                raise job.error
            now = committed(world)
            assert len(now) == len(set(now)), "a step is doubled"
            assert dropping or replacing or seen <= set(now), "a committed step is lost"
            check_labels(world, dropping)
            seen = set(now)
    export()
    final = committed(world)
    assert len(final) == len(set(final))
    assert seen <= set(final)
    assert dropping or sources.present() <= set(final)
    assert exporter.compact(LAKE)["ok"]
    assert committed(world) == by_glob(world) == final
    check_labels(world, dropping)
    if seed % 100 == 0:
        assert [s for (s,) in exporter.connect(LAKE).sql("SELECT step FROM ops ORDER BY 1").fetchall()] == final


@pytest.mark.parametrize(
    "seeds",
    [
        range(20),
        *(pytest.param(range(SCHEDULES)[n : n + 250], marks=pytest.mark.slow) for n in range(20, SCHEDULES, 250)),
    ],
    ids=str,
)
def test_no_row_is_lost_or_doubled(seeds):
    for seed in seeds:
        try:
            run_schedule(seed)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("source_vanishes", [False, True])
def test_after_one_kill_the_next_export_alone_makes_globs_exact(name, source_vanishes):
    for operations in range(10**6):
        world = World(0)
        sources = Sources(world)
        for _ in range(2):
            export()
            sources.grow()
        job = world.start(JOBS[name], operations)
        world.advance(job, 10**6)
        if source_vanishes:
            sources.vanish()
        export()
        assert by_glob(world) == committed(world), operations
        check_labels(world, may_be_dropped=False)
        if not job.error:
            assert operations > 10
            return


@pytest.mark.slow
def test_wherever_an_export_overtakes_a_drop_by_age_its_steps_stay():
    for operations in range(10**6):
        world = World(0)
        sources = Sources(world)
        export()
        old = set(sources.in_file)
        job = world.start(JOBS["expire"])
        world.advance(job, operations)
        was_judged, was_done = bool(world.judged_old), job.done
        sources.grow()
        export()
        world.advance(job, 10**6)
        assert not job.error
        assert not was_judged or set(sources.in_file) - old <= set(committed(world)), operations
        if was_done:
            assert was_judged and not old & set(committed(world))
            return


def test_a_reader_is_not_fooled_by_an_entry_below_a_checkpoint():
    """A stalled job recreates a folded entry, between a reader's listing and its reading."""
    world = World(0)
    sources = Sources(world)
    export()
    storage, key = Lake(LAKE).storage, path_key("logs")
    sources.grow()
    export()
    stale_listing = log.list_logs(storage, key)[key]
    entries = {path: file for path, file in world.files.items() if "/_log/" in path}
    exporter.compact(LAKE)
    world.files.update(entries)
    assert steps(world, log.read_log(storage, RunState(key), stale_listing).files) == sources.in_file
