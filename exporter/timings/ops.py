"""What is known of an op, whenever it runs. The fields are the columns of op_kinds."""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple

SPAN, LOST = "span", "lost"  # roles of what is no op, but may account for a part of a step. A span's type is its cause

_WAITS = {
    "input": re.compile(r"(MultiDevice)?IteratorGetNext|QueueDequeue|Unstage$"),
    "collective": re.compile(
        r"Collective(Reduce|Gather|Bcast|AllToAll|Permute)|_?Nccl|Horovod(All|Broadcast|Reducescatter|Grouped)"
    ),
    "copy": re.compile(r"_(Host)?(Send|Recv)$"),
}
_PRODUCT = re.compile(r"MatMul|Conv(\d|Back|$)|Einsum|RNN|GRU|LSTM|gemm|\b(dot|convolution|cudnn-conv)\b", re.ASCII)
# TensorFlow's types begin with a capital; XLA names a custom call after anything.
_NO_PRODUCT = re.compile(r"_?[A-Z]|sort|copy|gather|scatter|reduce|transpose|(loop|input)[_ ]")
_COLLECTIVES = {
    "reduce-scatter": "allreducescatter|reducescatter|psumscatter",
    "all-reduce": r"allreduce|collectivereduce|\bp(?:sum|max|min)",
    "all-gather": "allgather|collectivegather",
    "all-to-all": "alltoall",
    "permute": "permute",
    "broadcast": "broadcast|bcast",
    "send-recv": "send|recv",
}
_COLLECTIVE = re.compile("|".join(f"({pattern})" for pattern in _COLLECTIVES.values()), re.ASCII)


class Op(NamedTuple):
    device: str
    op_name: str | None
    op_type: str | None
    role: str
    lane: str | None = None
    module: str | None = None
    program_id: int | None = None
    framework_name: str | None = None
    kernel_name: str | None = None
    raw_name: str | None = None
    detail: str | None = None
    calls: int = 1
    is_own_time: bool = False
    holds_core: bool = False
    by_executor: bool = False
    compiled_from: str | None = None
    source_line: str | None = None
    shape: str | None = None
    opcode: str | None = None
    multiplies: bool | None = None  # without an opcode, its type tells
    flops: int | None = None
    bytes_accessed: int | None = None
    in_entry: bool | None = None
    begun_by: str | None = None

    @property
    def cause(self) -> str:
        """What its time on its own device is spent on."""
        return (self.role == "compute" and waits_for(self.op_type)) or self.role


NO_OP = Op("", None, None, "call")  # fills a place that no row points at


@lru_cache(maxsize=4096)
def waits_for(op_type: str | None) -> str | None:
    """Return what a TensorFlow op of this type waits for, if it does little else."""
    return next((what for what, pattern in _WAITS.items() if pattern.match(op_type or "")), None)


@lru_cache(maxsize=4096)
def is_accelerator(device: str) -> bool:
    """As in queries/prelude.sql."""
    return not re.search(r"(CPU:[0-9]+|^unknown)$", device)


@lru_cache(maxsize=4096)
def _multiplies(op_type: str) -> bool | None:
    if _PRODUCT.search(op_type):
        return True
    return False if _NO_PRODUCT.match(op_type) and not re.search("Xla|Call|Func|TRT", op_type) else None


def _collective(op: Op) -> str | None:
    names = " ".join(name for name in (op.opcode, op.op_type, op.op_name, op.kernel_name) if name is not None)
    match = _COLLECTIVE.search(re.sub("[_-]", "", names.lower()))
    return match and [*_COLLECTIVES][(match.lastindex or 0) - 1]


ROW = ("op_id", *Op._fields, "waits_for", "collective")


@lru_cache(maxsize=2**15)
def as_row(op: Op) -> tuple[object, ...]:
    """Return the values of ROW. The id is a hash of the others, so an op has the same one in every trace."""
    op = op if op.opcode is not None else op._replace(multiplies=_multiplies(op.op_type or ""))
    op_id = int.from_bytes(hashlib.blake2b(ascii(op[:]).encode(), digest_size=8).digest(), "little", signed=True)
    return op_id, *op, waits_for(op.op_type), _collective(op) if op.cause == "collective" else None
