"""Recursive TreeRNN: loss and gradient over 256 random binary trees. float32, hidden size 128.

Each tree has 8..40 leaves, and every subtree splits its leaves uniformly (default_rng(0), see
`inputs`). Nodes are stored in post-order in left/right/token[256, 79]; left < 0 marks a leaf.
h(leaf) = emb[token]; h(node) = tanh(concat(h(left), h(right)) @ W + b).
loss = mean over trees of (h(root) . u - y)^2. Result: (loss, dW, db, du); emb is fixed.

The `*_levels` peers are batched by hand and get their schedule for free, outside the timing.
`jax_levels` bakes the trees into the program, so a new batch of trees costs a new first call.
Tigon takes the trees as data.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.workloads import Target

TREES, NODES, H, VOCAB = 256, 79, 128, 1000
TOL = (1e-3, 1e-5)
FLOPS = 6129 * 3 * 2 * 2 * H * H  # Three products for each inner node.


def inputs():
    rng = np.random.default_rng(0)
    left, right = np.full((2, TREES, NODES), -1, np.int32)

    def grow(t, leaves, first):
        if leaves == 1:
            return first
        k = rng.integers(1, leaves)
        a = grow(t, k, first)
        b = grow(t, leaves - k, a + 1)
        left[t, b + 1], right[t, b + 1] = a, b
        return b + 1

    def normal(scale, *shape):
        return (scale * rng.standard_normal(shape)).astype(np.float32)

    root = np.array([grow(t, rng.integers(8, 41), 0) for t in range(TREES)], np.int32)
    token = rng.integers(0, VOCAB, (TREES, NODES)).astype(np.int32)
    return SimpleNamespace(
        left=left,
        right=right,
        root=root,
        token=token,
        emb=normal(1, VOCAB, H),
        y=normal(1, TREES),
        params=(normal(1 / 16, 2 * H, H), normal(0.1, H), normal(0.1, H)),
    )


def reference(d):
    W, b, u = (p.astype(np.float64) for p in d.params)
    loss, dW, db, du = 0.0, np.zeros_like(W), np.zeros_like(b), np.zeros_like(u)

    def encode(t, i):
        """Returns h and the function that propagates a gradient of h."""
        if d.left[t, i] < 0:
            return d.emb[d.token[t, i]], lambda g: None
        (hl, back_l), (hr, back_r) = encode(t, d.left[t, i]), encode(t, d.right[t, i])
        x = np.concatenate([hl, hr])
        h = np.tanh(x @ W + b)

        def back(g):
            g = g * (1 - h * h)
            dW[:] += np.outer(x, g)
            db[:] += g
            back_l(W[:H] @ g)
            back_r(W[H:] @ g)

        return h, back

    for t in range(TREES):
        h, back = encode(t, d.root[t])
        error = h @ u - d.y[t]
        loss += error**2 / TREES
        du += 2 * error / TREES * h
        back(2 * error / TREES * u)
    return loss, dW, db, du


def tigon(d):
    import tigon as tg

    emb = tg.asarray(d.emb)

    def squared_error(params, left, right, token, root, y):
        W, b, u = params

        def encode(i):
            if left[i] < 0:
                return emb[token[i]]
            return tg.tanh(tg.concat([encode(left[i]), encode(right[i])]) @ W + b)

        return (encode(root) @ u - y) ** 2

    errors = tg.batch(squared_error, in_axes=(None, 0, 0, 0, 0, 0))
    f = tg.function(tg.value_and_grad(lambda params, *trees: errors(params, *trees).mean()))
    params = tuple(map(tg.asarray, d.params))
    trees = [tg.asarray(x) for x in (d.left, d.right, d.token, d.root, d.y)]

    def call():
        loss, gradients = f(params, *trees)
        return loss.numpy(), *(g.numpy() for g in gradients)

    return call


def recursive_loss(d, emb, y, W, b, u, xp):
    left, right, token = d.left.tolist(), d.right.tolist(), d.token.tolist()

    def encode(t, i):
        if left[t][i] < 0:
            return emb[token[t][i]]
        return xp.tanh(xp.concat([encode(t, left[t][i]), encode(t, right[t][i])], 1) @ W + b)

    roots = xp.concat([encode(t, i) for t, i in enumerate(d.root.tolist())], 0)
    return ((roots @ u[:, None])[:, 0] - y) ** 2


def schedule(d):
    """Numbers the nodes by height. Returns leaf tokens, each level's child numbers, and roots."""
    levels, height = {}, {}
    for t in range(TREES):
        for i in range(d.root[t] + 1):
            kids = [] if d.left[t, i] < 0 else [(t, d.left[t, i]), (t, d.right[t, i])]
            height[t, i] = 1 + max((height[k] for k in kids), default=-1)
            levels.setdefault(height[t, i], []).append(((t, i), kids))
    levels = [levels[k] for k in sorted(levels)]
    number = {node: n for n, (node, _) in enumerate(e for level in levels for e in level)}
    return (
        np.array([d.token[node] for node, _ in levels[0]]),
        [np.array([number[k] for _, kids in level for k in kids]) for level in levels[1:]],
        np.array([number[t, i] for t, i in enumerate(d.root)]),
    )


