"""Profile TensorFlow loops with one fault each, as a run each. Usage: tf_loop.py OUT"""

import sys
import time

import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
weights = tf.ones([64, 64])


def model(x):
    return tf.reduce_sum(tf.tanh(x @ weights))


def sleep(x):
    time.sleep(0.01)
    return x


def slowly(name):
    rows = tf.data.Dataset.range(500).map(lambda _: tf.ones([64]), name="make")
    return rows.map(lambda x: tf.ensure_shape(tf.numpy_function(sleep, [x], tf.float32), [64]), name=name)


def record(name, step):
    for _ in range(6):
        step(0)
    with tf.profiler.experimental.Profile(f"{sys.argv[1]}/{name}"):
        for number in range(12):
            with tf.profiler.experimental.Trace("train", step_num=number, _r=1):
                step(number)


def read(name, dataset, function):
    batches = iter(dataset)
    record(name, lambda _: function(next(batches)))


files = tf.data.Dataset.range(8).interleave(lambda _: slowly("read_file"), cycle_length=4, num_parallel_calls=2)
read("interleave", files.shuffle(4, name="mix").batch(8), tf.function(model))
mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
spread = mirrored.experimental_distribute_dataset(slowly("resize").batch(8))
read("mirrored", spread, tf.function(lambda x: mirrored.run(model, (x,))))

scaled = tf.function(lambda x, rate: model(x) * rate)
record("retrace", lambda number: scaled(weights, 0.1 / (1 + number // 4)))
compiled = tf.function(model, jit_compile=True, input_signature=[tf.TensorSpec([None, 64])])
record("recompile", lambda number: compiled(weights[: 64 - number // 4]))


def with_logging(_):
    compiled(weights)
    with tf.profiler.experimental.Trace("logging"):
        time.sleep(0.02)


record("annotated", with_logging)
