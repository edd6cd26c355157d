"""Each function here must give its eager answer when staged, for each of its arguments."""

import contextlib
import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg

CASES = []


def case(*arguments):
    def register(f):
        CASES.append(pytest.param(f, arguments, id=f.__name__))
        return f

    return register


VECTORS = ([3.0, -1.0, 4.0, 1.5], [-2.0, 0.5, -7.0, 9.0])


@case(-2.0, 0.5, 3.0)
def early_returns(x):
    if x < 0:
        if x < -1:
            return x * 0
        x = x + 1
    elif x > 2:
        return -x
    return x * 2


@case(0, 3, 9, 20)
def break_continue_else(n):
    total = 0
    for i in range(n):
        if i % 3 == 0:
            continue
        if total > 30:
            break
        total += i
    else:
        total = -total
    return total


@case(1, 6, 7, 49)
def return_from_nested_loops(n):
    a = 2
    while a < n:
        for b in range(2, n):
            if a * b == n:
                return a, b
        a += 1
    return 1, n


@case(0.3, 70.0)
def do_while(x):
    while True:
        half = x / 2
        if half < 1:
            return half
        x = half


@case(0.3, 70.0)
def endless_counter(x):
    for step in itertools.count(1):
        x = x / step
        if x < 1:
            break
    return x, step


@case(*VECTORS)
def break_out_of_a_python_list(v):
    total = v[0]
    for name, weight in [("a", 1.0), ("bb", -2.0), ("ccc", 0.5)]:
        total = total + weight * v[len(name)]
        if total < 0:
            break
    return total


@case(-1, 0, 2, 5)
def operators_short_circuit(i):
    v = tg.asarray([5.0, -3.0, 8.0])
    inside = 0 <= i < 3
    return (v[i] if inside and not v[i] < 0 else -1.0), i or 7, i and i + 1


@case(2.0, -2.0)
def name_bound_in_one_branch(x):
    if x > 0:
        bonus = x * 10
    for i in range(int(abs(x))):
        last = x + i
    return last + bonus if x > 0 else last


@case(1, 4)
def none_until_first_pass(n):
    best = previous = None
    for i in range(n):
        value = tg.sin(tg.asarray(i * 1.3))
        change = 0.0 if previous is None else value - previous
        best = value if best is None else max(best, value + change)
        previous = value
    return best


@case(1, 3)
def accumulators_that_start_as_zero(n):
    vector, some, real = 0, 0, 0
    for i in range(n):
        vector = vector + tg.ones(3) * i
        if i % 2 == 0:
            some += vector
        real += tg.sum(some * 0.5)
    return vector, some, real


@case(1, 5, 30)
def list_filled_in_a_loop(n):
    seen, x = [tg.asarray(1.0)], tg.asarray(2.0)
    for i in range(n):
        x = x * 0.9 + seen[-1]
        if i % 3 != 1:
            seen.append(tg.sin(x))
    return tg.sum(tg.stack(seen)), len(seen), seen[0], sum(value * 2 for value in seen)


@case(*VECTORS)
def comprehensions(v):
    positive = [x * 2 for x in v if x > 0]
    table = {name: v[i] for i, name in enumerate("ab")}
    return sum(positive), table, [a * b for a, b in zip(v, reversed(v), strict=True)]


@case(*VECTORS)
def builtins_on_tensors(v):
    lowest = min(v)
    numbers = int(lowest), round(float(v[3])), float(max(v[0], 0, v[1])), bool(v[0] > 0), len(v)
    return numbers, any(x > 8 for x in v), all(x > -2 for x in v), divmod(int(v[0]), 2), v[0].item()


@case(0.25, 2.5)
def math_module(x):
    return math.sqrt(x) + math.log(x, 2) + math.atan2(x, 1), math.floor(x), math.isnan(x)


@case(5.0, 0.1)
def walrus(x):
    while (y := x / 2) > 1 and (z := y - 0.1) > 0:
        x = z
    return x, y


@case(0, 1, 2, 3, 8)
def match_statement(n):
    match n:
        case 0 | 1:
            return n + 10
        case other if other % 2:
            return other * 2
        case 2:
            n = n + 1
    match (n, "unit"):
        case (count, "unit"):
            return -count


