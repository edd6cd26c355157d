"""A ray tracer with vector and material classes, which walks a tree of boxes with a stack.

200 spheres, matte or mirrors, and 128 x 128 rays of up to three bounces. Result: their brightness.
"""

import math

import numpy as np

from benchmarks.workloads import Target

BOUNCES = 3
TOL = (1e-6, 1e-9)


class Vector:
    def __init__(self, x, y, z):
        self.x, self.y, self.z = x, y, z

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other):
        return Vector(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, scale):
        return Vector(self.x * scale, self.y * scale, self.z * scale)

    def dot(self, other):
        return self.x * other.x + self.y * other.y + self.z * other.z


class Matte:
    def __init__(self, shade):
        self.shade = shade

    def light(self, normal):
        return self.shade * max(normal.y, 0.1), 0.0


class Mirror:
    def __init__(self, share):
        self.share = share

    def light(self, normal):
        return 0.0, self.share


class Sphere:
    def __init__(self, centre, radius, material):
        self.centre, self.radius, self.material = centre, radius, material

    def distance(self, origin, direction):
        offset = self.centre - origin
        along = offset.dot(direction)
        square = self.radius**2 - offset.dot(offset) + along * along
        return along - math.sqrt(square) if square > 0 else math.inf


class Box:
    def __init__(self, spheres, axis=0):
        ends = np.array([[*vars(x.centre).values(), x.radius] for x in spheres])
        self.low = Vector(*(ends[:, :3] - ends[:, 3:]).min(axis=0).tolist())
        self.high = Vector(*(ends[:, :3] + ends[:, 3:]).max(axis=0).tolist())
        self.sphere, self.left, self.right = spheres[0], None, None
        if half := len(spheres) // 2:
            ordered = [spheres[n] for n in np.argsort(ends[:, axis])]
            self.left, self.right = Box(ordered[:half], 1 - axis), Box(ordered[half:], 1 - axis)

    def is_met(self, origin, inverse, limit):
        low, high, near = self.low - origin, self.high - origin, 0.0
        for a, b, k in (
            (low.x, high.x, inverse.x),
            (low.y, high.y, inverse.y),
            (low.z, high.z, inverse.z),
        ):
            near, limit = max(near, min(a * k, b * k)), min(limit, max(a * k, b * k))
        return near <= limit


def nearest(scene, origin, direction):
    inverse = Vector(1 / direction.x, 1 / direction.y, 1 / direction.z)
    found, limit, stack = None, math.inf, [scene]
    while stack:
        box = stack.pop()
        if not box.is_met(origin, inverse, limit):
            continue
        if box.left is not None:
            stack.extend([box.left, box.right])
        elif 1e-6 < (distance := box.sphere.distance(origin, direction)) < limit:
            found, limit = box.sphere, distance
    return found, limit


def brightness(scene, u, v):
    origin, direction = Vector(0.0, 0.0, 0.0), Vector(u, v, 1.0) * (u * u + v * v + 1) ** -0.5
    total, share = 0.0, 1.0
    for _ in range(BOUNCES):
        sphere, distance = nearest(scene, origin, direction)
        if sphere is None:
            return total + share * (0.5 + 0.5 * direction.y)
        origin = origin + direction * distance
        normal = (origin - sphere.centre) * (1 / sphere.radius)
        own, reflected = sphere.material.light(normal)
        total, share = total + share * own, share * reflected
        if share == 0:
            break
        direction = direction - normal * (2 * direction.dot(normal))
    return total


def inputs(count=200, side=128):
    rows = np.random.default_rng(0).uniform((-5, -5, 8, 0.2, 0.5), (5, 5, 12, 0.6, 0.9), (count, 5))
    spheres = [
        Sphere(Vector(x, y, z), radius, (Matte, Mirror)[n % 2](shade))
        for n, (x, y, z, radius, shade) in enumerate(rows.tolist())
    ]
    u, v = np.meshgrid(*[np.linspace(-0.5, 0.5, side)] * 2)
    return Box(spheres), u.ravel(), v.ravel()


def python(data):
    scene, us, vs = data
    return lambda: np.array([brightness(scene, *ray) for ray in zip(us, vs, strict=True)])


def reference(data):
    return python((data[0], data[1][:512], data[2][:512]))()


def tigon(data):
    import tigon as tg

    f = tg.batch(brightness, in_axes=(None, 0, 0))
    return lambda: f(*data).numpy()


def _rows(box, rows):
    """Low, high, centre, radius, whether it is a mirror, its shade, left and right."""
    position, sphere = len(rows), box.sphere
    rows.append([x for part in (box.low, box.high, sphere.centre) for x in vars(part).values()])
    material = isinstance(sphere.material, Mirror), *vars(sphere.material).values()
    children = [_rows(child, rows) if child else -1 for child in (box.left, box.right)]
    rows[position] += [sphere.radius, *material, *children]
    return position


def numba(data):
    """The scene is a table that is made beforehand, and vectors are tuples."""
    from numba import njit, prange

    _rows(data[0], rows := [])
    table = np.array(rows)

    @njit
    def dot(a, b):
        return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]

    @njit
    def moved(a, b, scale):
        return a[0] + b[0] * scale, a[1] + b[1] * scale, a[2] + b[2] * scale

    @njit
    def nearest(table, origin, direction, stack):
        inverse = 1 / direction[0], 1 / direction[1], 1 / direction[2]
        found, limit, top, stack[0] = -1, np.inf, 1, 0
        while top:
            top -= 1
            n, near, far = stack[top], 0.0, limit
            for k in range(3):
                a, b = (
                    (table[n, k] - origin[k]) * inverse[k],
                    (table[n, 3 + k] - origin[k]) * inverse[k],
                )
                near, far = max(near, min(a, b)), min(far, max(a, b))
            if near <= far and table[n, 12] >= 0:
                stack[top], stack[top + 1], top = table[n, 12], table[n, 13], top + 2
            elif near <= far:
                offset = moved((table[n, 6], table[n, 7], table[n, 8]), origin, -1.0)
                along = dot(offset, direction)
                square = table[n, 9] ** 2 - dot(offset, offset) + along * along
                if square > 0 and 1e-6 < along - math.sqrt(square) < limit:
                    found, limit = n, along - math.sqrt(square)
        return found, limit

    @njit(parallel=True)
    def f(table, us, vs):
        out = np.zeros(len(us))
        for i in prange(len(us)):
            origin, share, stack = (0.0, 0.0, 0.0), 1.0, np.empty(64, np.int64)
            direction = moved(origin, (us[i], vs[i], 1.0), (us[i] ** 2 + vs[i] ** 2 + 1) ** -0.5)
            for _ in range(BOUNCES):
                n, distance = nearest(table, origin, direction, stack)
                if n < 0:
                    out[i] = share * (0.5 + 0.5 * direction[1])
                    break
                origin = moved(origin, direction, distance)
                offset = moved(origin, (table[n, 6], table[n, 7], table[n, 8]), -1.0)
                normal = moved((0.0, 0.0, 0.0), offset, 1 / table[n, 9])
                if not table[n, 10]:
                    out[i] = share * table[n, 11] * max(normal[1], 0.1)
                    break
                share *= table[n, 11]
                direction = moved(direction, normal, -2 * dot(direction, normal))
        return out

    return lambda: f(table, data[1], data[2])


PEERS = {"tigon": tigon, "python": python, "numba": numba}
TARGETS = [Target(1, "numba")]
