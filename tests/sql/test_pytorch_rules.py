"""What the events of PyTorch's traces mean, on inputs that can be checked by hand."""

import pytest

import exporter
from exporter.families.kineto.flops import cost_of
from tests.support import kineto
from tests.support.kineto import frame, launched, marker, memory, product, span
from tests.support.lakes import rows

NODE = "autograd::engine::evaluate_function: "


@pytest.fixture
def ask(logs, lake):
    def export(*events, **header):
        kineto.write(logs, *events, **header)
        assert exporter.export(logs, lake)["ok"]
        return lambda sql: rows(lake, sql)

    return export


def test_a_kernel_is_of_the_step_and_the_op_that_launched_it_however_late_it_runs(ask):
    sql = ask(
        *(marker(1, 0, 10), span("aten::relu", 1, 5), launched("relu_kernel", 2, 30, 20)),
        *(marker(2, 10, 10), span("aten::relu", 11, 5), launched("relu_kernel", 12, 50, 25)),
        span("queued before the recording", 0, 30, "kernel", 7, 0, correlation=999),
    )
    assert sql("SELECT step, op_name, duration_ns FROM ops WHERE role = 'compute' ORDER BY start_ns") == [
        (None, "queued before the recording", 30_000),
        (1, "aten::relu", 20_000),
        (2, "aten::relu", 25_000),
    ]
    assert sql("SELECT step, wall_ns, launch_ns FROM step_summary") == [(1, 20_000, 5000), (2, 25_000, 5000)]
    assert sql("SELECT kernel_name, calls FROM kernels WHERE op_name = 'aten::relu'") == [("relu_kernel", 2)]


def test_a_prefetch_on_another_stream_does_not_stretch_a_step(ask):
    sql = ask(
        *(marker(1, 0, 10), launched("main", 1, 2, 48)),
        *(marker(2, 10, 10), launched("prefetch", 11, 12, 1, stream=9), launched("main", 13, 50, 50)),
    )
    assert sql("SELECT wall_ns FROM step_summary") == [(50_000,), (50_000,)]


def test_an_op_on_the_cpu_has_only_its_own_time_and_a_product_all_that_is_in_it(ask):
    sql = ask(
        marker(1, 0, 100),
        *(span("aten::linear", 0, 50), span("aten::t", 2, 3), span("aten::as_strided", 3, 1)),
        *(product("aten::addmm", 10, 30, [4], [2, 3], [3, 4]), span("aten::copy_", 11, 5)),
    )
    assert sql("SELECT op_name, total_ns, executions, flops FROM op_costs") == [
        ("aten::addmm", 30_000, 1, 48),
        ("aten::linear", 17_000, 1, None),
        ("aten::t", 3000, 1, None),
    ]


def test_phases_and_layers_follow_the_sequence_numbers_and_a_checkpoint(ask):
    def forward(at, tid, number):
        return [frame("nn.Module: Block_0", at, 8, tid), span("aten::tanh", at + 1, 2, tid=tid, Sequence_number=number)]

    sql = ask(
        *(marker(1, 0, 100), frame("nn.Module: DistributedDataParallel_0", 0, 20), frame("nn.Module: Net_0", 1, 18)),
        *(frame("model.py(7): forward", 1.5, 17), forward(2, 1, 5), span("aten::clone", 25, 1)),
        span(f"{NODE}TanhBackward0", 30, 30, tid=2, Sequence_number=5, Fwd_thread_id=1),
        *(span("TanhBackward0", 30.5, 29, tid=2), forward(31, 2, 5), span("aten::tanh_backward", 45, 4, tid=2)),
        *(span("Optimizer.step#SGD.step", 70, 10, "user_annotation"), span("aten::add_", 71, 5)),
    )
    assert sql("SELECT op_type, phase, layer, source_line FROM op_costs WHERE op_type LIKE 'aten%' ORDER BY ALL") == [
        ("aten::add_", "optimizer", None, None),
        ("aten::clone", "other", None, None),
        ("aten::tanh", "forward", "Net_0/Block_0", "model.py:7"),
        ("aten::tanh", "recomputed", "Net_0/Block_0", None),
        ("aten::tanh_backward", "backward", "Net_0/Block_0", "model.py:7"),
    ]


def test_flops_count_once_for_each_execution_whatever_its_kernels(ask):
    shapes = [1000, 2000], [2000, 4000]
    sql = ask(
        marker(1, 0, 100),
        *(product("aten::mm", 0, 9, *shapes), launched("gemm_a", 1, 10, 10), launched("split_k", 3, 20, 5)),
        *(product("aten::mm", 10, 9, *shapes), launched("gemm_b", 11, 25, 15)),
    )
    assert sql("SELECT executions, flops FROM op_costs") == [(2, 16 * 10**9)]
    ((flops, mfu),) = sql("SELECT flops, mfu FROM step_summary")
    assert (flops, mfu) == (32 * 10**9, pytest.approx(32e9 / 100e-6 / 989.4e12, rel=1e-3))


def test_products_inside_a_graph_leave_the_steps_flops_unknown(ask):
    sql = ask(
        *(marker(1, 0, 100), product("aten::mm", 0, 9, [2, 3], [3, 4]), launched("gemm", 1, 10, 10)),
        *(span("CompiledFunction", 10, 9), launched("void sm90_gemm<1>(int)", 11, 25, 15, call="cudaGraphLaunch")),
    )
    assert sql("SELECT flops, mfu FROM step_summary") == [(None, None)]
    assert "sm90_gemm" in sql("SELECT message FROM recording_problems WHERE problem = 'unknown_flops'")[0][0]


