import keras
import tensorflow as tf

low, high = tf.Variable([1.0, 1.0]), tf.Variable([2.0, 2.0])
optimizer = keras.optimizers.SGD(0.05, momentum=0.9)
optimizer.build([low, high])


def predict(x):
    if tf.reduce_sum(x) > 0:
        return tf.reduce_sum(x * high)
    return tf.reduce_sum(x * low)


for x in tf.constant([[1.0, 0.5], [-1.0, -0.5], [-0.5, -0.5], [0.5, 1.0]]):
    with tf.GradientTape() as tape:
        loss = tf.square(predict(x) - 1.0)
    grads = tape.gradient(loss, [low, high])
    optimizer.apply_gradients(
        [(g, v) for g, v in zip(grads, [low, high], strict=False) if g is not None]
    )
print([f"{w:.3f}" for w in tf.concat([low, high], 0)])