def numpy_levels(d):
    """Batched and differentiated by hand: what is left when no framework is in the way."""
    (W, b, u), (tokens, levels, roots) = d.params, schedule(d)
    ends = np.cumsum([len(tokens)] + [len(kids) // 2 for kids in levels])
    h, dh = np.zeros((2, ends[-1], H), np.float32)

    def call():
        h[: ends[0]], tape, dW, db = d.emb[tokens], [], 0, 0
        for kids, lo, hi in zip(levels, ends, ends[1:], strict=False):
            x = h[kids].reshape(-1, 2 * H)
            h[lo:hi] = np.tanh(x @ W + b)
            tape.append((kids, lo, hi, x))
        error = h[roots] @ u - d.y
        dh[roots] = np.outer(2 / TREES * error, u)
        for kids, lo, hi, x in reversed(tape):
            g = dh[lo:hi] * (1 - h[lo:hi] ** 2)
            dW, db, dh[kids] = dW + x.T @ g, db + g.sum(0), (g @ W.T).reshape(-1, H)
        return np.mean(error**2), dW, db, 2 / TREES * error @ h[roots]

    return call


def pytorch(d, batched):
    import torch

    W, b, u = params = [torch.tensor(p, requires_grad=True) for p in d.params]
    emb, y, (tokens, levels, roots) = torch.tensor(d.emb), torch.tensor(d.y), schedule(d)
    rows, levels = emb.split(1), [torch.tensor(kids) for kids in levels]

    def by_level():
        h, end = torch.empty(int((d.root + 1).sum()), H), len(tokens)
        h[:end] = emb[tokens]
        for kids in levels:
            new = torch.tanh(torch.addmm(b, h.index_select(0, kids).view(-1, 2 * H), W))
            h[end : end + len(new)] = new
            end += len(new)
        return (h[roots] @ u - y) ** 2

    def call():
        loss = (by_level() if batched else recursive_loss(d, rows, y, *params, torch)).mean()
        return loss.item(), *(g.numpy() for g in torch.autograd.grad(loss, params))

    return call


def tf_eager(d):
    import tensorflow as tf

    params, rows = [tf.Variable(p) for p in d.params], tf.split(d.emb, VOCAB)

    def call():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(recursive_loss(d, rows, d.y, *params, tf))
        return loss.numpy(), *(g.numpy() for g in tape.gradient(loss, params))

    return call


def jax(d, batched):
    import jax
    import jax.numpy as jnp

    tokens, levels, roots = schedule(d)

    def by_level(W, b, emb, *_):
        h, end = (
            jnp.zeros((int((d.root + 1).sum()), H)).at[: len(tokens)].set(emb[tokens]),
            len(tokens),
        )
        for kids in levels:
            new = jnp.tanh(h[kids].reshape(-1, 2 * H) @ W + b)
            h, end = h.at[end : end + len(new)].set(new), end + len(new)
        return h[roots]

    def padded(W, b, emb, *trees):
        """Takes the trees as data, at the price of computing all 79 slots of every tree."""

        def one(left, right, token, root):
            def visit(i, h):
                new = jnp.tanh(jnp.concatenate([h[left[i]], h[right[i]]]) @ W + b)
                return h.at[i].set(jnp.where(left[i] < 0, emb[token[i]], new))

            return jax.lax.fori_loop(0, NODES, visit, jnp.zeros((NODES, H)))[root]

        return jax.vmap(one)(*trees)

    def loss(params, *data):
        W, b, u = params
        return jnp.mean(((by_level if batched else padded)(W, b, *data) @ u - d.y) ** 2)

    f = jax.jit(jax.value_and_grad(loss))
    args = jax.device_put((d.params, d.emb, d.left, d.right, d.token, d.root))
    return lambda: tuple(np.asarray(a) for a in jax.tree.leaves(f(*args)))


PEERS = {
    "tigon": tigon,
    "torch_eager": partial(pytorch, batched=False),
    "tf_eager": tf_eager,
    "jax_padded": partial(jax, batched=False),
    "torch_levels": partial(pytorch, batched=True),
    "jax_levels": partial(jax, batched=True),
    "numpy_levels": numpy_levels,
}
ON_REQUEST = ["tf_eager"]
TARGETS = [Target(20, "torch_eager"), Target(1 / 1.5, "jax_levels"), Target(1, "numpy_levels")]
