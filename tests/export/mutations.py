"""Damages saved graphs at random, keeps their checksums right, and runs what still loads.

Run it as `python -m export.mutations FOLDER FIRST_SEED COUNT`. A wild access kills the process,
since each argument lies against a page that cannot be touched. A stray read that survives shows as
an answer that the NumPy back end does not give.
"""

import collections
import ctypes
import mmap
import random
import sys
import threading
from pathlib import Path

import numpy as np

import tigon as tg
from tigon.backends import compile_function
from tigon.export import container, vocabulary
from tigon.formats import FormatError, GraphDef

NUMBERS = [-(2**63), -(2**40), -200, -2, -1, 0, 0, 1, 1, 2, 2, 3, 5, 39, 41, 200, 2**40, 2**62]
OPS = [*sorted(vocabulary.OPS), "new_stack", "reserve", "bitcast", "gangs", "invoke"]


def windows(a, b, c, i):
    return tg.concat([a[3:37:2], b[::-1], c[1]]), tg.pad(a, 2)[1:], tg.permute_dims(c, (1, 0))[2:]


def indexing(a, b, c, i):
    return a.at[i].add(b[: i.size]), c[i % 3, 1:], c.at[1].set(b[:5]), a[i[0]]


def products(a, b, c, i):
    return c @ c.T, tg.sum(c * a[:5], 0), tg.max(c, 1), b @ b, tg.reshape(a, (5, 8)) @ a[:8]


def scans(a, b, c, i):
    return tg.grad(lambda b: tg.sum(tg.cumulative_prod(b)))(b), tg.cumulative_sum(c, 1)


def solves(a, b, c, i):
    return tg.linalg.solve(tg.stack([c @ c.T] * 2), tg.reshape(b[:6], (-1, 3, 1))), tg.sort(b)


def factors(a, b, c, i):
    u, s, vh = tg.linalg.svd(c, full_matrices=False)
    return u * s @ vh, tg.linalg.eigh(c @ c.T)[0], tg.linalg.qr(tg.reshape(b[:6], (-1, 2))).R


def members(a, b, c, i):
    def halve(x, n):
        while n > 0:
            x, n = x / 2 + a[n], n - 2
        return x

    return tg.batch(halve)(b[: i.size], i)


def gradients(a, b, c, i):
    def deep(b, n):
        return tg.cumulative_prod(b) if n <= 0 else tg.sin(deep(b, n - 2)) * a[n]

    return tg.vjp(lambda b: deep(b, i[0]), b)[1](b * 2)


def dense(a, b, c, i):
    square = tg.tanh(a[:, None] * a + b[0])
    images = tg.reshape(square, (1, 20, 20, 4))
    blurred = tg.nn.conv(images, tg.reshape(a[:32], (2, 2, 4, 2)))
    return square @ tg.exp(-square.T), tg.sum(blurred, 1), (b[:, None] * a) @ square


def machine(a, b, c, i):
    def tree(x, n):
        return x * c[0] if n <= 1 else tree(x / 2, n - 3) + tg.sin(tree(x, n - 4))

    return tg.batch(tg.grad(lambda x, n: tree(x, n).sum()), stackless=False)(b[: i.size], i)


PROGRAMS = [windows, indexing, products, scans, solves, members, gradients]
MORE_PROGRAMS, QUICK_SEEDS = [dense, machine, factors], 120
SPECS = [tg.TensorSpec(shape) for shape in ([40], [None], [3, 5])] + [tg.TensorSpec([None], int)]


def fenced(array, at_end):
    """A copy that has a forbidden page right after it, or right before it."""
    page, memory = mmap.PAGESIZE, mmap.mmap(-1, 3 * mmap.PAGESIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for fence in (start, start + 2 * page):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0)
    offset = 2 * page - array.nbytes if at_end else page
    copy = np.frombuffer(memory, array.dtype, array.size, offset).reshape(array.shape)
    copy[...] = array
    return copy


def leaves(value):
    """The attribute values that hold numbers or flags."""
    if value.HasField("func"):
        return [leaf for key in sorted(value.func.attr) for leaf in leaves(value.func.attr[key])]
    return [value]


