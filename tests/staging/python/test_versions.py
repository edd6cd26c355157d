"""What differs between versions of Python. Each case is held against the running one."""

import copy
import dataclasses
import functools
import heapq
import math
import runpy
import sys
import textwrap

import numpy as np
import pytest
from support import BACKENDS

import tigon as tg
from tigon.staging.dispatch.cache import TraceCache
from tigon.staging.trace.eager_needs import needs_of

ARRAYS = ([3.0, 1.0, 2.0, 7.0], [-1.0, 5.0, 2.0, 4.0], [0.5, 9.0, 1.0])


def since(minor):
    return pytest.mark.skipif(sys.version_info < (3, minor), reason=f"new in Python 3.{minor}")


@pytest.fixture
def check(monkeypatch):
    """Results must agree to the last digit, and no call may fall back unless that is expected."""
    reasons = []
    monkeypatch.setattr(TraceCache, "note_eager_call", lambda _, why: reasons.append(why))

    def check(f, backend="numpy", falls_back=False):
        staged = tg.jit(f, backend=backend)
        for values in ARRAYS:
            assert repr(staged(np.array(values))) == repr(f(np.array(values)))
        assert bool(reasons) == falls_back, reasons

    return check


@pytest.fixture
def defined(tmp_path):
    """The `f` of a text that older versions cannot parse."""

    def defined(text):
        (path := tmp_path / "newer.py").write_text(textwrap.dedent(text))
        return runpy.run_path(str(path))["f"]

    return defined


@pytest.mark.parametrize("backend", BACKENDS)
def test_sum_of_python_floats(check, backend):
    def f(a):
        x = float(a[0])
        return (
            sum([1e100, x, -1e100]),
            sum([0.1] * 10),
            sum([1e100, 1, x, -1e100]),
            sum([1e100, x, -1e100, a[1], 1e100, x, -1e100]),
            sum([x, math.inf, 1.0]),
            sum([-0.0, -0.0 * abs(x)], -0.0),
            sum([1e100, a[0], -1e100]),
        )

    check(f, backend)


@since(12)
@pytest.mark.parametrize("backend", BACKENDS)
def test_sum_in_a_staged_loop_is_compensated(check, backend):
    def f(a):
        trips, x = int(abs(a[0]) * 100), float(a[1])
        cancelled = sum(1e100 if i == 0 else -1e100 if i == trips else x for i in range(trips + 1))
        return cancelled, sum(0.1 for _ in range(trips)), sum(float(y) / 3 for y in a if y > 0)

    check(f, backend)


def test_the_derivative_of_a_sum_of_python_floats():
    slope = tg.jit(tg.grad(lambda x: sum(math.sin(k * x) for k in range(4))), backend="numpy")
    assert slope(0.3) == pytest.approx(sum(k * math.cos(k * 0.3) for k in range(4)))


@since(12)
def test_sumprod(check):
    def f(a):
        x = float(a[0])
        return math.sumprod([1e100, x, -1e100], [1.0, 2.0, 1.0]), math.sumprod(a, a)

    check(f)


@since(12)
def test_nextafter_with_steps(check):
    check(lambda a: math.nextafter(a[0], 9, steps=3), falls_back=True)


@since(13)
@pytest.mark.parametrize("backend", BACKENDS)
def test_fma_rounds_once(check, backend):
    def f(a):
        x = float(a[0]) / 7
        return math.fma(x, x, -(x * x))

    check(f, backend)


@since(13)
def test_fma_is_batched_and_differentiated():
    slope = tg.grad(lambda x: math.fma(x, 3 * x, x))
    assert slope(2.0) == 13
    assert tg.batch(slope, backend="numpy")(np.array([1.0, 2.0])).tolist() == [7, 13]


@pytest.mark.parametrize(
    "f",
    [
        *(math.sqrt, math.log, math.log1p, math.log2, math.acos, math.acosh, math.atanh),
        *(math.gamma, math.lgamma, lambda x: math.sin(x * math.inf), lambda x: math.pow(x, 0.5)),
        lambda x: max(y for y in (x, x) if y > 0),
    ],
)
def test_errors_have_pythons_words(f):
    with pytest.raises(ValueError) as plain:
        f(-3.0)
    with pytest.raises(ValueError) as staged:
        tg.jit(lambda x: f(x), backend="numpy")(np.float64(-3.0))
    assert str(staged.value) == str(plain.value).partition(", got")[0]


