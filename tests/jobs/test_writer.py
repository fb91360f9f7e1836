import json
import secrets
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fsspec.implementations.memory import MemoryFileSystem

import exporter
from exporter.jobs import batches, outbox
from exporter.lake import merges
from tests.support import data, stores
from tests.support.lakes import rows, steps_in


def test_messages_and_bytes_are_committed_on_flush(lake):
    message = data.RunMetadata.FromString(data.small_step(1))
    with exporter.Writer(lake, "train") as writer:
        for form in (message, message.step_stats, data.small_step(1)):
            writer.add(form, 1)
        message.Clear()  # a training loop reuses its RunMetadata
        assert steps_in(lake) == []
        writer.flush()
        assert steps_in(lake) == [1]
        writer.add((data.DATA / "devices/device_0.pb").read_bytes())
        writer.add(b"\x08\x07", 2, kind="memory_stats")
    assert rows(lake, "SELECT kind, step FROM traces ORDER BY step") == [
        ("step_stats", 1),
        ("step_stats", 2),
        ("device_attributes", None),
    ]


def test_it_flushes_by_itself_and_beside_another_writer(lake):
    one, other = (exporter.Writer(lake, "train", flush_seconds=0) for _ in range(2))
    for writer, step in ((one, 1), (other, 2), (one, 2), (one, 3)):
        writer.add(data.small_step(step), step)

    def check():
        assert steps_in(lake) == [1, 2, 3]

    stores.wait_until(check)


def test_mistakes_are_named_and_cost_no_other_step(lake):
    writer = exporter.Writer(lake, "train")
    with pytest.warns(UserWarning, match="no timings"):
        writer.add(data.RunMetadata(), 1)
    for arguments, cause in (
        ((data.small_step(1),), "needs a step"),
        (("text", 1), "cannot export a str"),
        ((b"\xff", 1), "no message"),
    ):
        with pytest.raises(exporter.SteplakeError, match=cause):
            writer.add(*arguments)
    writer.add(data.small_step(1).replace(b"op1", b"op\xff"), 1, kind="run_metadata")
    writer.add(data.small_step(2), 2)
    with pytest.raises(exporter.SteplakeError, match="corrupt"):
        writer.close()
    assert steps_in(lake) == [2]


def test_threads_lose_nothing_even_when_they_outrun_the_store(lake, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(outbox, "MOST_BYTES", 50_000)

    def add(step):
        writer.add(data.small_step(step), step)
        if step % 97 == 0:
            writer.flush()

    with exporter.Writer(lake, "train", flush_seconds=0) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(600)))
    assert steps_in(lake) == list(range(600))


@pytest.mark.parametrize("is_silent", [False, True])
@pytest.mark.quick_cases(1)
def test_add_goes_on_without_the_store_until_the_buffer_is_full(is_silent, monkeypatch):
    lake, back, asked = f"memory://{secrets.token_hex(4)}", threading.Event(), threading.Event()
    writer, listing = exporter.Writer(lake, "train", flush_seconds=0, timeout=1), MemoryFileSystem.find

    def find(*arguments, **options):
        asked.set()
        if not (back.wait() if is_silent else back.is_set()):
            raise OSError("the store is down")
        return listing(*arguments, **options)

    monkeypatch.setattr(MemoryFileSystem, "find", find)
    monkeypatch.setattr("exporter.storage.filesystem._LISTING_PATIENCE", 1)
    monkeypatch.setattr(outbox, "MOST_BYTES", 3000)
    for step in range(5):
        writer.add(data.small_step(step), step)
        assert asked.wait(30)
    with pytest.raises(exporter.SteplakeError, match="not added"):
        writer.add(data.small_step(5), 5)
    with pytest.raises(exporter.SteplakeError, match="no answer" if is_silent else "is down"):
        writer.close()
    back.set()
    writer.close()
    assert steps_in(lake) == [0, 1, 2, 3, 4]


FORGETFUL = """
import atexit, gc, json, multiprocessing, os, signal, sys, threading, exporter
from tests.support.data import small_step
def train(step):
    writer = exporter.Writer(sys.argv[1], "train", storage_options=json.loads(sys.argv[2]))
    writer.add(small_step(step), step)
    return writer
def interrupt_commit_to_close(writer):
    signal.signal(signal.SIGTERM, lambda *_: writer.close())
    sync, signals = os.fsync, [signal.SIGTERM]
    os.fsync = lambda file: (signals and signal.pthread_kill(threading.main_thread().ident, signals.pop()), sync(file))
"""
ENDINGS = {
    "never closed": "train(1); train(2); gc.collect()",
    "added after close": "writer = train(1); writer.close(); writer.add(small_step(2), 2)",
    "closed by a signal handler": "w = train(1); w.add(small_step(2), 2); interrupt_commit_to_close(w); w.flush()",
    "in an exit handler": "atexit.register(lambda: writer.add(small_step(2), 2)); writer = train(1)",
    "made on a later thread": "import fsspec; threading.Timer(1, lambda: [train(1), train(2)]).start()",
    "crashed": "train(1); train(2); raise ValueError",
    "in a child": "train(1); multiprocessing.get_context('fork').Process(target=train, args=[2]).start()",
    "on a later thread": "writer = train(1); threading.Timer(1, writer.add, [small_step(2), 2]).start()",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "store"),
    [*((ending, "local") for ending in ENDINGS), ("never closed", "s3"), ("on a later thread", "s3")],
)
def test_what_is_left_is_committed_at_exit(ending, store, lake, request):
    options = {}
    if store == "s3":
        lake, options = (
            f"s3://{stores.BUCKET}/{secrets.token_hex(4)}",
            stores.s3_options(request.getfixturevalue("moto_port")),
        )
        options["endpoint_url"] = options["endpoint_url"].replace("127.0.0.1", "localhost")  # a name to look up
    command = [sys.executable, "-c", FORGETFUL + ENDINGS[ending], lake, json.dumps(options)]
    assert subprocess.run(command, cwd=data.ROOT, timeout=120).returncode == (ending == "crashed")
    assert steps_in(lake, options) == [1, 2]


