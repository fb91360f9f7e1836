"""Classify an event by its category and name. docs/pytorch.md has the rules."""

import re
import sys
from functools import lru_cache
from typing import NamedTuple

from exporter.families.kineto.flops import PRODUCTS

# The types of event. Compiled loops test ranges of them, so their order matters.
(
    NOTHING,
    KERNEL,  # or a copy
    MEMORY,
    MARKER,
    LAUNCH,  # any call of the GPU's runtime
    GRAPH_LAUNCH,
    # Python's frames.
    FRAME,
    MODEL_FRAME,  # a PyTorch frame that runs the backward pass, the optimizer or a wrapped model
    USER_FRAME,
    MODULE,
    # Spans that give context to the ops inside them.
    ANNOTATION,
    OPTIMIZER,
    LOADER,
    COMPILER,
    # Ops that only run other ops.
    ENGINE,  # the autograd engine's span around a node
    NODE,
    WRAPPER,
    # Ops that do work.
    HELPER,  # allocates for the enclosing op
    OP,
    COLLECTIVE_SIZES,
    # Ops that count as one op together with everything inside them.
    PRODUCT,
    COLLECTIVE,  # enqueues a GPU collective
    HOST_COLLECTIVE,
) = range(23)

_DEVICE_WORK = re.compile(r"kernel|(gpu_)?mem(cpy|set)")
_RUNTIME = re.compile(r"(\w+_)?(runtime|driver)")
_BY_NAME = {
    MARKER: r"ProfilerStep#\d{1,18}$",
    OPTIMIZER: r"Optimizer\.(step|zero_grad)#",
    LOADER: r"enumerate\(Data(Loader|Pipe)\)#",
    COMPILER: r".*\(dynamo_timed\)$|_compile\.|entire_frame_compile$|backend_compile$",
    ENGINE: "autograd::engine::evaluate_function: ",
    NODE: r"[\w:<>]*(Backward(\d*|s)|AccumulateGrad|CopySlices)$",
    WRAPPER: r"CompiledFunction|Torch-Compiled Region|TorchDynamo |Pregraph bytecode|## Call CompiledFxGraph",
    HELPER: r"aten::(empty(_like|_strided)?|resize_|as_strided|resolve_(conj|neg)|result_type)$",
    COLLECTIVE_SIZES: "record_param_comms$",
    COLLECTIVE: r"[nrx]ccl:\w+",
    HOST_COLLECTIVE: r"(gloo|mpi|ucc):\w+",
}
_TYPES = [(event_type, re.compile(pattern)) for event_type, pattern in _BY_NAME.items()]
_WRAPPER_MODULES = re.compile(
    r"((Distributed|FullySharded)?DataParallel|OptimizedModule|(Checkpoint|Offload|FlattenParams)Wrapper)_\d+"
)
_FRAME = re.compile(r"(?s)(.+)\((\d+)\): (.*)")


class EventKind(NamedTuple):
    """What events of one kind share."""

    ph: str | None
    category: str | None
    name: str | None
    pid: str | None
    tid: str | None

    @property
    def event_type(self) -> int:
        return _type_of(self.ph, (self.category or "").lower(), self.name or "")

    @property
    def lane(self) -> str:
        return f"{'stream' if self.event_type == KERNEL else 'thread'} {(self.tid or '').removeprefix('stream ')}"


@lru_cache(maxsize=2**15)
def _type_of(ph: str | None, category: str, name: str) -> int:
    if ph != "X":
        return MEMORY if name == "[memory]" else NOTHING
    if _DEVICE_WORK.fullmatch(category):
        return KERNEL
    if _RUNTIME.fullmatch(category):
        return GRAPH_LAUNCH if "GraphLaunch" in name else LAUNCH
    if category == "python_function":
        return _type_of_frame(name)
    if category not in ("cpu_op", "user_annotation", "operator"):
        return NOTHING
    if event_type := next((event_type for event_type, pattern in _TYPES if pattern.match(name)), None):
        return ANNOTATION if event_type == NODE and category == "user_annotation" else event_type
    if category == "user_annotation" or (category == "operator" and "::" not in name):  # 2021 traces mix the two
        return ANNOTATION
    return PRODUCT if name in PRODUCTS else OP


def _type_of_frame(name: str) -> int:
    if name.startswith("nn.Module: "):
        return MODEL_FRAME if _WRAPPER_MODULES.fullmatch(module_name(name)) else MODULE
    if re.search(r"torch/(autograd/|optim/|_dynamo/).*: (backward|grad|step|wrapper|_fn|compile_wrapper)$", name):
        return MODEL_FRAME
    return USER_FRAME if source_line(name) else FRAME


def module_name(frame: str) -> str:
    return frame.removeprefix("nn.Module: ")


@lru_cache(maxsize=2**14)
def source_line(frame: str) -> str | None:
    """Return FILE:LINE, unless the frame is PyTorch's or Python's own."""
    if not (match := _FRAME.fullmatch(frame)):
        return None
    path = re.sub(r".*/((site|dist)-packages|lib/python[\d.]+)/", "", match[1])
    package = re.split(r"[/.]", path, maxsplit=1)[0]
    is_own = package in ("torch", "triton") or package in sys.stdlib_module_names or path.startswith("<")
    return None if is_own else f"{path}:{match[2]}"


def function_name(frame: str) -> str:
    """Return a frame's name as `function (FILE:LINE)`, the form used for JAX profiles."""
    return f"{frame.rpartition('): ')[2]} ({source_line(frame)})"
