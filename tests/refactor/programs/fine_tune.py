import keras
import tensorflow as tf

keras.utils.set_random_seed(0)
body = keras.layers.Dense(8, activation="tanh")
model = keras.Sequential([keras.Input((4,)), body, keras.layers.Dense(1)])
optimizer = keras.optimizers.SGD(0.1)
optimizer.build(model.trainable_variables)


def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x, training=True) - y))
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=False))
    return loss


x = tf.random.stateless_normal([32, 4], [1, 1])
data = tf.data.Dataset.from_tensor_slices((x, x[:, :1] * x[:, 1:2])).batch(8)
for phase in ("head", "all"):
    body.trainable = phase == "all"
    for xb, yb in data.repeat(3):
        loss = train_step(xb, yb)
    print(phase, f"{loss:.3f}")