@case(0, 4)
def closures(n):
    total = tg.asarray(0.0)

    def add(amount):
        nonlocal total
        if amount > 1:
            total = total + amount

    def apply(f, times):
        for i in range(times):
            f(i)

    apply(add, n)
    return (lambda: total * 2)()


@case(0, 5)
def recursion_in_a_closure(n):
    weight, calls = tg.asarray(0.5), 0

    def descend(k, depth=0):
        nonlocal calls
        calls += 1
        return depth * weight if k <= 0 else descend(k - 1, depth=depth + 1) + descend(k - 2, depth)

    return descend(n), calls


@case(*VECTORS)
def recursion_that_python_values_end(v):
    def decide(node):
        if not isinstance(node, tuple):
            return node
        feature, left, right = node
        return decide(left) if v[feature] < 1 else decide(right)

    def layers(x, i):
        return x if i == 3 or x > 20 else layers(x * [2, 3, 4][i], i + 1)

    return decide((0, (1, 1.0, 2.0), (2, 3.0, (3, 4.0, 5.0)))), layers(v[0], 0)


class Base:
    def step(self, x):
        return x / 2 if x > 1 else x


class Walker(Base):
    def __init__(self, x):
        self.__position = x if x > 0 else -x
        self.log = {"steps": 0}

    @property
    def position(self):
        return self.__position

    def step(self, x):
        if x > 4:
            return super().step(x) - 1
        return super().step(x)

    def __call__(self):
        while self.position > 1:
            self.__position = self.step(self.position)
            self.log["steps"] += 1


@case(-20.0, 0.5)
def objects_made_in_the_function(x):
    walker = Walker(x)
    walker()
    return walker.position, walker.log["steps"]


@dataclass
class State:
    position: object
    speed: object


@case(0.5, 9.0)
def structures_carried_by_a_loop(x):
    state, history = State(x, 0.0), [0.0, x]
    while state.position > 1:
        state = State(state.position + state.speed, state.speed - 0.5)
        history[0] = history[0] + state.position
    return state, history


@case(0.5)
def long_python_loops(x):
    weights, trace = [0.1, 0.2, 0.3], []
    for _ in range(3000):
        x = tg.cos(x)
    for i in range(150):
        x = tg.sin(x) + weights[i % 3]
        trace.append(x)
    count = 0
    while count < 500:
        x, count = tg.cos(x), count + 1
    return x, trace[77], count


@case(0.5)
def a_long_loop_whose_counter_python_needs(x):
    size = 0
    for _ in range(200):
        x, size = tg.cos(x), size + 1
    return x * list(range(size))[-1]


@case(1.0, -1.0)
def python_errors_are_caught_as_usual(x):
    try:
        scale = {}["scale"]
    except KeyError:
        scale = 3 if x > 0 else 4
    finally:
        x = x + 1
    return x * scale


@case(2, 3)
def python_numbers_keep_their_rules(n):
    k, flag = -7, True
    for _ in range(n):
        k, flag = k * 3, not flag
    small = tg.ones((), tg.float32) * k
    return k // 4, k % 4, k / 2, flag + flag, k**-2, ~k, isinstance(k, int), small.dtype.itemsize


TABLE = np.arange(5.0) ** 2


@case(0, 2, -1)
def python_containers_indexed_by_tensors(i):
    pairs = [(1.0, tg.ones(2)), (2, tg.zeros(2)), (5.5, tg.ones(2) * i)]
    return TABLE[i], tg.sum(TABLE[i:]), pairs[i], {0: 1.5, 2: 7, -1: 3}[int(i)]


@case(0, 1, 4)
def values_that_may_be_none(n):
    def first_square_above(limit):
        for k in range(n):
            if k * k > limit:
                return k
        return None

    best = None
    for i in range(n):
        if i % 3 != 0 and (best is None or i > best):
            best = i
    found = first_square_above(2)
    return -1 if best is None else best, 0 if found is None else found * 2