def test_a_comprehensions_target_is_not_the_variable_of_its_name(check):
    def in_a_branch(a):
        x = a[0]
        if x > 0:
            readers = [lambda: x for x in range(3)]  # noqa: B023
            doubled = [(last := x * 2 if x > 1 else x) for x in (1, 2)]
            x = x + readers[0]() + doubled[0] + last
        return x

    def in_a_lambda(a):
        x = a[0]
        return (lambda: ([(y := k) + (x if x > 1 else 0) for k, x in ((1, 2), (3, 4))], x, y))()

    check(in_a_branch)
    check(in_a_lambda)


def test_an_array_that_is_bound_beside_another_name_may_be_updated():
    def f(x):
        total, other = np.zeros(2), 1
        view = total
        total += x
        return np.sum(view * other)

    assert needs_of(f, (), {}).arrays
    assert tg.grad(f)(1.0) == 2


@since(12)
def test_type_parameters_and_aliases(check, defined):
    text = """
    T = 3
    class Box[U]:
        def __init__(self, value: U):
            self.__value = value
        def scaled[V](self, by: V) -> U:
            return self.__value * by if self.__value > 1 else self.__value

    def f[W](a: W) -> W:
        def inner[X: (int, float)](x: X, by: X = 2) -> X:
            return x * by if x > 0 else x * len(X.__name__ + W.__name__)
        if a[0] > 0:
            type Rows[T] = list[T]
            return inner(a[1]) * T
        return Box(a[1]).scaled(T)
    """
    check(defined(text))


@dataclasses.dataclass
class Size:
    value: float

    def __post_init__(self):
        if self.value < 0:
            self.value = -self.value


@since(13)
def test_copy_replace(check):
    check(lambda a: copy.replace(Size(a[1]), value=a[0]).value)


@since(14)
def test_annotations_that_name_nothing(check, defined):
    text = """
    import dataclasses, tigon as tg

    @dataclasses.dataclass
    class Node:
        value: Later
        children: list[Later] = dataclasses.field(default_factory=list)

    def doubled(n: Later, x: Later) -> Later:
        return x if n <= 0 else doubled(n - 1, x=2 * x)

    def f(a: Later) -> Later:
        def inner(x: Later) -> Later:
            return x if x > 0 else -x
        return doubled(Node(a[0]).value, x=inner(a[1]))
    """
    check(defined(text))


@since(14)
def test_a_custom_gradient_whose_annotations_name_nothing(defined):
    text = """
    import tigon as tg

    @tg.custom_gradient
    def f(x: Later) -> Later:
        def backward(g: Later) -> Later:
            return 3 * g
        return x, backward
    """
    f = defined(text)
    assert tg.grad(f)(1.0) == tg.jit(tg.grad(f), backend="numpy")(1.0) == 3


@since(14)
def test_template_strings(check, defined):
    check(defined("def f(a): return a[0] * t'{2 + 1:>{4}} times'.values[0]"))
    check(defined("def f(a): return t'twice is {2 * a[0]}'"), falls_back=True)


@since(14)
def test_new_functions_of_python_3_14(check):
    def by_placeholder(a):
        return functools.partial(lambda x, y: x if x > y else y, functools.Placeholder, a[1])(a[0])

    def largest(a):
        heap = []
        for x in a:
            if x > 0:
                heapq.heappush_max(heap, x)
        return heapq.heappop_max(heap)

    check(lambda a: (float.from_number(a[0]), complex.from_number(a[1])))
    check(by_placeholder)
    check(largest, falls_back=True)


@since(14)
def test_a_singledispatchmethod_is_converted(check):
    class Clip:
        least = 0.75

        @functools.singledispatchmethod
        def of(self, x):
            return x if x > self.least else np.float64(self.least)

        @of.register
        def _(self, x: str):
            return len(x)

    def f(a):
        return clip.of(a[0]) + clip.of("abc")

    clip = Clip()
    check(f)
    staged, a = tg.jit(f, backend="numpy"), np.zeros(1)
    for clip.least in (1.0, 2.0):
        assert staged(a) == f(a)
    clip = Clip()
    assert staged(a) == f(a)
