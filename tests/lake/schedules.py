"""One schedule of jobs, faults, damage and changing sources, with what must hold throughout."""

from dataclasses import replace
from functools import lru_cache
from traceback import walk_stack

import pyarrow as pa
import pyarrow.parquet as pq

import exporter
from exporter.derived import again
from exporter.jobs import commit_loop
from exporter.lake import commit, log
from exporter.lake.layout import path_key
from exporter.lake.records import Entry
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from tests.lake.delta_watch import Watch, published_files
from tests.lake.simulation import Killed, World
from tests.support import data

SOURCE, PROFILE = f"logs/{data.EVENTS}", "logs/vm.xplane.pb"
KINDS = ["export"] * 5 + ["compact"] * 4 + ["label", "labelled export"] * 2 + ["replace", "drop", "expire", "repair"]
KINDS += ["refresh"]


def lake():
    return f"{World.current.store}://lake"


def by_older_rules(describe):
    """Files as an older release logs them, unless they are derived again. So `refresh` has work."""

    def older(*arguments, **options):
        is_derived_again = any(frame.f_globals is vars(again) for frame, _ in walk_stack(None))
        return replace(file := describe(*arguments, **options), rule=file.rule * is_derived_again)

    return older


def export(**options):
    return exporter.export(f"{World.current.store}://logs", lake(), workers=1, **options)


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


def all_old(lake, states):
    """Stands in for DuckDB, whose threads the schedule could not order."""
    World.current.judged_old.update(*(state.traces for state in states))
    return {state.run: 0 for state in states}


JOBS = {
    "export": export,
    "replace": lambda: export(replace=True),
    "compact": lambda: exporter.compact(lake(), grace=World.current.dice.choice(["0s", "1h"])),
    "drop": lambda: exporter.drop(lake(), run="logs"),
    "expire": lambda: exporter.drop(lake(), older_than="1d"),
    "label": lambda: label(exporter.label, lake(), run="logs"),
    "labelled export": lambda: label(export),
    "refresh": lambda: exporter.refresh(lake()),
    "repair": lambda: exporter.repair(lake()),
}


def steps(world, paths):
    """The steps in some data files, which must be the same in every table. The profile counts as step 0."""
    tables = ("traces", "op_runs", "device_stats", "node_execs", "xplane_lines", "xplane_events")
    found = {table: [] for table in tables}
    for path in paths:
        if (table := path.partition("/")[0]) in found:
            found[table] += _steps_in(world.files[f"lake/{path}"][0])
    traces, ops, devices, nodes, lines, events = map(sorted, found.values())
    assert traces == ops == lines + devices == events + nodes
    return traces


@lru_cache(maxsize=1024)
def _steps_in(content):
    table = pq.ParquetFile(pa.BufferReader(content)).read(["step"], use_threads=False)
    return [step or 0 for step in table["step"].to_pylist()]


def state():
    return log.read_log(Lake(lake()).storage, RunState(path_key("logs")))


def committed(world):
    """What the views read: the files of the log's state."""
    return steps(world, state().files)


def by_glob(world):
    paths = {path.removeprefix("lake/") for path in world.files if "/run_key=" in path}
    return steps(world, paths - {path for path, until in state().kept.items() if until})


def check_published(world):
    assert sorted(published_files(world)) == sorted(state().files)


class Sources:
    def __init__(self, world):
        self.world, self.written, self.in_file = world, 0, []
        self.grow()

    def grow(self):
        added = range(self.written + 1, self.written + self.world.dice.randint(2, 4))
        self.in_file, self.written = [*self.in_file, *added], added[-1]
        tail = data.small_events([self.written + 1])[: self.world.dice.choice([0, 0, 5, 30])]
        self.world.put(SOURCE, data.small_events(self.in_file) + tail)

    def add_profile(self):
        self.world.put(PROFILE, data.profile({"/host:CPU": {"main": [("a:B", 1, 5, {})]}}).SerializeToString())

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
        return set(self.in_file) | copies | ({0} if PROFILE in self.world.files else set())


