"""Each time view on a trace small enough to check by hand. Nodes are given in microseconds."""

import pytest

from tests.support.data import CPU, EPOCH_MICROS, GPU, node, stats
from tests.support.lakes import rows

US = 1000
KERNELS, STREAM, MEMCPY = "/device:GPU:0/stream:all", "/device:GPU:0/stream:7", "/device:GPU:0/memcpy"

# a: 0-10, b: 5-25, then a hole until c: 30-40
THREE_OPS = stats(
    [
        node("net/a", 0, 10, "Mul"),
        node("net/in/b", 5, 20, "Mul"),
        node("gradients/net/c", 30, 10, "Add", "net/a, ^net/in/b"),
    ]
)


def traced(name, start, length, label=""):
    return node(name, start, length, op=None, timeline_label=label)


def receive(start, length, size):
    label = f"[0.1MB] [1Mb/s] edge_3_w/read from /job:ps/replica:0/task:0/device:CPU:0 to {CPU}"
    output = [{"tensor_description": {"allocation_description": {"requested_bytes": size}}}]
    return node("RecvTensor", start, length, op=None, timeline_label=label, output=output)


KERNEL, COPY = (
    traced("mm:MatMul", 10, 30),
    traced("edge_1_x:MEMCPYHtoD", 5, 10, "MEMCPYHtoD 400 bytes (Pinned to Device)"),
)
LAUNCH = {GPU: [node("mm", 0, 4, "MatMul")]}


@pytest.mark.parametrize(
    "lists",
    [
        {KERNELS: [KERNEL], MEMCPY: [COPY], STREAM: [KERNEL, COPY]},
        {KERNELS: [KERNEL, COPY], STREAM: [KERNEL, COPY], "/host:CPU": [traced("mm:MatMul", 0, 4)]},
        {KERNELS: [KERNEL, COPY], MEMCPY: [COPY], "/device:GPU:0/sync": [KERNEL], "/device:GPU:0/stream:": [KERNEL]},
        {"/gpu:0 (V100)/context#0/stream#1:Kernel": [KERNEL], "/gpu:0 (V100)/context#0/stream#2:MemcpyHtoD": [COPY]},
        {KERNELS: [], STREAM: [KERNEL], "/device:GPU:0/stream:9<MemcpyH2D>": [traced("x:_Recv", 5, 10)]},
    ],
)
def test_ops_counts_each_piece_of_gpu_work_once(lists, lake_of):
    found = rows(lake_of(stats(LAUNCH | lists)), "SELECT device, role, duration_ns FROM ops ORDER BY start_ns")
    assert found == [("GPU:0", "launch", 4 * US), ("GPU:0", "copy", 10 * US), ("GPU:0", "compute", 30 * US)]


def test_step_summary(lake_of):
    lake = lake_of(THREE_OPS, stats([node("a", 0, 80)]), stats([node("a", 0, 20)]))
    found = rows(
        lake, "SELECT step, wall_ns, compute_ns, op_count, wall_vs_median, kernel_ns, peak_bytes FROM step_summary"
    )
    assert found == [
        (1, 40 * US, 40 * US, 3, 1, None, None),
        (2, 80 * US, 80 * US, 1, 2, None, None),
        (3, 20 * US, 20 * US, 1, 0.5, None, None),
    ]


def test_step_breakdown_counts_only_what_compute_does_not_hide(lake_of):
    lake = lake_of(stats(LAUNCH | {KERNELS: [KERNEL, COPY], CPU: [node("a", 0, 10), receive(5, 15, 8)]}))
    assert rows(lake, "SELECT device, compute_ns, copy_ns, transfer_ns, idle_ns FROM step_breakdown") == [
        ("CPU:0", 10 * US, 0, 10 * US, 20 * US),
        ("GPU:0", 30 * US, 5 * US, 0, 5 * US),
    ]


def test_device_utilization(lake_of):
    assert rows(lake_of(THREE_OPS), "SELECT busy_ns, utilization FROM device_utilization") == [(35 * US, 35 / 40)]


def test_idle_gaps_names_the_op_that_ended_last(lake_of):
    lake = lake_of(stats([node("long", 0, 25), node("short", 5, 5), node("next", 30, 1)]))
    assert rows(lake, "SELECT start_ns, gap_ns, op_before, op_after FROM idle_gaps") == [
        ((EPOCH_MICROS + 25) * US, 5 * US, "long", "next")
    ]


def test_top_ops_sums_within_a_step_first(lake_of):
    lake = lake_of(*(stats([node("loop", 0, n), node("loop", 50, n), node("once", 99, 10)]) for n in (5, 10, 30)))
    assert rows(lake, "SELECT op_name, median_ns, p95_ns, share, calls, steps FROM top_ops") == [
        ("loop", 20 * US, 56 * US, 0.75, 6, 3),
        ("once", 10 * US, 10 * US, 0.25, 3, 3),
    ]


