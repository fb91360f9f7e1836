"""Count the FLOPs of matrix products and convolutions.

- A dot, or cuBLAS's gemm, costs 2 x output elements x the contracted dimensions.
- A convolution, or cuDNN's in any direction, costs 2 x batch x input features of a group x output features x the window
  positions that fall on an input element rather than on padding.
- Fused attention of cuDNN or Transformer Engine costs 2 x batch x heads x queries x keys x the features of a key and a
  value, and twice that backward. A causal mask saves nothing.
- A Pallas kernel costs its `cost_estimate`, if it states one.
- A fusion costs the sum of the products inside it.
- Any other op, such as a sort, has NULL FLOPs.
"""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from math import gcd, prod
from typing import Any

from exporter.families.xspace.hlo.shapes import UnknownCostError, dimensions, element_bits, result

_PRODUCTS = frozenset({"dot", "convolution", "ragged-dot", "scaled-dot"})
_GEMM = re.compile(r"__cublas\$(gemm|lt\$matmul(\$f8)?)$")
_LIBRARY_PRODUCT = re.compile(r"__cublas\$|__cudnn\$conv|__onednn\$(matmul|conv)|__cudnn\$fmha|te_fused_attn_")
_NO_PRODUCT = re.compile(r"(?i)topk|sort|__cublas\$triangularSolve|__cudnn\$(convReorder|norm)")
_HIGHEST = 2
_MOST_WINDOW = 100_000  # `count_taps` takes time proportional to the window


def multiplies(op: Any) -> bool | None:
    if op.opcode != "custom-call":
        return op.opcode in _PRODUCTS
    if _NO_PRODUCT.search(op.custom_call_target):
        return False
    return True if _LIBRARY_PRODUCT.match(op.custom_call_target) else None


def count_flops(op: Any, operands: Sequence[Any], payloads: Sequence[bytes]) -> int:
    """Return an instruction's FLOPs, or raise UnknownCostError. `operands` are shapes."""
    target, output = op.custom_call_target, result(op.shape)
    if op.opcode == "dot":
        return _dot(operands[0], output, op.dot_dimension_numbers.lhs_contracting_dimensions)
    if _GEMM.match(target):
        return _dot(operands[0], output, _gemm_contraction(op, payloads))
    if target.startswith(("__cudnn$fmha", "te_fused_attn_")):
        forward = _cudnn_attention if target.startswith("__cudnn") else _engine_attention
        return forward(operands, config_of(op, payloads)) * (2 if "backward" in target.lower() else 1)
    if stated := stated_flops(op, payloads):
        return stated
    if op.opcode == "convolution" or re.match(r"__cudnn\$conv(BiasActivation)?Forward", target):
        return _convolution(op, operands[0], output)
    # The dimension numbers of a backward call are those of its forward convolution.
    if target == "__cudnn$convBackwardInput":
        return _convolution(op, output, operands[0])
    if target == "__cudnn$convBackwardFilter":
        return _convolution(op, operands[0], operands[1])
    raise UnknownCostError


def _dot(left: Any, output: Any, contracted: Sequence[int]) -> int:
    sizes = dimensions(left)
    return 2 * prod(dimensions(output)) * prod(sizes[axis] for axis in set(contracted))


def config_of(op: Any, payloads: Sequence[bytes]) -> bytes:
    payload = op.backend_config_payload
    is_apart = payload.HasField("id") and 0 <= payload.id < len(payloads)
    return bytes(op.backend_config or (payloads[payload.id] if is_apart else payload.value))


def stated_flops(op: Any, payloads: Sequence[bytes]) -> int:
    """Return the FLOPs in a Pallas kernel's `cost_estimate`, or 0 if it has none."""
    found = re.search(rb'"cost_estimate":\s*\{[^{}]*"flops":\s*"?(\d{1,18})', config_of(op, payloads))
    return int(found[1]) if found else 0


