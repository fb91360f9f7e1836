"""Profile random products and convolutions, and print JAX's own count of their FLOPs. Usage: jax_products.py OUT"""

import json
import random
import sys
from functools import partial

import jax
import jax.numpy as jnp

dice = random.Random(0)


def sizes(least, most):
    return [dice.randint(2, 24) for _ in range(dice.randint(least, most))]


def random_dot():
    batch, inner, left, right = sizes(0, 2), sizes(1, 2), sizes(1, 2), sizes(1, 2)
    batch_axes, inner_axes = range(len(batch)), range(len(batch), len(batch) + len(inner))
    left_axes = [axis + len(left) for axis in inner_axes]
    axes = (left_axes, list(inner_axes)), (list(batch_axes), list(batch_axes))
    return partial(jax.lax.dot_general, dimension_numbers=axes), batch + left + inner, batch + inner + right


def random_convolution():
    def each(least, most):
        return [dice.randint(least, most) for _ in range(rank)]

    rank, groups = dice.randint(1, 3), dice.choice([1, 1, 2, 3])
    convolve = partial(
        jax.lax.conv_general_dilated,
        window_strides=each(1, 3),
        padding=list(zip(each(0, 3), each(0, 3), strict=True)),
        lhs_dilation=each(1, 3) if dice.random() < 0.3 else None,
        rhs_dilation=each(1, 2),
        feature_group_count=groups,
    )
    features = dice.randint(2, 5)
    return convolve, [dice.randint(1, 3), features * groups, *each(8, 13)], [3 * groups, features, *each(2, 4)]


calls, flops = [], {}
for number, make in enumerate([random_dot, random_convolution] * 30):
    function, *shapes = make()
    arguments = [jnp.ones(shape) for shape in shapes]
    named = jax.named_call(function, name="case")
    named.__name__ = f"case{number}"
    compiled = jax.jit(named).lower(*arguments).compile()
    flops[f"case{number}"] = compiled.cost_analysis()["flops"]
    calls.append(partial(compiled, *arguments))
with jax.profiler.trace(sys.argv[1]):
    jax.block_until_ready([call() for call in calls])
print(json.dumps(flops))