@pytest.mark.parametrize(
    ("name", "shapes", "values", "flops"),
    [
        ("bmm", [[5, 2, 3], [5, 3, 4]], [], 240),
        ("convolution", [[1, 4, 8, 8], [6, 2, 3, 3]], ["", "", "", "[2, 2]", "[1]", "[1, 1]", "False", "", "2"], 3456),
        ("convolution", [[1, 4, 8, 8], [6, 2, 3, 3]], [], None),
        ("_scaled_dot_product_flash_attention", [[1, 2, 8, 4], [1, 1, 16, 4], [1, 1, 16, 4]], [], 4096),
        ("mm", [["a", 2], [2, 2]], [], None),
    ],
)
def test_flops_of_products(name, shapes, values, flops):
    cost = cost_of(f"aten::{name}", shapes, ["float"] * len(shapes), values)
    assert (cost and cost.flops) == flops


def test_a_collective_has_the_kind_and_size_that_the_host_recorded_and_a_copy_its_direction(ask):
    sizes = {"In_msg_nelems": 250, "Out_msg_nelems": 1000, "Group_size": 4, "dtype": "Float"}
    sql = ask(
        *(
            marker(1, 0, 100),
            span("record_param_comms", 0, 9, **sizes),
            span("nccl:all_gather", 1, 7, "user_annotation"),
        ),
        launched("ncclDevKernel_Generic(args)", 2, 10, 3, stream=20),
        launched("Memcpy HtoD (Pinned -> Device)", 20, 22, 1, call="cudaMemcpyAsync", category="gpu_memcpy", bytes=64),
    )
    assert sql("SELECT kind, bytes, group_size, bus_bytes_per_second FROM collectives") == [
        ("all-gather", 4000, 4, pytest.approx(1e9))
    ]
    assert sql("SELECT kind, source, size_bytes FROM transfers") == [("HtoD", "localhost/CPU:0", 64)]


def test_memory_from_before_the_step_is_not_taken_off_its_peak(ask):
    sql = ask(
        *(marker(1, 0, 100), memory(1, -500, 9, 1000)),
        *(span("aten::ones", 2, 5), span("aten::empty", 3, 2), memory(4, 300, 1, 1300)),
        *(span("aten::exp", 10, 5), memory(11, 200, 2, 1500), memory(20, -300, 1, 1200)),
    )
    assert sql("SELECT allocator, peak_bytes, peak_in_use_bytes, limit_bytes FROM peak_memory") == [
        ("GPU_0", 500, 1500, 8 * 10**10)
    ]
    assert sql("SELECT op_name, held_bytes FROM peak_contributors") == [("aten::ones", 300), ("aten::exp", 200)]


def test_an_idle_gpu_is_charged_to_the_loader_the_compiler_or_the_users_function(ask):
    sql = ask(
        *(frame("train.py(1): <module>", -1, 200), marker(1, 0, 100), launched("k", 0, 0, 10)),
        span("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", 10, 20, "user_annotation"),
        *(span("_compile.compile_inner (dynamo_timed)", 30, 30, "user_annotation"), span("aten::add", 31, 5)),
        frame("train.py(9): log", 60, 40),
    )
    assert sql("SELECT cause, duration_ns, detail FROM step_causes") == [
        ("host", 40_000, "log (train.py:9)"),
        ("compile", 30_000, "torch.compile"),
        ("input", 20_000, "_MultiProcessingDataLoaderIter"),
        ("compute", 10_000, "k"),
    ]


@pytest.mark.parametrize(
    ("events", "problem"),
    [
        ([launched("k", 1, 2, 3)[0]], "no_kernels"),
        ([launched("k", 1, 2, 3), launched("k", 5, 6, 3)[0]], "dropped_ops"),
        ([launched("k", 1, 2, 3), launched("k", 5, -(10**12), 3)], "impossible_time"),
        ([memory(1, 8, 1, 8)], "missing_ops"),
    ],
)
def test_what_the_profiler_lost_is_reported(events, problem, ask):
    assert ask(marker(1, 0, 100), span("aten::add", 0, 10), *events)("SELECT problem FROM recording_problems") == [
        (problem,)
    ]


def test_a_last_marker_without_ops_is_no_step(ask):
    """The profiler waits for the GPU as it stops."""
    stopping = span("cudaDeviceSynchronize", 101, 1, "cuda_runtime")
    sql = ask(marker(1, 0, 100), span("aten::add", 0, 10), marker(2, 100, 5), stopping)
    assert sql("SELECT step, period_ns FROM step_summary") == [(1, None)]
    assert sql("SELECT DISTINCT step FROM kineto_events WHERE step IS NOT NULL") == [(1,)]


def test_ranks_are_the_hosts_of_a_capture_and_each_cycle_is_a_capture(logs, lake):
    for rank in (0, 1):
        for cycle in (0, 1):
            events = marker(5 + 10 * cycle, 1000 * cycle, 100), span("aten::add", 1000 * cycle, 10 + 40 * rank)
            kineto.write(logs, *events, name=f"w{rank}.{cycle}.json", distributedInfo={"rank": rank})
    exporter.export(logs, lake)
    assert rows(lake, "SELECT capture, step, task FROM stragglers WHERE rank = 1") == [
        ("", 5, "rank1"),
        ("#2", 15, "rank1"),
    ]
