"""Random nests of loops over elements and slices, for `test_loop_planning.py`.

Their indices are sums of counters and arguments. They may count from the end, leave their arrays,
and make one trip depend on another.
"""

import random

import numpy as np

_PARAMETERS = "a, b, u, v, small, n, m"


class _Writer:
    def __init__(self, seed):
        self.rng, self.counters, self.lines = random.Random(seed), [], []
        self.risk = self.rng.choice([0, 0.03, 0.15])

    def pick(self, *options):
        return self.rng.choice(options)

    def index(self):
        if not self.counters or self.rng.random() < 0.1:
            return self.pick("0", "1", "-1", "m", "n - 1")
        i, j = self.pick(*self.counters, self.counters[-1]), self.pick(*self.counters)
        if self.rng.random() < self.risk:
            return self.pick(f"{i} + {j}", f"{i} - {j}", f"2 * {i}", f"{i} - 3", f"{i} + n")
        near = f"{i} + 1", f"{i} - 1", f"n - {i}", f"{i} // 2", f"({i} + {j}) % n", f"min({i}, m)"
        return self.pick(i, i, i, self.pick(*near))

    def element(self):
        name = self.pick("a", "a", "b", "u", "v", "small")
        if name == "small":
            return f"small[({self.index()}) % 12]"
        return (
            f"{name}[{self.index()}, {self.index()}]" if name < "c" else f"{name}[{self.index()}]"
        )

    def slices(self):
        """Two or three of one length."""
        i = self.index()
        return self.pick(
            [":"],
            ["1:-1", "2:", ":-2"],
            [f":{i}"],
            [f"{i}:"],
            [f"{i}:{i} + 2", "1:3"],
            ["::2"],
            [":", "::-1"],
            [f"{i}:n"],
        )

    def line(self, slices):
        part, i = self.pick(*slices), self.index()
        return self.pick(f"a[{i}, {part}]", f"a[{part}, {i}]", f"b[{i}, {part}]", f"u[{part}]")

    def number(self):
        x, y, parts = self.element(), self.element(), self.slices()
        product = f"({self.line(parts)} @ {self.line(parts)}) % 7"
        return self.pick(
            x, f"({x} + {y}) % 11", f"max({x}, {y})", f"{x} + 1", product, self.index()
        )

    def test(self):
        return self.pick(
            f"{self.index()} < {self.index()}",
            f"{self.element()} > 4",
            f"{self.index()} != {self.index()} and {self.element()} < 8",
        )

    def simple(self):
        parts = self.slices()
        target, x, y = (self.line(parts) for _ in range(3))
        return self.pick(
            *[f"{self.element()} = {self.number()}"] * 3,
            f"{self.element()} += {self.pick('1', '2')}",
            f"{target} = {self.pick(x, f'({x} + {y}) % 13', f'{x} + 1', self.number())}",
            f"{target} += {x} % 3",
            f"total {self.pick('+=', '-=')} {self.number()}",
            self.pick("count += 1", "count += 2", "count -= 1", f"count += {self.index()}"),
            f"best = max(best, int({self.element()}))",
            self.pick("a, b = b.copy(), a.copy()", "v = u.copy()", "count = 0", "v[0] = total"),
        )

    def block(self, depth, loops):
        for _ in range(self.pick(1, 1, 2)):
            chance = self.rng.random()
            if loops and (chance < 0.6 or not self.counters):
                self.loop(depth, loops - 1)
            elif chance > 0.85 and depth < 5:
                self.add(depth, f"if {self.test()}:")
                self.block(depth + 1, loops)
            else:
                self.add(depth, self.simple())

    def loop(self, depth, loops):
        name, outer = "ijk"[len(self.counters)], self.pick("n", *self.counters)
        bounds = self.pick(
            *("n", "1, n", "len(u) - 1", "1, len(a) - 1", "n - 1, -1, -1", "1, n, 2", "m, n"),
            *(outer, f"{outer}, n", f"{outer} + 1, n"),
        )
        is_while = self.rng.random() < 0.15
        if is_while:
            start, test, step = self.pick(("1", "< n", "+= 1"), (outer, ">= 0", "-= 1"))
            self.add(depth, f"{name} = {start}")
            self.add(depth, f"while {name} {test}:")
        else:
            self.add(depth, f"for {name} in range({bounds}):")
        self.counters.append(name)
        self.block(depth + 1, loops)
        if is_while:
            self.add(depth + 1, f"{name} {step}")
        elif self.rng.random() < 0.1:
            self.add(depth + 1, f"if {self.element()} == 9: break")
        self.counters.pop()

    def add(self, depth, text):
        self.lines.append("    " * depth + text)


def source(seed):
    writer = _Writer(seed)
    writer.block(1, writer.pick(1, 2, 2, 3))
    start = f"def f({_PARAMETERS}):\n    total, count, best = 0.0, 0, 0\n"
    return start + "\n".join(writer.lines) + "\n    return total, count, best, a, b, v\n"


def arguments(seed, size):
    """Small whole numbers, so that sums are exact in any order."""
    rng = np.random.default_rng([seed, size])
    shapes = (size, size), (size, size), size, size, 12
    arrays = [rng.integers(0, 10, shape).astype(float) for shape in shapes]
    return *arrays, size - int(rng.choice([1, 1, 2, 5])), int(rng.choice([0, 1, 3, -2]))
