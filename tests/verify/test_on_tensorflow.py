"""Verdicts on real TensorFlow. `f` is tried whatever the analysis says, unless a case says not."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

PRELUDE = """\
import keras
import numpy as np
import tensorflow as tf

XS = [tf.random.stateless_normal([4, 3], [0, seed]) for seed in range(4)]
"""
WORK = "    return tf.tanh(x) + 1\n"
CALLS = "for x in XS:\n    f(x)\n"

# By name: the program, its verdict, and words of the reason.
CASES = {
    "training with dropout from Keras, and a last batch that is smaller": (
        """
        model = keras.Sequential([keras.layers.Dropout(0.5), keras.layers.Dense(2)])
        optimizer = keras.optimizers.SGD(0.1)
        def f(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(x, training=True)))
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        for x in [*XS, XS[0][:2]]:
            f(x)
        """,
        "verified",
        "agree",
    ),
    "a signature that does not work is left out": (
        """
        def f(x):
            return tf.stack(tf.unstack(tf.tanh(x))[::-1])
        for x in [*XS, XS[0][:2]]:
            f(x)
        """,
        "verified",
        "agree",
    ),
    "a draw from TensorFlow's stream": (
        "def f(x):\n    return tf.nn.dropout(tf.tanh(x), 0.5)\n" + CALLS,
        "not_comparable",
        "random stream",
    ),
    "a draw from TensorFlow's stream and from NumPy's": (
        "def f(x):\n    return tf.nn.dropout(x, 0.5) + np.random.rand()\n" + CALLS,
        "not_comparable",
        "cannot be compared",
    ),
    "members of an ensemble that would all draw alike": (
        """
        class Member:
            def f(self, x):
                return tf.tanh(x) + tf.random.normal([3])
        for member in [Member() for _ in range(2)] * 2:
            member.f(XS[0])
        """,
        "not_comparable",
        "cannot be compared",
    ),
    "a bias before batch normalisation, which Adam moves by rounding alone": (
        """
        layers = keras.layers
        model = keras.Sequential([layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU()])
        optimizer, images = keras.optimizers.Adam(), tf.random.normal([8, 6, 6, 1])
        def f(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(x, training=True) - 1))
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        for _ in range(12):
            f(images)
        """,
        "verified",
        "agree",
    ),
    "integers that differ": (
        "import itertools\nticks = itertools.count()\n"
        "def f(x):\n    return tf.range(20) * next(ticks)\n" + CALLS,
        "differs",
        "the result differs by up to 19, in 19 of 20 elements",
    ),
    "not forced: a step that is extracted": (
        """
        w = tf.Variable(1.0)
        for x in XS:
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.square(w * x))
            w.assign_sub(0.01 * tape.gradient(loss, w))
            print(f"{loss:.2f}")
        """,
        "verified",
        "agree",
    ),
    "a draw from NumPy": (
        "def f(x):\n    return x + np.random.rand()\n" + CALLS,
        "differs",
        "at call 2 of `f`, the result differs",
    ),
    "a line in a log": (
        "import logging\ndef f(x):\n    logging.error('step')\n" + WORK + CALLS,
        "differs",
        "no longer prints, logs or writes",
    ),
    "a counter that nothing reads": (
        "seen = {'n': 0}\ndef f(x):\n    seen['n'] += 1\n" + WORK + CALLS,
        "differs",
        "no longer changes `seen['n']`",
    ),
    "a small rate that changes for one call of many": (
        """
        w, rate = tf.Variable(1.0), 1e-4
        def f(x):
            w.assign_sub(rate * x)
        for step in range(300):
            rate = 2e-4 if step == 281 else 1e-4
            f(tf.constant(1.0))
        """,
        "differs",
        "at call 282 of `f`, the update of `w` differs",
    ),
    "a method whose trace Keras makes while it builds the model": (
        """
        class Net(keras.Model):
            def __init__(self):
                super().__init__()
                self.dense = keras.layers.Dense(2)
            def call(self, x):
                return self.dense(x)
        net = Net()
        net(XS[0])
        net.set_weights([2 * weight for weight in net.get_weights()])
        net(XS[0])
        """,
        "differs",
        "at call 2 of `Net.call`, the result differs",
    ),
    "a value that a graph does not have": (
        "def f(x):\n    return x.numpy()\n" + CALLS,
        "fails",
        "AttributeError",
    ),
    "not forced: a number that the analysis takes to vary, and a callee that it cannot see": (
        """
        activation = getattr(tf.nn, "".join("relu"))
        def f(x, power):
            return activation(x) ** power + 1
        for step in range(12):
            f(XS[0], step % 2)
        """,
        "verified",
        "agree",
    ),
    "not forced: a callee that it cannot see, and that keeps state": (
        """
        import queue
        put = getattr(queue.Queue(), "".join("put"))
        def f(x):
            put(1)
            return tf.tanh(x) + 1
        for x in XS:
            f(x)
        """,
        None,
        "",
    ),
    "not forced: a decorator that only costs": (
        "@tf.function\ndef f(x, n):\n    return x * n + 1\nfor n in range(4):\n    f(XS[0], n)\n",
        "verified",
        "agree",
    ),
}
EXTRACTED = """

@tf.function
def train_step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(w * x))
    w.assign_sub(0.01 * tape.gradient(loss, w))
    return loss


for x in XS:
    loss = train_step(x)
    print(f"{loss:.2f}")
"""
SIGNATURE = "@tf.function(input_signature=[tf.TensorSpec(shape=(None, 3), dtype=tf.float32)])\n"


def test_verdicts_and_what_is_written(tmp_path):
    jobs, sources = {}, {}
    for index, (title, (program, _, _)) in enumerate(CASES.items()):
        script = tmp_path / str(index) / "main.py"
        script.parent.mkdir()
        sources[title] = PRELUDE + textwrap.dedent(program)
        script.write_text(sources[title])
        target = (
            "Net.call" if "class Net" in program else "Member.f" if "Member" in program else "f"
        )
        jobs[str(script)] = [] if title.startswith("not forced") else [target]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    command = [sys.executable, Path(__file__).with_name("forking.py"), tmp_path / "jobs.json"]
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr
    reports = dict(zip(CASES, map(json.loads, process.stdout.splitlines()), strict=True))

    found, expected = {}, {}
    for title, (_, verdict, words) in CASES.items():
        report, source = reports[title], sources[title]
        assert "failure" not in report, report["message"]
        results = [(f["verdict"], words in f["reason"] or f["reason"]) for f in report["functions"]]
        found[title] = results, Path(report["script"]).read_text()
        if "only costs" in title:
            source = source.replace("@tf.function\n", "")
        elif "extracted" in title:
            source = source[: source.index("for x in XS")] + EXTRACTED
        elif verdict == "verified":
            decorator = SIGNATURE if "last batch" in title else "@tf.function\n"
            source = source.replace("def f(", f"{decorator}def f(")
        expected[title] = [(verdict, True)] if verdict else [], source
    assert {title: result for title, result in found.items() if result != expected[title]} == {}
