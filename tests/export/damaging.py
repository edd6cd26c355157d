"""Damages any part of saved functions or of GraphDefs, and calls what still loads.

Run it as `python -m export.damaging FOLDER FIRST_SEED COUNT`. It takes the `.tigon` and `.pb` files
in FOLDER, and prints how many were refused, raised, and ran. Time and memory are capped.
"""

import collections
import contextlib
import io
import logging
import random
import resource
import signal
import sys
import threading
from pathlib import Path

import numpy as np
from export.mutations import fenced
from google.protobuf import text_format
from mutating import damage_message, damaged_bytes, damaged_text

import tigon as tg
from tigon.core import tree
from tigon.export import container
from tigon.formats import FormatError, GraphDef
from tigon.formats.wire import serialize
from tigon.graph.verifier import VerificationError

MAX_SECONDS, MAX_BYTES = 30, 6 << 30
DEVICES = ["CPU:0", "/job:localhost/replica:0/task:0/device:CPU:0", "/job:worker/task:1"]
# What a program may raise. Anything else shows that a part of Tigon trusted the file.
ERRORS = (TypeError, ValueError, LookupError, ArithmeticError, MemoryError, RecursionError)
ERRORS += (tg.StagingError, tg.CancelledError, NotImplementedError)


def damaged(serialized, rng):
    if rng.random() < 0.15:
        return damaged_bytes(serialized, rng)
    graph = GraphDef.FromString(serialized)
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    if rng.random() < 0.05:
        rng.choice(nodes).device = damaged_text(rng.choice(DEVICES), rng)
    else:
        damage_message(rng.choice([graph, rng.choice(nodes), graph.node[-1]]), rng)
    return serialize(graph)


def example(spec):
    if not isinstance(spec, tg.TensorSpec):
        return spec
    shape = [min(size, 5) if size is not None else 3 for size in spec.shape[:3]]
    return fenced(np.arange(1, np.prod(shape) + 1).reshape(shape).astype(spec.dtype), True)


def load_saved(original, rng, path, backend):
    serialized, arrays, version = container.read_file(original)
    path.write_bytes(b"".join(container.file_parts(damaged(serialized, rng), [arrays], version)))
    f = tg.load(path, backend=backend)
    assert f.explain() and repr(f)
    leaves, structure = tree.flatten(f.signature, lambda x: isinstance(x, tg.TensorSpec))
    return lambda: f(**structure.build(map(example, leaves)))


def load_graph(original, rng, path, backend):
    data = damaged(original.read_bytes(), rng)
    if rng.random() < 0.05:
        text = text_format.MessageToString(GraphDef.FromString(original.read_bytes()))
        data = damaged_text(text, rng).encode()
    f = tg.import_graph_def(data, backend=backend)
    return lambda: f(example(tg.TensorSpec([3, 4])), example(tg.TensorSpec([3], "int32")) - 1)


def outcome(call):
    token = tg.CancellationToken()
    timer = threading.Timer(2, token.cancel)
    timer.start()
    try:
        with token, contextlib.redirect_stdout(io.StringIO()):
            call()
    except ERRORS as error:
        assert not isinstance(error, VerificationError), error
        return "raised"
    finally:
        timer.cancel()
    return "ran"


def trial(seed, originals, path):
    original = originals[seed % len(originals)]
    load = load_saved if original.suffix == ".tigon" else load_graph
    try:
        return outcome(load(original, random.Random(seed), path, "numpy" if seed % 5 else "native"))
    except FormatError:
        return "refused"


def main(folder, first, count):
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    logging.disable()
    originals = sorted(path for path in Path(folder).iterdir() if path.suffix)
    counts = collections.Counter()
    for seed in range(int(first), int(first) + int(count)):
        print(seed, file=sys.stderr, flush=True)
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        counts[trial(seed, originals, Path(folder) / "mutant")] += 1
    print(*[counts[name] for name in ("refused", "raised", "ran")])


if __name__ == "__main__":
    main(*sys.argv[1:])
