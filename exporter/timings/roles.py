"""The role of each op, kernel and line name. To support a new name, add it to ROLES.

The table follows XLA's opcodes, xprof's HLO categories and line names, and the collective libraries' sources.
docs/profiles.md says what each role means.

XLA ops are classified by opcode or category, and by name only if they have neither or are asynchronous.
"""

import re
from enum import Enum
from functools import lru_cache

# Provisional roles, which are resolved later.
CONTROL = "control"  # control flow: `call` if it encloses other ops, otherwise compute
ASYNC = "async"  # one half of an asynchronous op, which takes the role of the op it wraps
BARRIER = "barrier"  # a collective's kernel that only waits for the peers


class Of(Enum):
    """The kind of name that a pattern is matched against. Patterns match from the start of the name."""

    OPCODE = "an XLA opcode or a TPU's category; failing both, the op's name without its numbers"
    XLA_NAME = "the name of an XLA op, whatever its opcode"
    JAX_NAME = "the name of an XLA op that has no opcode or is asynchronous. JAX names ops after its primitives"
    XLA_TEXT = "a whole instruction, as a TPU records it"
    KERNEL = "the name of a kernel, without its arguments"
    TENSORFLOW = "the type of a TensorFlow op"
    LINE = "the name of a line on a device"


# The first match wins. A name that matches nothing is compute.
ROLES = (
    # Each of these also with -start and -done, and as a fusion.
    (Of.OPCODE, "collective", "all-reduce|all-gather|reduce-scatter|(ragged-)?all-to-all"),
    (Of.OPCODE, "collective", "collective-(permute|broadcast|reduce)|(send|recv)(-done)?$"),
    (Of.OPCODE, "collective", "megacore fusion"),  # self time, in which one core waits for the other's exchange
    (Of.OPCODE, "collective", "barrier-cores$"),  # the program has begun, and waits for the other chips
    (Of.OPCODE, "input", ".*infeed"),  # includes the first SparseCore's infeed wait and the infeed transform
    (Of.OPCODE, "copy", ".*outfeed|host (send|recv)"),  # such as a Python callback or jax.debug.print
    (Of.OPCODE, CONTROL, "(while|conditional|call|scan)$"),
    (Of.OPCODE, ASYNC, r"[\w.-]+-(start|update|done)$"),
    # xprof calls these data shuffling, but the core itself does the work.
    (Of.OPCODE, "compute", "(copy|reshape|transpose|gather|scatter|sort|shuffle)$|data formatting"),
    # These only order other ops, and take no time.
    (Of.OPCODE, "compute", "(after-all|add-dependency|opt-barrier|domain|partition-id|replica-id)$"),
    # An async_collective_fusion between the start and the done is compute that overlaps the exchange.
    (Of.XLA_NAME, "collective", "async-collective-(start|update|done)"),
    (Of.JAX_NAME, "collective", r"p(sum|max|min|permute|broadcast)(_invariant|_scatter)?($|\.|[-_](start|done))"),
    (
        Of.JAX_NAME,
        "collective",
        r"(reduce_scatter|all_gather|(ragged_)?all_to_all)(_invariant)?($|\.|[-_](start|done))",
    ),
    (Of.XLA_TEXT, "collective", ".*xla_megascale_"),  # between slices, through the hosts' network
    (Of.KERNEL, "copy", "(?i)mem(cpy|set)"),
    (Of.KERNEL, "copy", "__amd_rocclr_(copy|fill)"),  # ROCm's
    (Of.KERNEL, "copy", "zeCommandListAppendMemory(Copy|Fill)"),  # Intel's
    (Of.KERNEL, "wait", "zeCommandListAppend(Barrier|WaitOnEvents)|__amd_rocclr_streamOpsWait"),
    (Of.KERNEL, "compute", ".*deep_ep.*layout"),  # does not communicate
    (Of.KERNEL, BARRIER, ".*deep_ep.*(barrier|notify|clean_low_latency_buffer)"),
    (Of.KERNEL, BARRIER, ".*(MultiGpuBarrier|(barrier|sync)(_all)?_on_stream_kernel)"),
    (Of.KERNEL, "collective", r"(?i)(_ZN?\d+)?(nccl|rccl|msccl|oneccl)"),
    (Of.KERNEL, "collective", r"(?i)(nv|roc)shmem|\w+_on_stream_kernel"),  # NVSHMEM's have no prefix
    (Of.KERNEL, "collective", ".*(deep_ep|hybrid_ep)"),
    (Of.KERNEL, "collective", ".*stream_executor.*(AllReduce|AllToAll|AllGather|ReduceScatter|CollectivePermute)"),
    (Of.KERNEL, "collective", r"(all_reduce|all_gather|reduce_scatter|(ragged_)?all_to_all)(_start)?(_\d+)*(\.kd)?$"),
    (Of.KERNEL, "collective", "k?userbuffers_"),  # Transformer Engine's
    (Of.TENSORFLOW, "input", "Dataset$|(MultiDevice)?IteratorGetNext"),
    (Of.TENSORFLOW, "input", "(Queue|Infeed)Dequeue|(Ordered)?(Map)?Unstage"),
    (Of.TENSORFLOW, "collective", "Collective(Reduce|Gather|Bcast|AllToAll|Permute)|_?Nccl"),
    (Of.TENSORFLOW, "collective", "Horovod(All|Broadcast|Reducescatter|Grouped)|BytepsPushPull"),
    (Of.TENSORFLOW, "wait", "_(Host)?(Send|Recv)$"),
    (Of.TENSORFLOW, "wait", "OutfeedDequeue|BarrierTakeMany|(Resource|Sparse)?AccumulatorTakeGradient"),
    (Of.TENSORFLOW, "wait", "QueueEnqueue|(Ordered)?(Map)?Stage$"),  # blocks while full
    # Lines that hold no ops, so skipping them loses no work. In XLA TraceMe, only barrier-cores is an op.
    (Of.LINE, "none", "(Sparse Core )?Steps$|(XLA|Sparse Core) Modules$|XLA TraceMe$|Source code$|Launch Stats$"),
    (Of.LINE, "none", "(TensorFlow|Framework) (Ops|Name Scope)$|(Async )?XLA Ops$"),  # derived lines
    (Of.LINE, "none", r"(?i).*(\bsync|counter|power|throttl|thermal|overlay)"),
)

_PATTERNS = {subject: [(re.compile(text), role) for of, role, text in ROLES if of is subject] for subject in Of}


@lru_cache(maxsize=2**14)
def role_of(subject: Of, name: str | None) -> str:
    if subject is Of.KERNEL and name:
        name = re.split(r"[<(]", name.removeprefix("void ").replace("(anonymous namespace)::", ""), maxsplit=1)[0]
    return next((role for pattern, role in _PATTERNS[subject] if pattern.match(name or "")), "compute")


def kernel_role(kernel_name: str | None, tensorflow_type: str | None) -> str:
    """Return a kernel's role. Compute kernels of a TensorFlow collective or input op take that op's role."""
    if (own := role_of(Of.KERNEL, kernel_name)) != "compute":
        return "collective" if own == BARRIER else own
    return of_op if (of_op := role_of(Of.TENSORFLOW, tensorflow_type)) != "wait" else "compute"