def test_op_types(lake_of):
    assert rows(lake_of(THREE_OPS), "SELECT op_type, median_ns, share FROM op_types") == [
        ("Mul", 30 * US, 0.75),
        ("Add", 10 * US, 0.25),
    ]


def test_scopes(lake_of):
    assert rows(lake_of(THREE_OPS), "SELECT scope, depth, total_ns, backward_ns FROM scopes") == [
        ("net", 1, 30 * US, 0),
        ("net/in", 2, 20 * US, 0),
        ("gradients", 1, 10 * US, 10 * US),
        ("gradients/net", 2, 10 * US, 10 * US),
    ]


def test_an_op_that_is_named_as_a_scope_belongs_to_it(lake_of):
    nodes = [node("loss", 0, 50), node("loss/shape", 50, 1), node("alone", 51, 9)]
    assert rows(lake_of(stats(nodes)), "SELECT scope, depth, total_ns, op_count FROM scopes") == [
        ("loss", 1, 51 * US, 2)
    ]


def path(lake):
    return [
        (name, busy // US, wait // US)
        for name, busy, wait in rows(lake, "SELECT op_name, duration_ns, wait_ns FROM critical_path")
    ]


def test_critical_path_follows_the_input_that_finished_last(lake_of):
    assert path(lake_of(THREE_OPS)) == [("net/in/b", 20, 0), ("gradients/net/c", 10, 5)]


def test_critical_path_crosses_devices_and_loops(lake_of):
    first = [node("x", 0, 5), node("x", 6, 4), node("x", 19, 5), node("y", 0, 1)]
    second = [node("y/_3", 12, 3, inputs="x_S13:1"), node("z", 20, 10, inputs="y/_3, y/_5")]
    assert path(lake_of(stats({CPU: first, "/cpu:1": second}))) == [("x", 4, 0), ("y/_3", 3, 2), ("z", 10, 5)]


def test_critical_path_ends_a_gpu_op_with_its_last_kernel(lake_of):
    launches = [node("slow", 0, 2), node("view", 3, 1, inputs="slow"), node("last", 5, 2, inputs="view")]
    kernels = [traced("slow:Op", 5, 20), traced("slow:Op", 30, 20), traced("last:Op", 52, 8)]
    assert path(lake_of(stats({GPU: launches, KERNELS: kernels}))) == [("slow", 50, 0), ("view", 0, 0), ("last", 8, 2)]


def test_critical_path_ends_on_a_cycle_of_instant_ops(lake_of):
    lake = lake_of(stats([node("a", 0, 0, inputs="b, a"), node("b", 0, 0, inputs="a")]))
    assert path(lake) == [("a", 0, 0), ("b", 0, 0)]


def test_scheduling_delay(lake_of):
    nodes = [node("a", 10, 10, scheduled_micros=EPOCH_MICROS + 3, op_start_rel_micros=4), node("b", 0, 1)]
    found = rows(lake_of(stats(nodes)), "SELECT op_name, queue_ns, overhead_ns, overhead_share FROM scheduling_delay")
    assert found == [("a", 7 * US, 4 * US, 0.4), ("b", None, 0, 0)]


def test_stragglers_go_by_duration_and_not_by_clock(lake_of):
    tasks = {"ps/task:0": (0, 99), "worker/task:0": (500, 10), "worker/task:1": (0, 30)}
    lake = lake_of(stats({f"/job:{task}/cpu:0": [node("a", *span)] for task, span in tasks.items()}))
    assert rows(lake, "SELECT task, rank, slowdown, excess_ns FROM stragglers") == [
        ("worker:1", 1, 3, 20 * US),
        ("worker:0", 2, 1, 0),
    ]


def test_transfers(lake_of):
    lake = lake_of(stats({MEMCPY: [COPY], CPU: [receive(20, 3, 131_072)], "/job:ps/replica:0/task:0/device:CPU:0": []}))
    assert rows(lake, "SELECT op_name, kind, source, destination, size_bytes FROM transfers") == [
        ("x", "HtoD", "CPU:0", "GPU:0", 400),
        ("w/read", "RecvTensor", "ps:0/CPU:0", "CPU:0", 131_072),
    ]


def test_gpu_ops(lake_of):
    lake = lake_of(
        stats(
            {
                GPU: [node("mm", 0, 4), node("add", 5, 9), node("view", 15, 1)],
                KERNELS: [KERNEL, KERNEL, traced("add:Add", 80, 2)],
            }
        )
    )
    assert rows(lake, "SELECT op_name, launch_ns, kernels, kernel_ns, bound_by FROM gpu_ops") == [
        ("mm", 4 * US, 2, 60 * US, "kernel"),
        ("add", 9 * US, 1, 2 * US, "launch"),
        ("view", 1 * US, 0, None, None),
    ]
