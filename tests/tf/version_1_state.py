"""The objects that the checkpoints in `version_1/` were written from. Never write those again.

Keras needs a process of its own, so its checkpoint is read by `keras_backend/on_tigon.py`.
"""

import numpy as np

import tigon.tf as tf


def plain_objects(scale):
    net = tf.Module()
    net.layers = [tf.Variable([1.0 * scale, 2.0 * scale]), {"a/b": tf.Variable(3 * scale)}]
    net.frozen = tf.Variable(np.float64(4 * scale), trainable=False)
    net._private, net.shared = tf.Variable([True, bool(scale)]), net.layers[0]
    rows = iter(tf.data.Dataset.range(10))
    return {"net": net, "step": tf.Variable(np.int64(7 * scale)), "rows": rows}


def keras_objects():
    keras = tf.keras
    layers = [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
    model = keras.Sequential([keras.Input([3]), *layers, keras.layers.Dense(1, trainable=False)])
    optimizer = keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
    return {"model": model, "optimizer": optimizer, "mean": keras.metrics.Mean()}


def numbered(objects):
    """Each variable of the Keras objects, and the number that fills it in the checkpoint."""
    variables = [variable for thing in objects.values() for variable in thing.variables]
    return [(variable, number) for number, variable in enumerate(variables, start=1)]
