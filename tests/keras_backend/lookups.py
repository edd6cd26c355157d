"""Prints what Keras's layers for text and categories give. The tests run it in three ways."""

import importlib
import json
import sys
import warnings
from pathlib import Path

import numpy as np

tf, folder = importlib.import_module(sys.argv[1]), Path(sys.argv[2])
keras, layers = tf.keras, tf.keras.layers
TEXTS = ["The cat sat.", "A café, the CAT!", "", "sat sat<br />sat"]
NUMBERS = np.array([[7, 3], [3, -2], [9, 7]])
results = {}
warnings.filterwarnings("ignore", ".*plain Python")


def note(name, *values):
    arrays = [np.asarray(value) for value in values]
    results[name] = [
        x.astype(float).round(4).tolist() if x.dtype.kind in "fiu" else repr(x.tolist())
        for x in arrays
    ]


def without_tags(text):
    return tf.strings.regex_replace(tf.strings.lower(text), "<br />", " ")


for options in [
    {},
    {"output_sequence_length": 3, "max_tokens": 5},
    {"standardize": without_tags, "ngrams": 2},
    {"split": "character", "standardize": None},
    {"split": None},
    *[{"output_mode": mode} for mode in ("multi_hot", "count", "tf_idf")],
]:
    layer = layers.TextVectorization(**options)
    layer.adapt(tf.data.Dataset.from_tensor_slices(TEXTS).batch(3))
    found = layer(TEXTS), layer(tf.constant([["the dog"]])), layer(np.array(TEXTS))
    mapped = tf.data.Dataset.from_tensor_slices(TEXTS).batch(2).map(layer)
    note(f"text {list(options)} {len(results)}", layer.get_vocabulary(), *found, *mapped)

for mode in ("int", "one_hot", "multi_hot", "count"):
    words = layers.StringLookup(output_mode=mode, num_oov_indices=2)
    words.adapt(["b", "a", "b"])
    numbers = layers.IntegerLookup(output_mode=mode)
    numbers.adapt(NUMBERS[:2])
    hashing = layers.Hashing(5, output_mode=mode)
    staged = tf.function(numbers)(tf.constant(NUMBERS))
    note(mode, words([["a", "x"], ["y", "b"]]), numbers(NUMBERS), staged, hashing([["a"], ["b"]]))
note("inverse", layers.StringLookup(vocabulary=["a", "é"], invert=True)(tf.constant([2, 0, 1])))
note("salted", layers.Hashing(99, salt=[3, 4])(NUMBERS))

for number, text in enumerate(TEXTS):
    (path := folder / "texts" / "ab"[number % 2] / f"{number}.txt").parent.mkdir(0o777, True, True)
    path.write_text(text, "utf-8")
data = keras.utils.text_dataset_from_directory(folder / "texts", batch_size=2, shuffle=False)
note("directory", *[x for batch in data for x in batch])

vectorize = layers.TextVectorization(output_mode="count")
vectorize.adapt(data.map(lambda text, label: text))
inputs = keras.Input((), dtype="string")
model = keras.Model(inputs, layers.Dense(1, kernel_initializer="ones")(vectorize(inputs)))
model.compile("sgd", "mse")
history = model.fit(data, epochs=2, verbose=0, shuffle=False).history
model.save(folder / "model.keras")
loaded = keras.models.load_model(folder / "model.keras")
note("model", history["loss"], loaded.predict(tf.constant(TEXTS), verbose=0))
history = model.fit(tf.constant(TEXTS), np.ones(4), verbose=0, validation_split=0.5).history
note("strings", history["val_loss"], model.predict(np.array(TEXTS, object), verbose=0))

inputs = keras.Input((2,), dtype="int64")
lookup = layers.IntegerLookup(vocabulary=[3, 7], output_mode="multi_hot")
model = keras.Model(inputs, layers.Dense(1, kernel_initializer="ones")(lookup(inputs)))
model.compile("sgd", "mse")
note("numbers", model.fit(NUMBERS, np.ones(3), 2, 2, verbose=0, shuffle=False).history["loss"])
print(f"\n{json.dumps(results)}")
