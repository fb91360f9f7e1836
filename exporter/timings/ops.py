"""The properties of an op that are the same in every execution. The fields are the columns of op_kinds."""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple

from exporter.timings.model_names import PHASES, Place, place_of
from exporter.timings.roles import BARRIER, Of, role_of

# Roles of rows that are not ops but may explain part of a step. A span's op_type is its cause.
SPAN, LOST = "span", "lost"

_PRODUCT = re.compile(r"MatMul|Conv(\d|Back|$)|Einsum|RNN|GRU|LSTM|gemm|\b(dot|convolution|cudnn-conv)\b", re.ASCII)
# TensorFlow's op types begin with a capital letter. An XLA custom call may have any name.
_NO_PRODUCT = re.compile(r"_?[A-Z]|sort|copy|gather|scatter|reduce|transpose|(loop|input)[_ ]")
_COLLECTIVES = {
    "reduce-scatter": "allreducescatter|reducescatter|psumscatter",
    "all-reduce": r"allreduce|collectivereduce|rdxn|\bp(?:sum|max|min)",
    "all-gather": "allgather|collectivegather|fcollect",
    "all-to-all": "alltoall|deepep|hybridep",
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
    multiplies: bool | None = None  # inferred from op_type if there is no opcode
    flops: int | None = None
    bytes_accessed: int | None = None
    hbm_bytes: int | None = None
    in_entry: bool | None = None
    begun_by: str | None = None
    is_offloaded: bool = False
    phase: str | None = None  # inferred from framework_name if None
    layer: str | None = None
    product_phase: str | None = None
    product_layer: str | None = None
    loop_trips: int | None = None
    precision: str | None = None
    collective_bytes: int | None = None
    group_size: int | None = None


NO_OP = Op("", None, None, "call")  # placeholder at an index that no row refers to


@lru_cache(maxsize=4096)
def is_accelerator(device: str) -> bool:
    """Return whether a device is an accelerator, by the same rule as queries/prelude.sql."""
    return not re.search(r"(CPU:[0-9]+|^unknown)$", device)


@lru_cache(maxsize=4096)
def _multiplies(op_type: str) -> bool | None:
    if _PRODUCT.search(op_type):
        return True
    return False if _NO_PRODUCT.match(op_type) and not re.search("Xla|Call|Func|TRT", op_type) else None


def collective_kind(op: Op) -> str | None:
    """Return a collective's kind, such as all-reduce. A TPU op may name the wrapped collective only in its detail."""
    if op.op_name == "barrier-cores" or role_of(Of.KERNEL, op.kernel_name) == BARRIER:
        return "barrier"
    names = " ".join(
        filter(None, (None if op.kernel_name else op.detail, op.opcode, op.op_type, op.op_name, op.kernel_name))
    )
    match = _COLLECTIVE.search(re.sub("[_-]", "", names.lower()))
    return match and [*_COLLECTIVES][(match.lastindex or 0) - 1]


@lru_cache(maxsize=2**15)
def completed(op: Op) -> Op:
    """Return the op with `multiplies`, phase and layer inferred from its names, unless its family has set them."""
    multiplies = op.multiplies if op.opcode is not None else _multiplies(op.op_type or "")
    phase, layer = Place() if op.role == "input" else (op.phase, op.layer) if op.phase else place_of(op.framework_name)
    if phase not in PHASES:
        phase = "forward" if multiplies and op.module is None and op.role != "input" and op.framework_name else "other"
    of_product = (op.product_phase, op.product_layer) if op.product_phase else (phase, layer)
    return op._replace(
        multiplies=multiplies, phase=phase, layer=layer, product_phase=of_product[0], product_layer=of_product[1]
    )


def identity(op: Op) -> object:
    """Return a key that all kernels of one op on one device share."""
    return op.device, op.module, op.program_id, op.op_name


def is_ranked(op: Op) -> bool:
    """Return whether an op is ranked. Calls, launches and GPU copies are not, since they overlap the ranked work."""
    return op.role in ("compute", "collective", "input", "wait") or op.holds_core


def chip_of(device: str) -> str:
    """Return the TensorCore that a SparseCore works for, and any other device as it is."""
    return device.partition(" SparseCore")[0]


ROW = ("op_id", *Op._fields, "collective", "is_ranked")


@lru_cache(maxsize=2**15)
def as_row(op: Op) -> tuple[object, ...]:
    """Return the values of ROW. The id is a hash of the op's fields, so an op has the same id in every trace."""
    op = completed(op)
    op_id = int.from_bytes(hashlib.blake2b(ascii(op[:]).encode(), digest_size=8).digest(), "little", signed=True)
    return op_id, *op, collective_kind(op) if op.role == "collective" else None, is_ranked(op)
