"""Profile a small Keras model whose layer `smooth` costs more with its window. Usage: keras_pool.py OUT WINDOW"""

import sys

import numpy as np
import tensorflow as tf

layers = tf.keras.layers
model = tf.keras.Sequential(
    [
        tf.keras.Input([32, 32, 3]),
        layers.AveragePooling2D(int(sys.argv[2]), strides=1, padding="same", name="smooth"),
        layers.Conv2D(8, 3, activation="relu"),
        layers.Flatten(),
        layers.Dense(1),
    ]
)
model.compile("sgd", "mse")
board = tf.keras.callbacks.TensorBoard(sys.argv[1], profile_batch=(5, 24), write_graph=False)
model.fit(np.ones([400, 32, 32, 3]), np.ones([400, 1]), batch_size=16, callbacks=[board], verbose=0)
