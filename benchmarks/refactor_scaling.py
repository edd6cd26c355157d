"""How the time and memory of `tigon check` grow with the size of a program.

    python benchmarks/refactor_scaling.py             generated projects, doubling in size
    python benchmarks/refactor_scaling.py FOLDER...   real ones, with what was found in them

Each figure is the best of three runs in a process of its own. The exit status is 1 if the time
for a line more than doubles from the smallest generated project to the largest.
"""

import ast
import gc
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tigon.refactor import check, fix
from tigon.refactor.analysis import analyse
from tigon.refactor.engine.record import Via
from tigon.refactor.settings import Settings, load_settings
from tigon.refactor.source.project import Project

MODULE = '''\
"""Block {n} of a generated project."""

import numpy as np
import tensorflow as tf

import common
import part{parent} as parent

HISTORY = []


class Block(common.Base):
    def __init__(self, width):
        super().__init__()
        self.dense = tf.keras.layers.Dense(width)
        self.gain = tf.Variable(1.0)

    def call(self, x, training=False):
        y = common.normalise(self.dense(x))
        if tf.reduce_mean(y) > 0:
            y = y * self.gain
        return parent.activate(y)


def activate(x):
    return tf.nn.relu(x) + 0.1 * tf.tanh(x)


def train_step(model, optimizer, x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x, training=True) - y))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))
    return loss


def record(loss):
    HISTORY.append(float(loss))
    print(f"loss {{loss:.3f}}")


def main():
    model, optimizer = Block({n} + 1), tf.keras.optimizers.Adam()
    data = tf.data.Dataset.from_tensor_slices((np.ones((64, 8)), np.ones((64, 1))))
    for _ in range(3):
        for x, y in data.shuffle(64).batch(8):
            record(train_step(model, optimizer, x, y))


if __name__ == "__main__":
    main()
'''
COMMON = """\
import tensorflow as tf


class Base(tf.keras.Model):
    pass


def normalise(x):
    return (x - tf.reduce_mean(x)) / tf.math.reduce_std(x)
"""


def generate(folder: Path, modules: int) -> None:
    (folder / "common.py").write_text(COMMON)
    for n in range(modules):
        (folder / f"part{n}.py").write_text(MODULE.format(n=n, parent=n // 2))


def eager_tape_blocks(folder: Path, overlay: dict[Path, bytes]) -> int:
    """The `with` blocks that open a gradient tape in a loop, and that nothing stages."""
    analysis = analyse([folder], *load_settings(folder), overlay, lambda *_: None)
    pending = [(root, False) for d in analysis.decisions[:1] for root in d.function.graph.roots]
    seen, blocks = set(pending), set()
    for context, in_loop in pending:
        for made in context.objects.values():
            if getattr(made, "role", None) == "tape" and (in_loop or made.in_loop):
                blocks.add((context.scope.module, getattr(made.site[1], "lineno", 0)))
        for call in context.calls.values():
            callee = call.callee, in_loop or isinstance(call.region.loop, ast.For | ast.While)
            if call.region.via is not Via.STAGED and callee not in seen:
                seen.add(callee)
                pending.append(callee)
    return len(blocks)


def measure(folder: Path) -> tuple[float, str]:
    """Lines of code a second, and a row of the table."""
    timings = []
    gc.disable()  # as the command does
    for _ in range(3):
        gc.collect()
        cpu, wall = time.process_time(), time.perf_counter()
        report = check(folder)
        timings.append((time.process_time() - cpu, time.perf_counter() - wall))
    cpu, wall = min(timings)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak //= 2**20 if sys.platform == "darwin" else 2**10
    project = Project([folder], Settings(), folder, {}, lambda *_: None)
    lines = sum(len(m.document.lines) for m in project.modules.values() if m.scope and m.document)
    candidates = sum(function.is_candidate for function in report.functions)
    proposals = [function for function in report.functions if function.transformation]
    sure = sum(not function.assumptions for function in proposals)
    figures = f"{lines:8} {cpu:6.2f} {wall:6.2f} {lines / cpu:8.0f} {peak:5}"
    before = eager_tape_blocks(folder, {})
    after = eager_tape_blocks(folder, {c.path: c.after for c in fix(folder, write=False).changes})
    found = f"{candidates:10} {len(proposals):9} {sure:8} {before:11} {before - after:6}"
    return lines / cpu, f"{figures} {found}"


def run(name: str, folder: Path) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        speed, row = pool.submit(measure, folder).result()
    print(f"{name:24}{row}", flush=True)
    return speed


def main() -> int:
    headings = (
        "   lines  CPU s wall s  lines/s   MiB candidates proposals no guess eager tapes staged"
    )
    print(f"{'':24}{headings}")
    for folder in map(Path, sys.argv[1:]):
        run(folder.name, folder.absolute())
    if sys.argv[1:]:
        return 0
    speeds = []
    for modules in (100, 200, 400, 800):
        with tempfile.TemporaryDirectory() as scratch:
            generate(Path(scratch), modules)
            speeds.append(run(f"{modules} modules", Path(scratch)))
    return int(speeds[-1] < speeds[0] / 2)


if __name__ == "__main__":
    sys.exit(main())
