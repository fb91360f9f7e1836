"""Record a benchmark input from a deep but tiny model. Usage: deep_model.py session|profile OUT"""

import sys

import numpy as np
import tensorflow as tf

LAYERS, WIDTH, STEPS = 120, 8, 200


def record_session(out):
    """An event file of 1.2 million NodeExecStats, over two CPU devices."""
    v1 = tf.compat.v1
    v1.disable_eager_execution()
    v1.set_random_seed(0)
    hidden = inputs = v1.placeholder(tf.float32, [None, WIDTH], name="x")
    for layer in range(LAYERS):
        with tf.device(f"/cpu:{2 * layer // LAYERS}"), v1.variable_scope(f"block_{layer}"):
            kernel, bias = v1.get_variable("kernel", [WIDTH, WIDTH]), v1.get_variable("bias", [WIDTH])
            hidden = hidden + 0.01 * tf.tanh(tf.nn.bias_add(hidden @ kernel, bias))
    train = v1.train.AdamOptimizer(1e-3).minimize(tf.reduce_mean(tf.square(hidden)), colocate_gradients_with_ops=True)
    config = v1.ConfigProto(device_count={"CPU": 2})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    trace, random = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE), np.random.default_rng(0)
    with v1.Session(config=config) as session, v1.summary.FileWriter(out) as events:
        session.run(v1.global_variables_initializer())
        for step in range(STEPS):
            metadata = v1.RunMetadata()
            session.run(train, {inputs: random.normal(size=(random.integers(4, 33), WIDTH))}, trace, metadata)
            events.add_run_metadata(metadata, f"step_{step}", step)


def record_profile(out):
    """An XSpace of about 484,000 events."""
    kernels = [tf.Variable(tf.random.normal([WIDTH, WIDTH], seed=layer)) for layer in range(LAYERS)]

    @tf.function
    def train_step(hidden):
        with tf.GradientTape() as tape:
            for kernel in kernels:
                hidden = hidden + 0.01 * tf.tanh(hidden @ kernel)
            loss = tf.reduce_mean(hidden**2)
        for kernel, gradient in zip(kernels, tape.gradient(loss, kernels), strict=True):
            kernel.assign_sub(0.001 * gradient)
        return loss

    batch, profiler = tf.ones([16, WIDTH]), tf.profiler.experimental
    train_step(batch)
    with profiler.Profile(out, profiler.ProfilerOptions(host_tracer_level=3)):
        for step in range(STEPS):
            with profiler.Trace("train", step_num=step, _r=1):
                train_step(batch).numpy()


if __name__ == "__main__":
    {"session": record_session, "profile": record_profile}[sys.argv[1]](sys.argv[2])
