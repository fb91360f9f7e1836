"""Profile a JAX loop that loads batches and saves checkpoints outside its markers. Usage: jax_loop.py OUT FAULT"""

import pickle
import sys
import time
import zlib

import jax
import jax.numpy as jnp
import numpy as np

out, fault = sys.argv[1:]


class Loader:
    def __iter__(self):
        return self

    def __next__(self):
        if fault == "loader":
            time.sleep(0.1)
        return np.arange(1024).reshape(32, 32)


def block(x, weights):
    with jax.named_scope("block"):
        return jnp.tanh(x @ weights), None


def loss(weights, ids):
    x, _ = jax.lax.scan(block, weights["table"][ids], weights["blocks"])
    with jax.named_scope("head"):
        y = x @ weights["head"]
        if fault == "median":
            y -= jnp.median(jax.lax.stop_gradient(y), axis=-1, keepdims=True)
    return (y**2).mean()


@jax.jit
def train_step(weights, ids):
    value, gradients = jax.value_and_grad(loss)(weights, ids)
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradients), value


def save_checkpoint(weights):
    for _ in range(5):
        zlib.compress(pickle.dumps(jax.device_get(weights)), 9)


def train(weights, steps):
    for step, ids in zip(range(steps), Loader(), strict=False):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            weights, value = train_step(weights, ids)
            float(value)
        if fault == "checkpoint" and step % 4 == 3:
            save_checkpoint(weights)


shapes = {"table": (4000, 128), "blocks": (4, 128, 128), "head": (128, 512)}
start = {name: jax.random.normal(jax.random.key(0), shape) / 10 for name, shape in shapes.items()}
train(start, 2)
with jax.profiler.trace(out):
    train(start, 10)
