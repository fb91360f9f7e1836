"""Infer an op's phase and layer from its name in the model. The rules are in docs/model.md."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

PHASES = ("forward", "backward", "recomputed", "optimizer", "other")
UNDIFFERENTIATED = "undifferentiated"  # provisional: `Program.settle` picks the phase

_TRANSFORMS = re.compile(r"\b(p?jit|pmap|shard_map)\([^()]*\)|\b\w+\(|\)")
_JAX_CONTROL = re.compile(
    r"while|body|cond|scan|branch_\d+_fun|(closed|core|custom_jvp|custom_vjp)_call\w*|shard_map"
    r"|checkpoint|remat\d?|rematted_computation|.*->.*|"
)
_OPTIMIZER = re.compile(
    r"(?i)(n?adam\w*|sgd|rms_?prop|ada(grad|delta|factor)|ftrl|lamb|lion|muon|momentum|gradientdescent|optax"
    r"|(loss_?scale_?)?optimizer\w*|apply_(gradients|updates))(_\d+)?"
)
_UPDATES = re.compile("(?i)update|apply_grad|optim")
_WRAPPER = re.compile(r"((Stateful)?PartitionedCall|replica|tower|clone|while|cond|body|then|else|)(_\d+)?")
_GRADIENTS = re.compile(r"gradient_tape|gradients(_\d+)?")
_NOT_THE_MODEL = re.compile(
    r"(?i)(save|init|global_step|ExponentialMovingAverage|\w*(metrics?|accuracy|summar\w+))(_\d+)?"
)
# Scopes that are not layers: TensorFlow opens one for each of its functions, and one for each gradient's forward op.
_FUNCTION = re.compile(
    r"(Conv\dD|DepthwiseConv2dNative|(Batch)?MatMul\w*|BiasAdd|(Max|Avg)Pool(\dD)?|FusedBatchNorm\w*|Tensordot|[Ee]insum"
    r"|Cast|Reshape|Mean|Sum|Softmax|Relu|Gelu|Select\w*|AssignMovingAvg|moments|batchnorm|convolution|embedding_lookup"
    r"|[Aa]dd|[Mm]ul|[Ss]ub|truediv|pow|transpose|concat|strided_slice|(stateless_)?random_\w+|stateless_dropout"
    r"|Gather(V2|Nd)?|(Sparse)?SoftmaxCrossEntropyWithLogits|div_no_nan|\w+Optimizer|ConstantFolding|.*_grad)(_\d+)?"
)


class Place(NamedTuple):
    phase: str | None = None  # None if the name does not show the phase
    layer: str | None = None


@lru_cache(maxsize=2**15)
def place_of(name: str | None) -> Place:
    name = re.sub(r"\[.*", "", (name or "").partition(";")[0], flags=re.DOTALL)  # arguments may hold slashes
    if "/" not in name:
        return Place()
    return _in_jax(name) if "(" in name else _in_tensorflow(name)


def _in_jax(name: str) -> Place:
    # XLA names combined collectives scopes/(a:b), and Flax calls a Block under nn.remat CheckpointBlock.
    scopes = name.partition("/(")[0] if "/(" in name else name.rpartition("/")[0]
    parts = re.sub(r"\bCheckpoint(?=[A-Z])", "", _TRANSFORMS.sub("", scopes)).split("/")
    parts = [part for part in parts if not _JAX_CONTROL.fullmatch(part)]
    if scopes.count("jvp(") > 1:  # jax.checkpoint repeats the scopes around it
        parts = parts[next((n for n in range(1, min(len(parts), 32)) if parts[:n] == parts[n : 2 * n]), 0) :]
    signs = {"rematted_computation": "recomputed", "transpose(": "backward", "jvp(": "forward"}
    return Place(next((signs[sign] for sign in signs if sign in scopes), UNDIFFERENTIATED), "/".join(parts) or None)


def _in_tensorflow(name: str) -> Place:
    *scopes, last = re.sub(r"^_(send|recv)_|/unary_ops_composition$", "", name).split("/")  # added by the runtime
    parts = [part for part in scopes if not _WRAPPER.fullmatch(part)]
    start = next((at for at, part in enumerate(parts, 1) if _GRADIENTS.fullmatch(part)), 0)
    if not start and (any(map(_OPTIMIZER.fullmatch, parts[:2])) or re.match("(Resource)?(Sparse)?Apply[A-Z]", last)):
        return Place("optimizer")
    if not start and parts and _NOT_THE_MODEL.fullmatch(parts[0]):
        return Place("other")
    layer = list[str]()
    for part in parts[start:]:
        is_forward_op = start and parts[start - 1] == "gradient_tape" and len(layer) > 1 and part[0].isupper()
        if _FUNCTION.fullmatch(part) or is_forward_op or (part == "dropout" and layer and "dropout" in layer[-1]):
            break
        layer.append(part)
    return Place("backward" if start else "forward" if layer else None, "/".join(layer) or None)


def agreed(places: Collection[Place]) -> Place:
    """Return the phase that the places share, if any, and their innermost common layer."""
    named = [place for place in places if place.phase]
    phases, levels = (
        {place.phase for place in named},
        zip(*((place.layer or "").split("/") for place in named), strict=False),
    )
    layer = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
    return Place(phases.pop() if len(phases) == 1 else None, layer or None)


class Program(NamedTuple):
    """Facts about a whole JAX program, which decide the phase of its ops outside any gradient."""

    name: str
    has_gradients: bool
    multiplies: bool

    def settle(self, place: Place) -> Place:
        if place.phase != UNDIFFERENTIATED:
            return place
        if not self.has_gradients and self.multiplies:
            return place._replace(phase="forward")  # inference or evaluation
        is_named_so = any(map(_OPTIMIZER.fullmatch, (place.layer or "").split("/"))) or _UPDATES.search(
            place.layer or ""
        )
        if is_named_so or (not place.layer and (self.has_gradients or _UPDATES.search(self.name))):
            return Place("optimizer")
        return place._replace(phase="other")
