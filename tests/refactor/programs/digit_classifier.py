import keras
import tensorflow as tf

keras.utils.set_random_seed(1)
model = keras.Sequential([keras.layers.Dense(8, activation="relu"), keras.layers.Dense(3)])
optimizer = keras.optimizers.Adam(0.02)
loss_fn = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
tracker = keras.metrics.Mean()


def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = loss_fn(y, model(x, training=True))
    grads = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(grads, model.trainable_variables, strict=False))
    tracker.update_state(loss)


x = tf.random.stateless_normal([48, 5], [2, 2])
data = tf.data.Dataset.from_tensor_slices((x, tf.argmax(x[:, :3], axis=1))).batch(8)
for epoch in range(3):
    tracker.reset_state()
    for xb, yb in data:
        train_step(xb, yb)
    optimizer.learning_rate = 0.01 / (epoch + 1)
    print(epoch, f"{tracker.result():.3f}")
