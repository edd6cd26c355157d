"""Writes small random programs in the syntax that staging supports. Every one of them ends."""

import random

FLOATS, INTEGERS, NUMBERS = ["x", "y", "z"], ["n", "m"], ["count", "scale"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0
        self.in_helper = False

    def pick(self, *options):
        return self.random.choice(options)()

    def real(self, depth=2):
        if depth == 0:
            return self.pick(
                lambda: self.random.choice(FLOATS),
                lambda: self.random.choice(FLOATS),
                lambda: f"v[{self.integer(0)} % 3]",
            )

        def inner():
            return self.real(self.random.randrange(depth))

        return self.pick(
            lambda: f"({inner()} {self.random.choice('+-')} {inner()})",
            lambda: f"tg.tanh({inner()} * {inner()})",
            lambda: f"tg.sin({inner()} + {self.random.choice(NUMBERS)})",
            lambda: f"({inner()} * {self.random.uniform(-1, 1):.3f} + {self.integer(0)} % 3)",
            lambda: f"({inner()} if {self.test(0)} else {inner()})",
            lambda: f"{self.random.choice(['min', 'max'])}({inner()}, {inner()} + 0.0137)",
            lambda: f"tg.sum(tg.sin(v * {inner()}))",
            lambda: f"sum([tg.cos(t + {inner()}) for t in v])",
            lambda: (
                inner() if self.in_helper else f"helper({inner()}, y, {self.integer(0)} % 4, v)"
            ),
        )

    def integer(self, depth=1):
        name = self.random.choice(INTEGERS)
        if depth == 0:
            return name
        return self.pick(
            lambda: f"({name} * 3 + count) % 7",
            lambda: f"({name} // 2 + {self.integer(0)})  % 5",
            lambda: f"({name} if {self.test(0)} else {name} + 1)",
        )

    def test(self, depth=1):
        limit = f"{self.random.uniform(-1, 1):.4f}1"
        simple = [
            lambda: f"{self.real(0)} {self.random.choice('<>')} {limit}",
            lambda: f"{self.integer(0)} % {self.random.randint(2, 3)}",
            lambda: f"count {self.random.choice(['<', '>=', '=='])} {self.random.randint(0, 3)}",
            lambda: f"-1.03 < {self.real(0)} <= {limit}",
            lambda: f"{self.integer(0)} in (0, 3)",
        ]
        compound = [
            lambda: f"({self.test(0)} and {self.test(0)})",
            lambda: f"({self.test(0)} or not {self.test(0)})",
            lambda: f"(z := {self.real(1)}) > {limit}",
        ]
        return self.pick(*simple, *compound * (depth > 0))

    def assignment(self):
        return self.pick(
            lambda: f"{self.random.choice(FLOATS)} = {self.real()}",
            lambda: f"{self.random.choice(FLOATS)} += tg.sin({self.real(1)})",
            lambda: f"x, y = y, {self.real(1)}",
            lambda: f"{self.random.choice(INTEGERS)} = {self.integer()}",
            lambda: "count += 1",
            lambda: "scale = scale * 0.5 + count % 2",
            lambda: f"v = v.at[{self.integer(0)} % 3].set({self.real(1)})",
            lambda: f"box['total'] = box['total'] + tg.sin({self.real(1)})",
        )

    def block(self, depth, in_loop, may_jump=True):
        lines = []
        for _ in range(self.random.randint(1, 2 if depth < 2 else 4)):
            is_simple = depth == 0 or self.random.random() < 0.4
            lines += [self.assignment()] if is_simple else self.compound(depth - 1, in_loop)
        if may_jump and self.random.random() < 0.3:
            jumps = [f"return {self.real(1)}", *["break", "continue"] * 2 * in_loop]
            lines.append(self.random.choice(jumps))
        return [f"    {line}" for line in lines]

    def compound(self, depth, in_loop):
        def otherwise():
            return ["else:", *self.block(depth, in_loop)] if self.random.random() < 0.4 else []

        def loop(*header):
            return [*header, *self.block(depth, True, may_jump=False), *otherwise()]

        self.loops += 1
        fuel = f"fuel{self.loops}"
        return self.pick(
            lambda: [f"if {self.test()}:", *self.block(depth, in_loop), *otherwise()],
            lambda: [f"if {self.test()}:", *self.block(depth, in_loop), *otherwise()],
            lambda: loop(f"{fuel} = 0", f"while {fuel} < 3 and {self.test()}:", f"    {fuel} += 1"),
            lambda: loop(f"for i in range({self.integer(0)} % 4):", "    z = z + i * 0.1"),
            lambda: loop("for i in range(3):", "    z = z - i * 0.1"),
            lambda: loop("for i, t in enumerate(v):", "    y = tg.sin(y + t * i)"),
            lambda: [
                f"match {self.integer(0)} % 4:",
                "    case 0 | 3:",
                *[f"    {line}" for line in self.block(depth, in_loop)],
                f"    case 1 if {self.test(0)}:",
                *[f"    {line}" for line in self.block(depth, in_loop)],
            ],
        )

    def program(self):
        start = "    z, m, count, scale, box = x * y, n + 1, 0, 1.0, {'total': x * 0}"
        self.in_helper = True
        helper = [
            "def helper(x, y, n, v):",
            start,
            "    if n > 0:",
            f"        x = tg.sin(helper({self.real(1)}, x, n - 1, v))",
            *self.block(1, False, may_jump=False),
            f"    return {self.real(1)}",
        ]
        self.in_helper = False
        main = ["def main(x, y, n, v):", start, *self.block(2, False, may_jump=False)]
        end = "    return x + y * z + tg.sum(v) + m + count + scale + box['total']"
        return "\n".join(["import tigon as tg", *helper, *main, end, ""])


def random_program(seed):
    """The source of a module whose `main(x, y, n, v)` gives a float scalar."""
    return Writer(seed).program()
