"""Every name and stat that the rules look at. `large` may take events for alike if they agree on these."""

from enum import StrEnum
from typing import Literal

# As in queries/staging/xspace/_xspace_work.sql.
_XLA_COMPILER = r"^\w+Compiler::(Compile\w*|RunBackend|RunHloPasses)$"


class Name(StrEnum):
    """Regular expressions for events that the rules look at one by one, or relate to others."""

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
    LOST = "(?i)^trace buffers dropped"
    NEXT_ELEMENT = r"^\$\S+ __next__$"
    WAIT_FOR_INPUT = r"^IteratorGetNext\w*Op::DoCompute|:(MultiDevice)?IteratorGetNext(Sync|AsOptional)?$"
    FROM_SHARD = ":MultiDeviceIteratorGetNextFromShard$"
    TF_DATA = r"^(Iterator::|InstantiatedCapturedFunction::|IteratorGetNext\w*Op::DoCompute)"
    TF_DATA_FUNCTION = "^InstantiatedCapturedFunction::"
    ITERATOR = "^Iterator"
    STAGE = "^Iterator::"
    ROOT_STAGE = "^Iterator::[^:]*$"
    STAGE_TO_DEVICE = "::Generator$"  # through which a device's pipeline reads the host's
    PRODUCE = r"^\w+Produce$"
    CONSUME = r"^\w+Consume$"


class Sort(StrEnum):
    """Regular expressions for events that may be very many."""

    TENSORFLOW_OP = r"^Iterator::|^[\w.][\w./>-]*:[A-Z_]\w*$"  # as in queries/staging/xspace/_event_kinds.sql
    COPY = "(?i)^mem(cpy|set)"
    ABOUT_DATA = "Iterator|Dataset"


# An event with one of these is looked at by itself.
SingularStat = Literal["step_num", "step_name", "tf_function_call", "_pt", "_p", "_ct", "_c"]
# The rules tell other events apart by these values,
SortingNumber = Literal["group_id", "program_id", "run_id", "cuda_graph_exec_id"]
SortingText = Literal["hlo_module", "allocator_name"]
# and by what `Events` makes of these.
WorkStat = Literal["hlo_op", "correlation_id", "device_offset_ps", "device_duration_ps"]
# These count only for an event that has a `Name`, or lies on a line of steps or modules.
DetailStat = Literal["id", "parent_id", "element_id", "name", "module_name", "queue_id", "core_type", "device_ordinal"]
# These only become columns.
CopiedStat = Literal[
    "tf_op", "level 0", "level 1", "level 2", "level 3", "memcpy_details", "memset_details", "Memset_details"
]

Stat = SingularStat | SortingNumber | SortingText | WorkStat | DetailStat | CopiedStat
