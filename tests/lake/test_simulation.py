"""Exactly once, through thousands of schedules of kills, overlaps, faults, damage and changing sources."""

import os
import secrets
from functools import partial

import pytest

import exporter
from exporter.base import threads
from exporter.derived import again, facts
from exporter.jobs import batches, source_feed
from exporter.lake import claims, commit, data_file, log
from exporter.lake.delta import table_log
from exporter.lake.layout import path_key
from exporter.lake.records import Entry
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.storage.deadline import Deadline
from exporter.storage.filesystem import Storage
from exporter.upkeep import drop
from tests.lake.schedules import (
    JOBS,
    Schedule,
    Sources,
    all_old,
    by_glob,
    by_older_rules,
    check_labels,
    check_published,
    committed,
    export,
    lake,
    steps,
)
from tests.lake.simulation import Killed, World
from tests.support.lakes import rows

SCHEDULES = int(os.environ.get("STEPLAKE_SCHEDULES", 1000))


@pytest.fixture(autouse=True)
def one_thread_and_small_commits(monkeypatch):
    monkeypatch.setattr(threads, "IO_THREADS", 1)
    monkeypatch.setattr(batches, "BATCH_BYTES", 1300)
    monkeypatch.setattr(source_feed, "COMMIT_BYTES", 250)
    monkeypatch.setattr(Lake, "_write_views", lambda *_: None)
    monkeypatch.setattr(drop, "last_recorded", all_old)
    for module in (again, facts):
        monkeypatch.setattr(module, "CORES", 1)
    monkeypatch.setattr(secrets, "token_hex", lambda size: World.current.names.randbytes(size).hex())
    monkeypatch.setattr(claims, "_pause", lambda _: None)
    monkeypatch.setattr(commit, "FOLD_ENTRIES", 6)
    monkeypatch.setattr(table_log, "CHECKPOINT_EVERY", 4)
    monkeypatch.setattr(table_log, "VERSIONS_KEPT", 1)
    monkeypatch.setattr(data_file, "describe", by_older_rules(data_file.describe))
    monkeypatch.setattr(Deadline, "run", lambda _, request, *__: request())  # a job's thread is its identity


@pytest.mark.parametrize(
    "seeds",
    [
        range(15),
        *(pytest.param(range(SCHEDULES)[n : n + 250], marks=pytest.mark.slow) for n in range(15, SCHEDULES, 250)),
    ],
    ids=str,
)
def test_no_row_is_lost_or_doubled(seeds):
    for seed in seeds:
        try:
            final = Schedule(seed).run()
            if seed % 100 == 0:
                found = rows(lake(), "SELECT coalesce(step, 0) FROM ops ORDER BY 1")
                assert [step for (step,) in found] == final
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("source_vanishes", [False, True])
def test_after_one_kill_the_next_export_alone_tidies_up_and_publishes(name, source_vanishes):
    for operations in range(10**6):
        world = World(0)
        sources = Sources(world)
        if name == "refresh":
            sources.add_profile()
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
        check_published(world)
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


@pytest.mark.parametrize(
    "seeds", [range(300), pytest.param(range(300, 3 * SCHEDULES), marks=pytest.mark.slow)], ids=str
)
def test_without_exclusive_create_one_entry_takes_a_number_and_keeps_it(seeds):
    """Jobs race for entry 1 one operation at a time, some are killed, and one claim's file may be lost."""
    winners = set()
    for seed in seeds:
        world = World(seed, "tearing")
        storage, dice, seen = Storage(lake()), world.dice, set()

        def propose(name, storage=storage):
            claims.propose(storage, "key", 1, Entry(name).to_json())

        jobs = [world.start(partial(propose, name), dice.choice([dice.randrange(35), 10**6])) for name in "abc"]
        loses_at = dice.randrange(15)
        while running := [job for job in jobs if not job.done]:
            if (loses_at := loses_at - 1) == 0 and (claimed := [p for p in world.files if p.endswith(".claim")]):
                del world.files[dice.choice(claimed)]
            world.advance(dice.choice(running), dice.choice([1, 1, 2, 5, 30]))
            copies = (log.read_first_whole(storage, [p[5:]]) for p in list(world.files) if p.endswith(".json"))
            seen |= {entry.run for entry in copies if isinstance(entry, Entry)}
        assert all(isinstance(job.error, Killed | None) for job in jobs), seed
        propose("late")
        assert len(seen | {log.read_log(storage, RunState("key")).run}) == 1, seed
        winners |= seen
    assert winners == set("abc")


def test_a_stalled_job_cannot_replace_an_entry_that_has_lost_its_first_file():
    world = World(0)
    sources, key, storage = Sources(world), path_key("logs"), Storage(lake())
    stalled = commit.Attempt(storage, RunState(key, is_checked=True))
    export()
    del world.files[f"lake/{log.entry_path(key, 1)}"]
    assert not stalled.commit(Entry("logs"))
    assert committed(world) == sources.in_file and f"lake/{log.entry_path(key, 1)}" not in world.files


def test_an_export_that_a_repair_overtakes_does_not_take_the_number_of_the_lost_entry():
    world = World(0)
    sources = Sources(world)
    export()
    key = path_key("logs")
    for path in [path for path in world.files if "/_log/" in path]:
        del world.files[path]
    storage = Lake(lake()).storage
    attempt = commit.Attempt(storage, log.read_log(storage, RunState(key)))
    storage.create(log.entry_path(key, 2), Entry("").to_json(), key)  # the repair's claim
    with pytest.raises(log.DamagedLogError):
        attempt.commit(Entry("logs"))
    assert exporter.repair(lake())["ok"] and committed(world) == sources.in_file


def test_a_reader_is_not_fooled_by_an_entry_below_a_checkpoint():
    """A stalled job recreates a folded entry, between a reader's listing and its reading."""
    world = World(0)
    sources = Sources(world)
    export()
    storage, key = Lake(lake()).storage, path_key("logs")
    sources.grow()
    export()
    stale_listing = log.list_logs(storage, key)[key]
    entries = {path: file for path, file in world.files.items() if "/_log/" in path}
    exporter.compact(lake())
    world.files.update(entries)
    assert steps(world, log.read_log(storage, RunState(key), stale_listing).files) == sources.in_file
