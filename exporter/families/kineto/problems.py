"""Reasons to distrust a trace, and the options that it was recorded without."""

from collections.abc import Iterator

from exporter.base.units import counted, listed
from exporter.families.kineto.events import Events
from exporter.families.kineto.kinds import FRAME, MEMORY, MODULE, PRODUCT
from exporter.families.kineto.memory import gpus_with_memory
from exporter.families.kineto.steps import Steps
from exporter.families.kineto.work import kernel_launches
from exporter.tables.columns import having, lacking
from exporter.timings.ops import Op

_MOST_LOST = 0.01  # the share of launches in steps that may lack kernels before a warning


def problems(events: Events, steps: Steps, ops: list[Op], uncounted: list[str]) -> Iterator[tuple[str, str]]:
    launches = having(kernel_launches(events), steps.of_events) if len(steps.markers) else kernel_launches(events)
    if len(launches) and not len(events.kernels):
        yield "no_kernels", "it has launches but no kernels, so CUPTI could not record the GPU"
    elif not len(events.kernels) and gpus_with_memory(events):
        yield "missing_ops", "it allocates on a GPU but has no kernels; add ProfilerActivity.CUDA to the activities"
    elif (lost := len(lacking(launches, events.has_kernels))) > _MOST_LOST * len(launches):
        yield (
            "dropped_ops",
            f"the kernels of {lost:,} of its {len(launches):,} launches are missing; record fewer steps",
        )
    if events.faulty:
        yield "impossible_time", f"{counted(events.faulty, 'event')} cannot have had the time that was recorded"
    if not len(steps.markers):
        yield "no_steps", "it has no steps; give the profiler a schedule, and call its step() after each"
    if uncounted and any(op.shape for op in ops):
        yield "unknown_flops", f"it has no FLOPs or MFU, since it does not tell those of {listed(uncounted, 3)}"


def options_off(events: Events, ops: list[Op]) -> str | None:
    """Return the profiler options that were off, inferred from the events since older traces do not list them."""
    is_off = {
        "record_shapes": len(events.rows(PRODUCT)) and not any(op.shape for op in ops),
        "with_stack": not len(events.rows(FRAME, MODULE)) and not any(op.source_line for op in ops),
        "profile_memory": not len(events.rows(MEMORY)),
    }
    return ",".join(option for option, is_it in is_off.items() if is_it) or None