def change(value, rng):
    match value.WhichOneof("value"):
        case "list" if value.list.i and rng.random() < 0.8:
            value.list.i[rng.randrange(len(value.list.i))] = rng.choice(NUMBERS)
        case "list":
            value.list.i[:] = rng.choice([value.list.i[::-1], value.list.i[1:], [*value.list.i, 1]])
        case "b":
            value.b = not value.b
        case "type":
            value.type = rng.choice([1, 2, 3, 4, 9, 10, 18, 23])
        case "tensor":
            value.tensor.dtype = rng.choice([2, 8, 9, 23])
        case "i" if rng.random() < 0.1:
            value.Clear()
        case _:
            value.i = rng.choice(NUMBERS)


def mutate(graph, data, rng):
    function = rng.choice([f for f in graph.library.function for _ in f.node_def])
    number = rng.randrange(len(function.node_def))
    node, kind = function.node_def[number], rng.randrange(10)
    attrs = [x for key in sorted(node.attr) if key != "_location" for x in leaves(node.attr[key])]
    if kind < 3 and attrs:
        change(rng.choice(attrs), rng)
    elif kind == 3:
        node.op = rng.choice(OPS)
    elif kind == 4:
        holder = rng.choice([function, graph.node[0]])
        change(rng.choice(leaves(holder.attr[rng.choice(sorted(holder.attr))])), rng)
    elif data and (kind == 5 or not node.input):
        start = 8 * rng.randrange(len(data) // 8)
        data[start : start + 8] = rng.choice(NUMBERS).to_bytes(8, "little", signed=True)
    elif node.input:
        earlier = [x.name for x in function.signature.input_arg]
        earlier += [f"n{n}:output:0" for n in range(number)]
        earlier += [x for each in function.node_def[:number] for x in each.input if x[-2:] == ":1"]
        node.input[rng.randrange(len(node.input))] = rng.choice(earlier)


def outcome(function, backend, args):
    token = tg.CancellationToken()
    try:
        executable = compile_function(function, backend)
        timer = threading.Timer(2, token.cancel)
        timer.start()
        try:
            with token:
                return executable(args)
        finally:
            timer.cancel()
    except Exception as error:
        return error


def trial(seed, originals, path):
    rng = random.Random(seed)
    serialized, arrays, version = rng.choice(
        originals[: len(PROGRAMS)] if seed < QUICK_SEEDS else originals
    )
    graph, data = GraphDef.FromString(serialized), bytearray(arrays)
    for _ in range(rng.choice([1, 1, 2])):
        mutate(graph, data, rng)
    path.write_bytes(
        b"".join(container.file_parts(graph.SerializeToString(), [memoryview(data)], version))
    )
    try:
        function = tg.load(path)._ir
    except FormatError:
        return "refused"
    values = np.random.default_rng(seed)
    args = [values.uniform(1, 2, shape) for shape in (40, rng.choice([6, 6, 9, 50]), (3, 5))]
    args.append(values.integers(0, 9, rng.choice([1, 4, 6])))
    args = [fenced(x, seed % 3) for x in args]
    if isinstance(got := outcome(function, "native", args), Exception):
        return "raised"
    if isinstance(expected := outcome(function, "numpy", args), Exception):
        # Native code may do without a temporary, or a result, that NumPy cannot allocate.
        assert isinstance(expected, MemoryError | tg.CancelledError), repr(expected)
        return "raised"
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-9)
    return "ran"


def main(folder, first, count):
    path, originals = Path(folder) / "mutant.tigon", []
    for program in PROGRAMS + MORE_PROGRAMS:
        tg.save(tg.function(program).get_concrete_function(*SPECS), path)
        originals.append(container.read_file(path))
    counts = collections.Counter()
    for seed in range(int(first), int(first) + int(count)):
        print(seed, file=sys.stderr, flush=True)
        counts[trial(seed, originals, path)] += 1
    print(*[counts[name] for name in ("refused", "raised", "ran")])


if __name__ == "__main__":
    main(*sys.argv[1:])
