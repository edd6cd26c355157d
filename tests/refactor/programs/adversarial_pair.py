import keras
import tensorflow as tf
from keras import layers

keras.utils.set_random_seed(4)


class Game:
    def __init__(self):
        self.maker = keras.Sequential([keras.Input((2,)), layers.Dense(2)])
        self.judge = keras.Sequential([keras.Input((2,)), layers.Dense(4, "tanh"), layers.Dense(1)])
        self.optimizers = [keras.optimizers.SGD(0.05), keras.optimizers.SGD(0.05)]
        self.rng = tf.random.Generator.from_seed(7)

    def play(self, real):
        noise = self.rng.normal(tf.shape(real))
        with tf.GradientTape(persistent=True) as tape:
            fake = self.judge(self.maker(noise))
            maker_loss = tf.reduce_mean(tf.nn.softplus(-fake))
            judge_loss = tf.reduce_mean(tf.nn.softplus(fake) + tf.nn.softplus(-self.judge(real)))
        for net, loss, opt in zip(
            [self.maker, self.judge], [maker_loss, judge_loss], self.optimizers, strict=False
        ):
            opt.apply_gradients(
                zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights, strict=False)
            )
        return {"maker": maker_loss, "judge": judge_loss}


game = Game()
stream = iter(
    tf.data.Dataset.from_tensor_slices(tf.random.stateless_normal([64, 2], [5, 5]) + 2)
    .repeat()
    .batch(8)
)
for _ in range(16):
    logs = game.play(next(stream))
print(f"{logs['maker']:.3f} {logs['judge']:.3f}")
