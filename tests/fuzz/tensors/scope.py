"""The types of generated code, and what that code may use at one point of a program."""

import dataclasses
import itertools
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Type(NamedTuple):
    dtype: str
    shape: tuple[int, ...] = ()
    weak: bool = False  # A Python number.

    @property
    def kind(self):
        """NumPy's, but unsigned integers count as signed."""
        return np.dtype(self.dtype).kind.replace("u", "i")

    def shaped(self, *shape):
        return Type(self.dtype, shape)

    def of(self, dtype):
        return Type(dtype, self.shape)


BOOL, INDEX = Type("bool"), Type("int64")
PYTHON_BOOL, PYTHON_INT, PYTHON_FLOAT = (Type(d, weak=True) for d in ("bool", "int64", "float64"))

# The share of programs that may use each. Few features at a time meet each other more often.
FEATURES = {
    "calls": 0.45,
    "custom": 0.15,
    "dead_ends": 0.1,
    "draws": 0.15,
    "empty": 0.08,
    "errors": 0.15,
    "indexing": 0.6,
    "large": 0.12,
    "matmul": 0.4,
    "mixed": 0.45,
    "numbers": 0.4,
    "prints": 0.08,
    "ragged": 0.15,
    "singular": 0.3,
    "transforms": 0.15,
    "variables": 0.25,
}
_SMALL_SIZES = [0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7, 8, 9, 16, 17, 18, 33]
_NARROW_INTEGERS = ["int32", "int32 uint32", "int8", "int8 uint8", "uint8", "uint32"]
_LARGE_SIZES = [(37, 37), (3, 4099), (131, 9), (67, 300), (259, 131), (1, 1031), (129, 64)]
_LARGE_SIZES += [(2, 146), (34, 65)]


class Module:
    """What is chosen once for a program, and its top-level definitions so far."""

    def __init__(self, seed, attempt, without):
        rng = random.Random(seed)  # The same in each attempt, or long features would be rare.
        self.features = {name for name, share in FEATURES.items() if rng.random() < share}
        self.features -= set(without)
        if "empty" in self.features:  # With no member, the results' shapes must follow from types.
            self.features -= {"dead_ends", "ragged"}
            self.features -= {"numbers"} if "errors" in self.features else set()
        is_large = "large" in self.features
        self.sizes = rng.choice(_LARGE_SIZES) if is_large else rng.choices(_SMALL_SIZES, k=2)
        self.floats = [rng.choice(["float64", "float64", "float32"])]
        self.integers = ["int64"]
        if "mixed" in self.features:
            self.floats = ["float64", "float32"]
            self.integers += rng.choice(_NARROW_INTEGERS).split()
        self.random = random.Random(f"{seed} {attempt}")
        self.definitions, self.constants, self.variables, self.helpers = [], {}, {}, []
        self.helpers_left = 2
        self._numbers = itertools.count()

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def data(self, type):
        """An expression for values that `inputs.data` makes."""
        weak = ", weak=True" * type.weak
        return f"data({self.random.randrange(10**6)}, {type.dtype!r}, {type.shape}{weak})"

    def constant(self, type):
        if type not in self.constants:
            self.constants[type] = self.name("C")
            self.definitions.append(f"{self.constants[type]} = {self.data(type)}")
        return self.constants[type]

    def variable(self, type):
        if type not in self.variables:
            self.variables[type] = self.name("V")
            self.definitions.append(f"{self.variables[type]} = tg.Variable({self.data(type)})")
        return self.variables[type]


@dataclasses.dataclass
class Scope:
    module: Module
    names: dict[str, Type]
    assignable: list[str]
    leave: Callable[["Scope"], str] | None = None  # Writes what the function returns.
    in_loop: bool = False
    may_write: bool = False  # To outer variables. The members of a batch may only add.
    recursions: tuple = ()  # The enclosing functions that may be called with `depth - 1`.

    def inner(self, names=(), **changes):
        names = {**self.names, **dict(names)}
        return dataclasses.replace(self, names=names, assignable=[*self.assignable], **changes)

    def has(self, feature):
        return feature is None or feature in self.module.features

    def chance(self, share):
        return self.module.random.random() < share

    def pick(self, *options):
        return self.module.random.choice(options)

    def size(self):
        return self.pick(*self.module.sizes)

    def dtype(self, kinds="fffffiib"):
        module = self.module
        return self.pick(
            *{"f": module.floats, "i": module.integers, "b": ["bool"]}[self.pick(*kinds)]
        )

    def type(self, kinds="fffffiib"):
        a, b = self.module.sizes
        shapes = [(), (), (), (), (a,), (a,), (b,), (b,), (a, b), (a, b), (b, a), (2, a, b)]
        return Type(self.dtype(kinds), self.pick(*shapes))


class Grammar:
    """Weighted rules. One that does not fit gives None, and another is drawn."""

    def __init__(self):
        self._rules = []

    def rule(self, weight, feature=None):
        def register(f):
            self._rules.append((f, weight, feature))
            return f

        return register

    def __call__(self, scope, *args):
        rules = [(f, weight) for f, weight, feature in self._rules if scope.has(feature)]
        # By name, so that a seed's program does not depend on the order of imports.
        functions, weights = zip(*sorted(rules, key=lambda rule: rule[0].__name__), strict=True)
        while True:
            (f,) = scope.module.random.choices(functions, weights)
            if (text := f(scope, *args)) is not None:
                return text