@case(1, 2, 4)
def generators_of_run_time_length(n):
    values = []
    for i in range(n):
        values.extend([i * 1.5, 2.0])
    triangle = sum(i * j for i in range(n) for j in range(i) if j != 1)
    quantifiers = any(6 // (2 - i) > 3 for i in range(n)), all(i < 2 for i in range(n))
    return triangle, quantifiers, max(values, key=lambda x: -abs(x - 3)), min([], default=n)


@case(-1.0, 2.0)
def goes_on_after_a_swallowed_error(x):
    y = x * 2 if x > 0 else x * 3
    if x > 1:
        y = y + 1
    with contextlib.suppress(KeyError):
        y = {}["missing"]
        return x
    return y


@case(-1.0, 0.3, 2.0)
def walrus_on_a_nonlocal_name(x):
    def step():
        nonlocal x
        if x > 0 and (x := x * 2) > 1:
            x = x + 1
        while (x := x + 0.5) < 1:
            pass

    step()
    return x


@case(-1.0, 2.0)
def lengths_by_way_of_a_container(x):
    box = {"kept": []}
    if x > 0:
        box["kept"].extend([x, x])
    alone = [box["kept"]]
    return sum(map(len, box.values())), len(alone), math.hypot(x, x, 3), math.hypot(x)


@pytest.mark.parametrize(
    "f", [lambda x: math.pow(x * 0, -1), lambda x: math.log(x, 1), lambda x: math.lgamma(x * 1e307)]
)
def test_math_raises_what_python_does(f):
    with pytest.raises((ValueError, ArithmeticError)) as eager:
        f(tg.asarray(2.0))
    with pytest.raises(eager.type):
        tg.function(f, backend="numpy")(tg.asarray(2.0))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("f", "arguments"), CASES)
def test_function(f, arguments, backend):
    staged = tg.function(f, backend=backend)
    for argument in map(tg.asarray, arguments):
        assert_close(staged(argument), f(argument))
    assert staged.trace_count == 1


@pytest.mark.parametrize(("f", "arguments"), CASES)
def test_batch(f, arguments):
    arguments = np.array(arguments * 4)
    assert_close(tg.batch(f)(arguments), one_by_one(f, arguments))


@pytest.mark.parametrize("backend", BACKENDS)
def test_loops_over_a_run_time_dimension(backend):
    def f(rows, weights):
        total, kept = 0, []
        for i, (row, weight) in enumerate(zip(rows, weights, strict=False), 1):
            total = total + row * weight / i
            kept.append((i, row[0]))
        return total, kept, max(weights), len(rows) // 2

    staged = tg.function(f, [tg.TensorSpec([None, 2]), tg.TensorSpec([None])], backend=backend)
    for size in (1, 3, 20):
        args = tg.reshape(tg.arange(2.0 * size), (size, 2)), tg.linspace(1, 2, 4)
        assert_close(staged(*args), f(*args))
    assert staged.trace_count == 1


def test_an_invalid_branch_fails_only_if_it_is_taken():
    def f(x, flag):
        return tg.sum(x @ x) if flag else tg.sum(x)

    staged, x = tg.function(f), np.ones((2, 3))
    assert staged(x, tg.asarray(False)) == 6
    with pytest.raises(ValueError, match=r"float64\[2, 3\] and float64\[2, 3\]"):
        staged(x, tg.asarray(True))


def test_a_name_that_this_path_did_not_bind():
    def f(x):
        if x > 0:
            y = x
        return y

    with pytest.raises(UnboundLocalError):
        tg.function(f)(tg.asarray(-1.0))


def test_none_is_returned_on_the_paths_that_return_it():
    def positive_part(x):
        if x > 0:
            return x

    staged = tg.function(positive_part)
    assert (staged(tg.asarray(2.0)), staged(tg.asarray(-2.0))) == (2, None)
    doubled = tg.function(lambda x: positive_part(x) * 2)
    assert doubled(tg.asarray(2.0)) == 4
    with pytest.raises(TypeError, match="'NoneType' and 'int'"):
        doubled(tg.asarray(-2.0))


def test_the_first_error_is_the_one_raised():
    def f(n):
        rows = []
        for i in range(n):
            rows.append(tg.ones(2) + tg.ones(3) * i)
        return tg.stack(rows)

    with pytest.raises(ValueError, match="cannot broadcast"):
        tg.function(f)(tg.asarray(2))