class Schedule:
    def __init__(self, seed):
        self.world = World(seed, ["objects", "tearing", "folders", "objects", "tearing"][seed % 5])
        self.dice, self.sources = self.world.dice, Sources(self.world)
        self.kinds, self.seen = KINDS, set()
        self.dropping = self.replacing = self.is_damaged = False
        self.will_lose_a_log_file = self.dice.random() < 0.4
        if self.dice.random() < 0.15:
            self.sources.add_profile()
            self.kinds = KINDS + ["refresh"] * 6
        self.watch = Watch(self.world, lambda: None if self.is_damaged else state())
        commit_loop.prepare(Lake(lake(), must_exist=False))
        self.world.fault_rate = self.dice.choice([0, 0.01, 0.04])

    def run(self):
        if self.dice.random() < 0.35:
            self.run_jobs(self.dice.choices(self.kinds, k=self.dice.randint(1, 4)))
            self.damage_and_repair()
        else:
            self.run_jobs(self.dice.choices(self.kinds, k=self.dice.randint(3, 7)))
        self.finish_removals()
        assert export()["ok"]
        self.check_tables()
        if any(path.endswith(".claim") for path in self.world.files):  # of a run whose sources have all gone
            commit.Attempt(Lake(lake()).storage, state()).commit(Entry(""))
        final = committed(self.world)
        assert len(final) == len(set(final))
        assert self.seen <= set(final)
        assert self.dropping or self.sources.present() <= set(final)
        assert exporter.compact(lake())["ok"]
        assert committed(self.world) == by_glob(self.world) == final
        check_labels(self.world, self.dropping)
        self.check_tables()
        return final

    def check_tables(self):
        """Where files tear, a job may die while it writes a version once more, or an entry's second copy.

        That takes a repair, though an export mends the copy if the run still has sources.
        """
        if self.world.store == "tearing" and not exporter.verify(lake())["ok"]:
            done = exporter.repair(lake())
            assert done["republished"] or (done["runs"][0]["log_copied"] and not self.sources.present())
            assert exporter.verify(lake())["ok"]
        check_published(self.world)
        assert not self.watch.faults

    def run_jobs(self, waiting):
        world, dice, sources = self.world, self.dice, self.sources
        self.dropping |= "drop" in waiting or "expire" in waiting
        self.replacing |= "replace" in waiting
        running = []
        while waiting or running:
            if waiting and (not running or dice.random() < 0.3):
                running.append(world.start(JOBS[waiting.pop()], dice.choice([dice.randrange(200), 10**6])))
            if waiting and dice.random() < 0.3:
                dice.choice([sources.grow] * 4 + [sources.duplicate, sources.rewrite, sources.vanish])()
            if self.will_lose_a_log_file and not self.is_damaged and dice.random() < 0.2:
                self.lose_a_log_file()
            job = dice.choice(running)
            world.advance(job, dice.choice([1, 3, 8, 20, 200]))
            if job.done:
                running.remove(job)
                if job.error and not isinstance(job.error, Killed | exporter.SteplakeError):
                    raise job.error
                if not self.is_damaged:
                    self.check(may_have_lost=self.dropping or self.replacing)

    def finish_removals(self):
        """A dead job's claim may still win, as may a request that was on its way. Let that happen now."""
        if (self.dropping or self.replacing) and any(path.endswith(".claim") for path in self.world.files):
            commit.Attempt(Lake(lake()).storage, state()).commit(Entry(""))
            self.check(may_have_lost=True)

    def lose_a_log_file(self):
        """Any one, while jobs are under way, once the second copy of each entry has been written."""
        before = state()
        paths = sorted(path for path in self.world.files if "/_log/" in path and not path.endswith(".writing"))
        if paths and not before.at_risk:
            del self.world.files[self.dice.choice([*paths, *paths[-2:] * 3])]
            self.will_lose_a_log_file, after = False, state()
            assert (after.files, after.labels, after.traces) == (before.files, before.labels, before.traces)

    def check(self, may_have_lost):
        now = committed(self.world)
        assert len(now) == len(set(now)), "a step is doubled"
        assert not self.watch.faults
        assert may_have_lost or self.seen <= set(now), "a committed step is lost"
        check_labels(self.world, self.dropping)
        self.seen = set(now)

    def damage_and_repair(self):
        """Other jobs run on the damaged lake first, and repairs overlap and are killed."""
        world, dice = self.world, self.dice
        self.finish_removals()
        assert export()["ok"]
        self.check(may_have_lost=self.dropping or self.replacing)
        hits_log = dice.random() < 0.6 or not state().files
        paths = [p for p in world.files if p.endswith(".json") and "/_log/" in p]
        paths = sorted(
            paths if hits_log else (f"lake/{path}" for path in state().files), key=lambda p: world.files[p][1]
        )
        for path in dice.choice([paths[-1:], paths[-2:], paths[-4:], dice.sample(paths, min(1, len(paths))), paths]):
            if dice.random() < 0.6:
                del world.files[path]
            else:
                world.put(path, b"\0" * 9 + world.files[path][0][9:])
        self.is_damaged = True
        if hits_log and dice.random() < 0.7:  # or an export would bring back what the lake loses
            self.sources.vanish()
            self.sources.grow()
        self.run_jobs(dice.choices(self.kinds + ["repair"] * 12, k=dice.randint(0, 4)))
        may_have_lost = self.dropping or self.replacing
        if not exporter.repair(lake())["ok"]:
            done = exporter.repair(lake(), discard=True)
            assert done["ok"] and (self.dropping or done["runs"][0]["traces_discarded"])
            if may_have_lost or not hits_log:  # a lost log needs no source, so then only a dead job's traces may go
                self.seen &= self.sources.present()
            if not state().files:
                world.confirmed_labels.clear()
        assert exporter.verify(lake())["ok"]
        self.is_damaged = False
        self.check(may_have_lost)
