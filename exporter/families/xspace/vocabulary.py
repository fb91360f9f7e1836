"""Every name and stat of an event that the rules look at."""

import re
from collections.abc import Collection
from enum import StrEnum
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

_XLA_COMPILER = r"^\w+Compiler::(Compile\w*|RunBackend|RunHloPasses)$"
_MOST_REMEMBERED_NAMES = 20_000


class Name(StrEnum):
    """Regular expressions for the names of events."""

    XLA_COMPILER = _XLA_COMPILER
    COMPILING = (
        r"^(backend_compile(_and_load)?|lower_sharding_computation|trace_to_jaxpr_dynamic"
        r"|\$\S+ trace_to_jaxpr(_dynamic)?"
        rf"|PJRT_Client_Compile|\w+Client::Compile\w*)$|{_XLA_COMPILER}"
    )
    JAX_CALL = r"^PjitFunction\("
    GPU_PROGRAM = ":XLA GPU module$|^GpuExecutable::ExecuteThunks"
    EXECUTABLE = "LoadedExecutable"
    NAMED_EXECUTION = r"::Execute \(.*\)$"
    CPU_EXECUTION = "::ExecuteHelperOnSingleDevice$"
    TPU_ENQUEUE = "^DoEnqueueProgram"
    DISPATCH = "LoadedExecutable.*Execute|^DoEnqueueProgram"
    END_OF_OP = "^end: "
    POOL_TASK = "^ThreadpoolListener::StartRegion$"
    WAIT_FOR_XLA = "^BlockUntilReady$"
    EXECUTOR = "^ExecutorState::Process$"
    EAGER_CALL = "^EagerExecute"
    EAGER_OP = "^EagerLocalExecute: [A-Z]"
    BARRIER = "^barrier-cores$"
    LOST = "(?i)^trace buffers dropped"
    NEXT_ELEMENT = r"^\$\S+ __next__$"
    WAIT_FOR_INPUT = (
        r"^IteratorGetNext\w*Op::DoCompute"
        r"|:((MultiDevice)?IteratorGetNext(Sync|AsOptional)?|(Queue|Infeed)Dequeue\w*|(Ordered)?(Map)?Unstage\w*)$"
    )
    FROM_SHARD = ":MultiDeviceIteratorGetNextFromShard$"
    TF_DATA = r"^(Iterator::|InstantiatedCapturedFunction::|IteratorGetNext\w*Op::DoCompute)"
    TF_DATA_FUNCTION = "^InstantiatedCapturedFunction::"
    ITERATOR = "^Iterator"
    STAGE = "^Iterator::"
    ROOT_STAGE = "^Iterator::[^:]*$"
    STAGE_TO_DEVICE = "::Generator$"  # through which a device's pipeline reads the host's
    PRODUCE = r"^\w+Produce$"
    CONSUME = r"^\w+Consume$"
    TENSORFLOW_OP = r"^Iterator::|^[\w.][\w./>-]*:[A-Z_]\w*$"
    COPY = "(?i)^mem(cpy|set)"
    ABOUT_DATA = "Iterator|Dataset"
    ALLOCATION = "^MemoryAllocation$"
    DEALLOCATION = "^MemoryDeallocation$"


# Events of one kind have equal values for the Text and SharedNumber stats.
Text = Literal[
    "hlo_op", "hlo_module", "module_name", "name", "tf_function_call", "allocator_name", "kernel_details",
    "tf_op", "level 0", "level 1", "level 2", "level 3", "memcpy_details", "memset_details", "Memset_details",
    "_ipl_stage_name", "_ipl_stage_cat", "_ipl_dataset_name", "autotune",
]  # fmt: skip
SharedNumber = Literal[
    "num_occurrences",  # which is a field, not a stat
    "program_id", "_pt", "_ct", "queue_id", "core_type", "device_ordinal", "cuda_graph_exec_id", "index_on_host",
    "parallelism", "buffer_limit",
]  # fmt: skip
# Events of one kind have the same set of OwnNumber stats, but each event has its own values.
OwnNumber = Literal[
    "step_num", "epoch_num", "step_name", "group_id", "run_id", "correlation_id", "_p", "_c", "id", "parent_id",
    "element_id", "device_offset_ps", "device_duration_ps",
    "addr", "allocation_bytes", "bytes_allocated", "bytes_reserved", "bytes_available",
]  # fmt: skip
Stat = Text | SharedNumber | OwnNumber

_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,18})\D*$")
_NUMBER = re.compile(r"(?:^|[ _(/])(-?\d{1,18})(?:\.0*)?$")
_remembered: dict[str, tuple[Name, ...]] = {}


def last_number(text: str) -> int | None:
    """Return the number in a text such as "train 7"."""
    return int(match[1]) if (match := _LAST_NUMBER.search(text)) else None


def stated_number(text: str) -> int | None:
    """Return the number that ends a stat's text, or None, as for a JAX tracer's "JitTracer(~int32[])"."""
    return int(match[1]) if (match := _NUMBER.search(text.strip())) else None


def match_names(names: Collection[str]) -> dict[str, tuple[Name, ...]]:
    """Return the `Name` patterns that each name matches. Results are cached, as a job's profiles share most names."""
    found = {name: known for name in names if (known := _remembered.get(name)) is not None}
    if new := [name for name in names if name not in found]:
        found |= dict.fromkeys(new, ())
        texts = pa.array(new, pa.string())
        texts = texts.filter(pc.match_substring_regex(texts, "|".join(f"(?:{name})" for name in Name)))
        for pattern in Name if len(texts) else ():
            for name in texts.filter(pc.match_substring_regex(texts, pattern)).to_pylist():
                found[name] += (pattern,)
        if len(_remembered) > _MOST_REMEMBERED_NAMES:
            _remembered.clear()
        _remembered.update((name, found[name]) for name in new[:_MOST_REMEMBERED_NAMES])
    return found
