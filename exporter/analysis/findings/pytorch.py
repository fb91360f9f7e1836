"""PyTorch-specific advice, keyed by the finding's query. Findings that are not listed keep their general advice."""

from collections.abc import Callable

from exporter.sql.query import Row


def _input(row: Row) -> str:
    if "SingleProcess" in (row["detail"] or ""):
        return "The DataLoader makes its batches inside the loop. Give it num_workers, and on a GPU pin_memory=True."
    return (
        "The DataLoader's workers cannot keep up. Raise num_workers or prefetch_factor, or make the dataset's "
        "__getitem__ cheaper. If it waits only as an epoch begins, set persistent_workers=True."
    )


def _host(row: Row) -> str:
    if row["is_stall"] or row["is_python"] or row["is_between"]:
        if not row["detail"]:
            return 'Wrap the loop\'s Python in torch.profiler.record_function("name"), or record with with_stack=True.'
        return "Do that work less often or on another thread."
    return (
        "Give each launch more work, by larger batches, torch.compile or CUDA graphs, and call neither .item() nor "
        ".cpu() inside the loop. The profiler slows the host too, above all with with_stack=True."
    )


def _communication(row: Row) -> str:
    if row["cause"] == "copy":
        return "Copy batches from pinned memory with non_blocking=True, one step ahead, or send smaller types."
    return (
        "This includes waiting for slower ranks, so rule out a straggler first. Then send less, with "
        "bf16_compress_hook, or less often, by accumulating gradients under no_sync(), or take larger batches."
    )


ADVICE: dict[str, Callable[[Row], str]] = {
    "input": _input,
    "host": _host,
    "communication": _communication,
    "compile": lambda row: (
        ("If this is warm-up, start the profiler later. " if row["may_be_warm_up"] else "")
        + "TORCH_LOGS=recompiles names what changed. Pad batches to one shape, or mark an axis with mark_dynamic."
    ),
    "tensor_cores": lambda _: (
        'Use torch.autocast, or torch.set_float32_matmul_precision("high"), and make sizes multiples of 8.'
    ),
    "recomputation": lambda _: (
        "If memory allows, checkpoint fewer layers, or keep the products with create_selective_checkpoint_contexts."
    ),
    "growth": lambda _: "Look for tensors that the loop keeps with their graphs, such as losses without .detach().",
}
