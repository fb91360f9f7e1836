"""Stored lakes of formats 1 and 2, migrated by jobs that are killed or overlap."""

import json
import shutil
from collections import Counter

import pytest

import exporter
from exporter.base import threads
from exporter.derived import again, derive_again, facts, is_derived, is_outdated
from exporter.lake.root import Lake, Upkeep
from exporter.storage.deadline import Deadline
from tests.lake.simulation import Killed, World
from tests.support import data
from tests.support.lakes import NOTHING_FOUND, cli


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setattr(threads, "IO_THREADS", 1)
    for module in (again, facts):
        monkeypatch.setattr(module, "CORES", 1)
    monkeypatch.setattr(Deadline, "run", lambda _, request, *__: request())


def old_lake(number, store, seed=0):
    world, folder = World(seed, store), data.DATA / f"lake_v{number}"
    for path in filter(lambda path: path.is_file(), sorted(folder.rglob("*"))):
        world.put(f"lake/{path.relative_to(folder)}", path.read_bytes())
    world.put(f"lake/_log/{min(folder.glob('_log/*')).name}/exporting.note", b"")
    return world, f"{store}://lake"


def known(lake):
    def rows(state):
        found = Counter()
        for file in state.files.values():
            if file.place.table in ("traces", "xplane_events") or not is_derived(file.place.table):
                found[file.place.table, file.place.device_key] += file.rows
        return found

    states = Lake(lake).states().values()
    return [(s.run, rows(s), s.traces, s.sources, s.folders, s.labels) for s in states]


def migrate(lake):
    Lake(lake).prepare_store(Upkeep(lambda: "-- Every table and view of this steplake lake, in format 3", derive_again))


def assert_migrated(world, lake):
    assert json.loads(world.files["lake/_lake.json"][0]) == {"format_version": 3}
    assert world.files["lake/views.sql"][0].endswith(b"format 3")
    assert not [path for path in world.files if path.endswith(".note") or "/answers/" in path]
    assert not any(map(is_outdated, Lake(lake).states().values()))
    assert Lake(lake).publish() == []
    assert exporter.verify(lake).items() >= NOTHING_FOUND.items()


@pytest.mark.slow
@pytest.mark.parametrize("store", ["objects", "tearing"])
@pytest.mark.parametrize("number", [2, 1])
def test_a_kill_at_any_stage_loses_nothing(number, store):
    wanted = known(old_lake(number, store)[1])
    for operations in range(0, 10**6, 5):
        world, lake = old_lake(number, store, operations)
        job = world.start(lambda lake=lake: migrate(lake), operations)
        world.advance(job, 10**6)
        assert isinstance(job.error, Killed | None) and known(lake) == wanted, operations
        migrate(lake)
        assert_migrated(world, lake)
        assert known(lake) == wanted
        if not job.error:
            assert operations > 15
            return


@pytest.mark.slow
@pytest.mark.parametrize("store", ["objects", "tearing"])
def test_two_at_once(store):
    for seed in range(50):
        world, lake = old_lake(2, store, seed)
        wanted, jobs = known(lake), [world.start(lambda lake=lake: migrate(lake)) for _ in range(2)]
        while running := [job for job in jobs if not job.done]:
            world.advance(world.dice.choice(running), world.dice.choice([1, 3, 8]))
            assert known(lake) == wanted, seed
        assert [job.error for job in jobs] == [None, None], seed
        assert_migrated(world, lake)


@pytest.mark.parametrize(
    "command", [["label", "--run=jax", "a=b"], ["drop", "--run=jax"], ["compact"], ["refresh"], ["repair"]]
)
@pytest.mark.quick_cases(2)
def test_every_command_that_writes_migrates_the_whole_lake(command):
    world, lake = old_lake(2, "objects")
    assert "migrating 2 runs to lake format 3" in cli(command[0], lake, *command[1:]).stderr
    assert not Lake(lake).needs_migration and b"<= 3" in world.files["lake/views.sql"][0]
    assert exporter.verify(lake).items() >= NOTHING_FOUND.items()


@pytest.mark.parametrize("users_files", [[], ["notes.txt"]])
def test_a_retired_folder_goes_unless_it_holds_other_files(users_files, lake):
    shutil.copytree(data.DATA / "lake_v2", lake)
    for name in users_files:
        data.write(lake / "answers" / name, "mine")
    assert list(lake.glob("answers/*/run_key=*"))
    migrate(lake)
    assert [path.name for path in lake.glob("answers/*")] == users_files
    assert (lake / "answers").exists() == bool(users_files)