def precision(op: Any, operand: Any, payloads: Sequence[bytes]) -> str | None:
    """Return a product's precision. 32-bit operands count as tf32 unless the highest precision is requested."""
    if (bits := element_bits(operand)) == 32:
        is_highest = _HIGHEST in op.precision_config.operand_precision or b"HIGHEST" in config_of(op, payloads)
        return "fp32" if is_highest else "tf32"
    return {8: "8-bit", 16: "16-bit", 64: "fp64"}.get(bits or 0)


def _gemm_contraction(op: Any, payloads: Sequence[bytes]) -> list[int]:
    try:
        config = json.loads(config_of(op, payloads))
        numbers = config.get("gemm_backend_config", config)["dot_dimension_numbers"]
        return [int(axis) for axis in numbers["lhs_contracting_dimensions"]]
    except (AttributeError, TypeError, RecursionError):
        raise UnknownCostError from None


def _cudnn_attention(operands: Sequence[Any], config: bytes) -> int:
    """Return the forward FLOPs of cuDNN attention: two products, with a term for each score and head feature."""
    scores = re.search(rb'"intermediate_tensor_shape":\s*\{[^{}\[]*"dimensions":\s*\[([^\]]{1,200})\]', config)
    if not scores:
        raise UnknownCostError
    features = dimensions(operands[0])[-1] + dimensions(operands[2])[-1]
    return 2 * prod(map(int, re.findall(rb"\d+", scores[1]))) * features


def _engine_attention(_: Sequence[Any], config: bytes) -> int:
    """Return the forward FLOPs of Transformer Engine's attention, from the sizes in its config."""
    sizes = {name.decode(): int(size) for name, size in re.findall(rb"\b(\w{1,40}) = (\d{1,18}) : i64", config)}
    features = sizes["qk_head_dim"] + sizes["v_head_dim"] if "qk_head_dim" in sizes else 2 * sizes["head_dim"]
    return 2 * prod(sizes[name] for name in ("input_batch", "attn_heads", "q_max_seqlen", "kv_max_seqlen")) * features


def _convolution(op: Any, input_shape: Any, output_shape: Any) -> int:
    axes, inputs, outputs = op.convolution_dimension_numbers, dimensions(input_shape), dimensions(output_shape)
    if not op.HasField("convolution_dimension_numbers") or len(op.window.dimensions) > len(inputs):
        raise UnknownCostError
    spatial = zip(op.window.dimensions, axes.input_spatial_dimensions, axes.output_spatial_dimensions, strict=True)
    taps = prod(
        count_taps(inputs[i], outputs[o], w.size, w.stride, w.padding_low, w.window_dilation or 1, w.base_dilation or 1)
        for w, i, o in spatial
    )
    batch = inputs[axes.input_batch_dimension] // (op.batch_group_count or 1)
    features = inputs[axes.input_feature_dimension] // (op.feature_group_count or 1)
    return int(2 * batch * features * outputs[axes.output_feature_dimension] * taps)


@lru_cache(maxsize=1024)
def count_taps(inputs: int, outputs: int, window: int, stride: int, padding: int, dilation: int, spacing: int) -> int:
    """Count the pairs of an output and a window position that fall on an input element, not on padding or a hole."""
    (few, few_step), (many, many_step) = sorted([(window, dilation), (outputs, stride)])
    if few > _MOST_WINDOW or min(stride, dilation, spacing) < 1:
        raise UnknownCostError
    common = gcd(many_step, spacing)
    period = spacing // common
    inverse = pow(many_step // common, -1, period)
    taps = 0
    for offset in range(-padding, few * few_step - padding, few_step):
        # offset + n * many_step must be a multiple of the spacing, between the first input and the last.
        if offset % common == 0:
            first, last = max(0, -(offset // many_step)), min(many - 1, ((inputs - 1) * spacing - offset) // many_step)
            first += (-offset // common * inverse - first) % period
            taps += max(0, (last - first) // period + 1)
    return taps
