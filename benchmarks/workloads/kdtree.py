"""Nearest neighbours in a k-d tree: nested loops, gathers, and a stack for each member.

65,535 uniform float32 points in 3-D lie in a heap, with a point and an axis at each node. The
search keeps the far children on a stack. Result: the node nearest to each of 65,536 unsorted
queries. Rounding may break a tie, so 99.99% must match.
"""

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import Target

NODES, STACK = 2**16 - 1, 20


def inputs():
    rng = np.random.default_rng(0)
    groups = rng.random((1, NODES, 3), np.float32)
    points, axes = [], []
    while groups.shape[1]:
        axis = np.ptp(groups, axis=1).argmax(1)
        order = np.take_along_axis(groups, axis[:, None, None], 2).argsort(1)
        groups, m = np.take_along_axis(groups, order, 1), groups.shape[1] // 2
        points.append(groups[:, m]), axes.append(axis)
        groups = np.stack([groups[:, :m], groups[:, m + 1 :]], 1).reshape(2 * len(groups), m, 3)
    queries = rng.random((2**16, 3), np.float32)
    return queries, np.concatenate(points), np.concatenate(axes).astype(np.int32)


def reference(data):
    from scipy.spatial import cKDTree

    return cKDTree(data[1]).query(data[0])[1]


def agrees(got, expected):
    return np.mean(got == expected) >= 0.9999


def tigon(data):
    import tigon as tg

    def nearest(q, points, axes):
        nodes, bounds = tg.zeros(STACK, dtype=tg.int32), tg.zeros(STACK, dtype=tg.float32)
        top, arg = tg.asarray(1, tg.int32), tg.asarray(-1, tg.int32)
        best = tg.asarray(1e30, tg.float32)
        while top > 0:
            top -= 1
            node = nodes[top]
            if bounds[top] < best:
                while node < NODES:
                    x, y, z = q[0] - points[node, 0], q[1] - points[node, 1], q[2] - points[node, 2]
                    d = x * x + y * y + z * z
                    if d < best:
                        best, arg = d, node
                    axis = axes[node]
                    gap = x if axis == 0 else y if axis == 1 else z
                    side = tg.astype(gap > 0, tg.int32)
                    nodes = nodes.at[top].set(2 * node + 2 - side)
                    bounds = bounds.at[top].set(gap * gap)
                    top += 1
                    node = 2 * node + 1 + side
        return arg

    f, data = tg.batch(nearest, (0, None, None)), [tg.asarray(a) for a in data]
    return lambda: f(*data).numpy()


PEERS = {"tigon": tigon, **batch_peers("kdtree")}
TARGETS = [Target(1, "numba")]
