"""step_causes and between_steps, against lengths from the files and against painting each nanosecond."""

import random
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from exporter.lake.root import Lake
from exporter.sql.snapshot import Snapshot
from tests.support import data
from tests.support.data import profile
from tests.support.lakes import rows

HOST, GPU = "/host:CPU", "/device:GPU:0"
SUMS = "SELECT run, step, trace_id, occurrence, sum(duration_ns), min(duration_ns) FROM step_causes GROUP BY ALL"


def test_a_sessions_causes_add_up_to_the_span_of_its_nodes(recorded):
    found = {(run, step): total for run, step, _, _, total, least in rows(recorded, SUMS) if least > 0}
    checked = 0
    for path in data.DATA.glob("*/run_metadata/step_*.pb"):
        stats = data.RunMetadata.FromString(path.read_bytes()).step_stats
        nodes = [n for d in stats.dev_stats if d.device != "/host:CPU" for n in d.node_stats if n.all_start_nanos]
        span = max(n.all_start_nanos + n.all_end_rel_nanos for n in nodes) - min(n.all_start_nanos for n in nodes)
        assert found[path.parts[-3], int(path.stem.removeprefix("step_"))] == span
        checked += 1
    assert checked == 16


@pytest.mark.slow
def test_a_blocking_loops_causes_add_up_to_its_markers(cases_lake):
    found = defaultdict(list)
    for run, _, _, _, total, _ in sorted(rows(cases_lake, SUMS), key=lambda row: row[4]):
        found[run].append(total)
    for folder in [*data.PROFILES.iterdir(), *data.DATA.glob("planted/keras*")]:
        space = data.XSpace.FromString(next(folder.rglob("*.pb")).read_bytes())
        markers = sorted(
            event.duration_ps // 1000
            for plane in space.planes
            for line in plane.lines
            for event in line.events
            if plane.event_metadata[event.metadata_id].name in ("train", "Profiled batch")
        )
        # One of XLA's ops may record its end just after the host has gone on, which moves the steps' edge.
        slack = 100_000 if folder.name.startswith("jax") else 1
        assert found[folder.name] == pytest.approx(markers, abs=slack) and len(markers) >= 10


@pytest.mark.parametrize("source", ["recorded_lake", "cases_lake", "public"])
@pytest.mark.slow
def test_every_real_step_agrees_with_the_other_views(source, request):
    lake = request.getfixturevalue(source)
    lake = lake if isinstance(lake, Snapshot) else Snapshot(Lake(lake))
    found = {tuple(key): total for *key, total, least in rows(lake, SUMS) if least > 0}
    walls = rows(lake, "SELECT run, step, trace_id, occurrence, wall_ns FROM step_summary WHERE wall_ns > 0")
    assert found == {row[:4]: row[4] for row in walls} != {}
    busy = rows(
        lake,
        """SELECT c.run, duration_ns, compute_ns FROM step_causes AS c
        JOIN step_breakdown AS b USING (trace_id, step, occurrence, device)
        WHERE cause = 'compute' AND regexp_matches(c.run, '^(jax_[cfs]|keras|gpu-alex|xplane-(gpu-k|tpu)|rnn)')""",
    )
    # A TPU may begin the next step's first op a few nanoseconds before this step ends.
    assert [row for row in busy if abs(row[1] - row[2]) > 100] == [] != busy


# Strongest first: the plane, the line, the event's name and the cause.
CLAIMS = [
    (GPU, "Stream #1", "gemm", "compute"),
    (GPU, "Stream #2", "MemcpyH2D", "copy"),
    (GPU, "Stream #3", "ncclKernel", "collective"),
    (HOST, "reader", "IteratorGetNextOp::DoCompute", "input"),
    (HOST, "compiler", "backend_compile", "compile"),
    (HOST, "pool", "a:Relu", "host"),
]


