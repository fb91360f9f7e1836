"""Count the FLOPs of PyTorch's matrix products from the shapes of record_shapes. A multiply-add counts as two."""

import json
from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

Shapes = list[Any]  # of each input
Values = list[str]  # of each input that is no tensor
Count = tuple[int, int]  # FLOPs, and the elements of the result

_WIDTHS = {"double": 8, "long": 8, "longint": 8, "float": 4, "int": 4, "half": 2, "bfloat16": 2, "short": 2}
_WIDTHS |= {"shortint": 2, "byte": 1, "char": 1, "bool": 1, "unsignedchar": 1, "signedchar": 1}


class Cost(NamedTuple):
    flops: int
    bytes_accessed: int | None  # each input and the result, once
    width: int | None  # bytes per element of the multiplied tensors


def width_of(type_name: str | None) -> int | None:
    name = (type_name or "").removeprefix("c10::").replace(" ", "").lower()
    return 1 if name.startswith("float8") else _WIDTHS.get(name)


def _matrices(first: int) -> Callable[[Shapes, Values], Count]:
    def count(shapes: Shapes, _: Values) -> Count:
        left, right = shapes[first : first + 2]
        columns = right[-1] if len(right) > 1 else 1
        return 2 * prod(left) * columns, prod(left[:-1]) * columns

    return count


def _numbers(text: str, count: int) -> list[int]:
    numbers = list(json.loads(text))
    return numbers * count if len(numbers) == 1 else numbers


def _convolution(shapes: Shapes, values: Values) -> Count:
    (batch, _, *sizes), (outer, inner, *window) = shapes[:2]
    along_axes = zip(sizes, window, *(_numbers(text, len(sizes)) for text in values[3:6]), strict=True)
    if values[6] == "True":  # transposed: each input element meets the whole window
        results = [
            (size - 1) * stride - 2 * pad + gap * (width - 1) + 1 for size, width, stride, pad, gap in along_axes
        ]
        return 2 * batch * prod(sizes) * prod(shapes[1]), batch * inner * int(values[8]) * prod(results)
    results = [(size + 2 * pad - gap * (width - 1) - 1) // stride + 1 for size, width, stride, pad, gap in along_axes]
    return 2 * batch * prod(results) * prod(shapes[1]), batch * outer * prod(results)


def _convolution_gradients(shapes: Shapes, values: Values) -> Count:
    """Count the backward pass. The input's gradient and the weights' each cost as much as the convolution."""
    result, source, weights = shapes[:3]
    of_input, of_weights, _ = json.loads(values[10].lower())
    places = prod((source if values[7] == "True" else result)[2:])
    once = 2 * result[0] * places * prod(weights)
    return once * (of_input + of_weights), of_input * prod(source) + of_weights * prod(weights)


def _attention(shapes: Shapes, _: Values) -> Count:
    """Count attention's two matrix products. A causal mask saves nothing, as in PyTorch's own count."""
    query, key, value = shapes[:3]
    return 2 * prod(query[:-1]) * key[-2] * (query[-1] + value[-1]), prod(query[:-1]) * value[-1]


def _attention_gradients(shapes: Shapes, values: Values) -> Count:
    """Count the four matrix products that the gradients need, but not the kernel's recomputation of the scores."""
    return 2 * _attention(shapes[1:], values)[0], sum(map(prod, shapes[1:4]))


_FUSED = [f"aten::_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")]
_FUSED.append("aten::_scaled_dot_product_flash_attention_for_cpu")
_UNCOUNTED = (
    "_cudnn_rnn _cudnn_rnn_backward miopen_rnn miopen_rnn_backward mkldnn_rnn_layer mkldnn_rnn_layer_backward "
    "cudnn_convolution_backward cudnn_convolution_transpose_backward _grouped_mm _scaled_grouped_mm"
)
# The counting function of each op, or None if its FLOPs cannot be determined.
PRODUCTS: dict[str, Callable[[Shapes, Values], Count] | None] = {
    **{f"aten::{name}": _matrices(0) for name in ("mm", "bmm", "mv", "dot", "_scaled_mm", "_int_mm")},
    **{
        f"aten::{name}": _matrices(1) for name in ("addmm", "addmm_", "baddbmm", "addbmm", "addmv", "_addmm_activation")
    },
    "aten::convolution": _convolution,
    "aten::convolution_backward": _convolution_gradients,
    **dict.fromkeys(_FUSED, _attention),
    **{f"{name}_backward": _attention_gradients for name in _FUSED},
    **{f"aten::{name}": None for name in _UNCOUNTED.split()},
}


def cost_of(name: str, shapes: Shapes, types: list[str], values: Values) -> Cost | None:
    """Return an op's cost, or None if the trace lacks something that the count needs."""
    if not (count := PRODUCTS.get(name)):
        return None
    try:
        tensors = [(shape, width_of(kind)) for shape, kind in zip(shapes, types, strict=True) if shape]
        if not all(type(size) is int and size >= 0 for shape, _ in tensors for size in shape):
            return None
        flops, results = count(shapes, values)
        width = tensors[min(1, len(tensors) - 1)][1]
    except (IndexError, TypeError, ValueError, ZeroDivisionError):
        return None
    moved = width and width * results + sum(prod(shape) * (each or 0) for shape, each in tensors)
    return Cost(flops, moved, width) if type(flops) is int and 0 <= flops + (moved or 0) < 2**62 else None