PREEMPTED = """
import ctypes, multiprocessing, os, signal, sys, threading, time, exporter
from tests.support.data import small_step
def train():
    writer = exporter.Writer(sys.argv[1], "train")
    writer.add(small_step(1), 1)
    writer.add(small_step(2), 2)
    return writer
def preempt(wait=lambda: time.sleep(60)):
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGTERM]).start()
    wait()
def hang_in_c():
    libc, lock = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(lock), libc.pthread_mutex_lock(lock)
def on_sigterm(handler):
    return signal.signal(signal.SIGTERM, handler)
def on_a_thread(function):
    (thread := threading.Thread(target=function)).start()
    thread.join()
def leave(*_):
    os._exit(7)
def go_on(*arguments):
    callable(before) and before(*arguments)
    threading.Timer(1, leave).start()
def chain(*arguments):
    before(*arguments) if callable(before) else (on_sigterm(signal.SIG_DFL), signal.raise_signal(signal.SIGTERM))
def once(*_):
    on_sigterm(before)
    threading.Timer(1, leave).start()
def keep_adding(writer):
    def add():
        while not time.sleep(0.001):
            writer.add(small_step(2), 2)
    threading.Thread(target=add, daemon=True).start()
def end_a_child():
    (child := multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])).start()
    child.terminate()
    child.join()
    time.sleep(0.5)
    return -child.exitcode
"""
PREEMPTIONS = {
    "by default": ("train(); preempt()", -15),
    "while the main thread hangs": ("train(); preempt(hang_in_c)", -15),
    "with a handler from before": ("on_sigterm(leave); train(); preempt()", 7),
    "with a later handler": ("w = train(); on_sigterm(leave); w.add(small_step(2), 2); preempt()", 7),
    "with one that calls the one before": ("train(); before = on_sigterm(go_on); preempt()", 7),
    "with one that ends as the one before": ("train(); before = on_sigterm(chain); preempt()", -15),
    "with one that removes itself": ("train(); before = on_sigterm(once); preempt()", 7),
    "with a later handler in C": ("train(); libc = ctypes.CDLL(None); libc.signal(15, libc._exit); preempt()", 15),
    "while another thread adds": ("keep_adding(train()); preempt()", -15),
    "with a handler in C": ("libc = ctypes.CDLL(None); libc.signal(15, libc._exit); train(); preempt()", 15),
    "where it is ignored": ("on_sigterm(signal.SIG_IGN); train(); preempt(lambda: time.sleep(2))", 0),
    "of a child alone": ("train(); sys.exit(end_a_child())", 15),
    "made on another thread": ("on_a_thread(train); preempt(hang_in_c)", -15),
    "there, with a handler from before": ("on_sigterm(leave); on_a_thread(train); preempt()", 7),
    "there and here": ("on_a_thread(train); train(); preempt()", -15),
    "there, of a child alone": ("on_a_thread(train); sys.exit(end_a_child())", 15),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", PREEMPTIONS)
def test_at_sigterm_it_commits_and_the_process_ends_as_it_would_have(case, lake):
    code, status = PREEMPTIONS[case]
    assert (
        subprocess.run([sys.executable, "-c", PREEMPTED + code, lake], cwd=data.ROOT, timeout=50).returncode == status
    )
    assert steps_in(lake) == [1, 2]


def test_it_folds_the_log_and_compacting_becomes_due(lake, logs, monkeypatch):
    monkeypatch.setattr("exporter.lake.commit.FOLD_ENTRIES", 5)
    monkeypatch.setattr(merges, "DUE_AFTER_COMMITS", 12)
    with exporter.Writer(lake, "logs") as writer:
        for step in range(12):
            assert exporter.status(lake)["uncompacted"] == []
            writer.add(data.small_step(step), step)
            writer.flush()
    assert len(list(lake.glob("_log/*/*"))) == 6
    assert exporter.status(lake)["uncompacted"] == ["logs"]
    (warning,) = exporter.export(data.write(logs / "step_12.pb", data.small_step(12)), lake, run="logs")["warnings"]
    assert "steplake compact" in warning
    exporter.compact(lake)
    assert (exporter.status(lake)["warnings"], steps_in(lake)) == ([], list(range(13)))