def random_run(dice):
    """Return a profile, and what each cause has of each step and of the time after it."""
    steps, now = [], 5
    for _ in range(dice.randint(1, 8)):
        steps.append((now, now + dice.choice([1, 7, 30, 400])))
        now = steps[-1][1] + dice.choice([0, 0, 9, 100])
    planes = {HOST: {}, GPU: {"Steps": [(str(n), start, end - start, {}) for n, (start, end) in enumerate(steps)]}}
    painted = ["host"] * (now + 1)
    for plane, line, name, cause in reversed(CLAIMS):
        edges = sorted(dice.choices(range(now), k=2 * dice.randint(0, 6)))
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            painted[start:end] = [cause] * (end - start)
            # A device's work is cut at the steps' edges, and may overlap.
            cuts = sorted({start, end, *(t for step in steps for t in step if plane == GPU and start < t < end)})
            for first, last in pairwise(cuts):
                planes[plane].setdefault(line, []).append((name, first, last - first, {}))
                if plane == GPU and dice.random() < 0.3:
                    planes[plane].setdefault(line + "0", []).append((name, first, (last - first) // 2, {}))
    planes[GPU].setdefault("Stream #1", []).append(("gemm", 0, 1, {}))
    wanted = Counter()
    for number, (start, end) in enumerate(steps):
        wanted.update((number, False, cause) for cause in painted[start:end])
        wanted.update((number, True, cause) for later, _ in steps[number + 1 :][:1] for cause in painted[end:later])
    return profile(planes), wanted


@pytest.mark.slow
def test_each_instant_goes_to_its_strongest_claim(lake_of):
    dice = random.Random(0)
    spaces, wanted = zip(*(random_run(dice) for _ in range(40)), strict=True)
    for number, space in enumerate(spaces):
        space.hostnames[0] = str(number)
    found = defaultdict(Counter)
    for device, *key, length in rows(
        lake_of(*spaces),
        """SELECT device, step, false, cause, duration_ns FROM step_causes
        UNION ALL SELECT device, step, true, cause, duration_ns FROM between_steps
        SEMI JOIN (FROM step_summary WHERE period_ns > 0) USING (trace_id, step)""",
    ):
        found[int(device.partition("/")[0])][tuple(key)] += length
    assert found == dict(enumerate(wanted))


def test_the_hosts_time_goes_to_what_the_loop_calls(lake_of):
    facts = {"hlo_module": "jit_step", "hlo_op": "dot"}
    main = [
        ("$main.py:1 main", 0, 1000, {}),
        ("train", 10, 400, {"step_num": 1}),
        ("$main.py:5 one_step", 11, 390, {}),
        ("PjitFunction(step)", 12, 8, {}),
        ("$main.py:9 log", 200, 200, {}),
        ("PjitFunction(mean)", 210, 10, {}),
        ("$time sleep", 220, 170, {}),
        ("$data.py:3 __next__", 420, 70, {}),
        ("train", 500, 100, {"step_num": 2}),
    ]
    lake = lake_of(profile({HOST: {"main": main, "pool": [("dot", 20, 100, facts)]}}))
    assert rows(lake, "SELECT cause, duration_ns, detail, detail_ns FROM step_causes WHERE step = 1") == [
        ("host", 300, "log (main.py:9)", 200),
        ("compute", 100, "dot", 100),
    ]
    assert rows(lake, "SELECT cause, duration_ns, detail FROM between_steps") == [
        ("input", 70, "__next__ (data.py:3)"),
        ("host", 20, None),
    ]


def test_a_wait_is_followed_to_the_stage_that_made_its_element(lake_of):
    def stage(path, start, length, number, name=""):
        return f"Iterator::Root{path}", start, length, {"id": number, "parent_id": number - 1, "name": name}

    main = [
        ("train", 90, 120, {"step_num": 1}),
        ("$iterator_ops.py:8 __next__", 99, 102, {}),
        ("IteratorGetNextOp::DoCompute", 100, 100, {}),
        stage("", 100, 100, 1, "ahead"),
        stage("::Prefetch", 105, 90, 2, "PrefetchDataset:2"),
        ("PrefetchConsume", 194, 1, {"element_id": 7}),
    ]
    behind = [
        ("PrefetchProduce", 50, 130, {"element_id": 7}),
        stage("::Prefetch::FlatMap", 50, 130, 3, "fused(files,Batch:1)"),
        stage("::Prefetch::FlatMap[0]::Map", 60, 60, 4, "decode"),
        stage("::Prefetch::FlatMap[1]::Map", 130, 45, 4, "decode"),
        ("PrefetchProduce", 181, 100, {"element_id": 8}),
        stage("::Prefetch::FlatMap", 181, 100, 3),
    ]
    lake = lake_of(profile({HOST: {"main": main, "tf_data_iterator_resource": behind}}))
    assert rows(lake, "SELECT stage[15:], label, wait_ns, rank FROM input_stages") == [
        ("::Prefetch::FlatMap::Map", "decode", 60, 1),
        ("::Prefetch", None, 15, 2),
        ("::Prefetch::FlatMap", "files", 15, 3),
        ("", None, 10, 4),
    ]
    assert rows(lake, "SELECT duration_ns, detail FROM step_causes WHERE cause = 'input'") == [(100, "decode (Map)")]


def test_an_element_that_waits_for_a_thread_waits_for_what_that_thread_makes(lake_of):
    def element(number, start, length):
        made = ("Iterator::Interleave[0]::Map", start, length, {"id": 2, "parent_id": 1, "name": "read"})
        return [("InterleaveProduce", start, length, {"element_id": number}), made]

    main = [("Iterator::Interleave", 100, 100, {"id": 1}), ("InterleaveConsume", 199, 1, {"element_id": 7})]
    pool = [*element(5, 90, 70), *element(7, 160, 30), *element(6, 190, 50)]
    lake = lake_of(profile({HOST: {"main": main, "tf_data_worker_pool": pool}}))
    assert rows(lake, "SELECT label, wait_ns FROM input_stages") == [("read", 90), (None, 10)]


@pytest.mark.parametrize(
    ("run", "wanted"),
    [
        ("tpu_async", {"compute": 30_000, "collective": 70_000}),
        ("tpu_buffers_dropped", {"unknown": 800_000, "compute": 200_000}),
        ("cupti_failed", {"unknown": 1_000_000}),
    ],
)
@pytest.mark.quick_cases(2)
def test_written_cases(run, wanted, cases_lake):
    assert (
        dict(rows(Snapshot(Lake(cases_lake), run), "SELECT cause, sum(duration_ns) FROM step_causes GROUP BY 1"))
        == wanted
    )


def test_a_sessions_wait_for_a_queue_is_input(recorded):
    sql = "SELECT cause, detail FROM step_causes WHERE run = 'tf115_queue' AND step > 0 AND share > 0.5"
    assert rows(recorded, sql) == [("input", "wait")] * 2


def test_a_span_on_another_clock_is_no_time_before_the_steps(lake_of):
    main = [("train", 0, 10, {"step_num": 1}), ("a:Op", 1, 5, {}), ("b:Op", 6, 2, {})]
    space = profile({HOST: {"main": main, "other": [("backend_compile", 0, 5, {})]}})
    space.planes[0].lines[0].timestamp_ns = 10**15
    assert rows(lake_of(space), "FROM between_steps") == []
