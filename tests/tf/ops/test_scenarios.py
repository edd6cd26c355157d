"""Each scenario must give the same results with `tf.function` as without."""

import collections
import types

import numpy as np
import pytest
from support import assert_close

import tigon.tf as tf

pytestmark = pytest.mark.filterwarnings("error::tigon.RetracingWarning")
SCENARIOS = []


def scenario(f):
    SCENARIOS.append(f)
    return f


@scenario
def state_that_is_keyed_by_variable_identity(function):

    class Momentum:
        def __init__(self, lr):
            self.lr = lr
            self.slots = {}

        def apply(self, g, v):
            if id(v) not in self.slots:
                self.slots[id(v)] = tf.Variable(tf.zeros_like(v))
            m = self.slots[id(v)]
            m.assign(0.9 * m + g)
            v.assign_sub(self.lr * m)

    @function
    def step(o, v):
        with tf.GradientTape() as t:
            loss = v * v
        o.apply(t.gradient(loss, v), v)
        return loss

    a, b, v, w = (Momentum(0.1), Momentum(0.2), tf.Variable(1.0), tf.Variable(2.0))
    return [
        step(o, x)
        for o, x in [(a, v), (a, v), (b, v), (a, w), (a, w), (a, v), (b, w), (b, w), (b, v)]
    ]


@scenario
def variables_as_keys_and_their_names(function):
    v, w = (tf.Variable(1.0, name="a"), tf.Variable(2.0, name="b"))
    scale = {v: 10.0, w: 100.0}

    @function
    def f(x):
        return x * scale[x]

    @function
    def g(x):
        return x * len(x.name) + (x.name == "a")

    return [f(v), f(w), f(v), g(v), g(w)]


@scenario
def is_on_tensors(function):
    a, b = (tf.constant(1.0), tf.constant(2.0))

    @function
    def f(x, y):
        return x + (10 if x is y else 0) + (100 if x is a else 0)

    return [f(a, b), f(a, a), f(b, b), f(b, a)]


@scenario
def one_tensor_passed_twice_under_a_tape(function):

    @function
    def f(x, y):
        with tf.GradientTape() as t:
            t.watch(x)
            z = x * y
        return t.gradient(z, x)

    a = tf.constant(3.0)
    return [f(a, tf.constant(3.0)), f(a, a)]


@scenario
def an_argument_that_is_also_captured(function):
    a = tf.constant(3.0)

    @function
    def f(x):
        with tf.GradientTape() as t:
            t.watch(x)
            z = x * a
        return t.gradient(z, x)

    return [f(tf.constant(3.0)), f(a)]


@scenario
def an_unused_variable_has_no_gradient(function):
    v, w = (tf.Variable(1.0), tf.Variable(2.0))

    @function
    def f(x):
        return v * x

    with tf.GradientTape() as t:
        y = f(tf.constant(2.0))
    return t.gradient(y, [v, w])


@scenario
def a_numpy_scalar_that_keeps_changing(function):
    o = types.SimpleNamespace(lr=np.float64(1))
    f = function(lambda x: x * o.lr)
    results = []
    for i in range(12):
        o.lr = np.float64(i)
        results.append(f(tf.constant(1.0)))
    return results


@scenario
def a_seed_set_inside(function):

    @function
    def f():
        tf.random.set_seed(1)
        return tf.random.uniform([2])

    return [f(), f(), tf.random.uniform([2])]


@scenario
def a_boolean_mask(function):

    @function
    def f(x):
        y = x[x > 0]
        return tf.reduce_mean(y) if len(y) else tf.constant(0.0)

    return [f(tf.constant([1.0, -1, 3])), f(tf.constant([-1.0, -1, -3]))]


@scenario
def a_variable_assigned_in_a_recursion(function):
    n = tf.Variable(0)

    @function
    def h(k):
        if k > 0:
            h(k - 1)
            n.assign_add(1)
            h(k - 1)

    h(tf.constant(4))
    return n.numpy()


@scenario
def mutual_recursion_of_decorated_functions(function):

    @function
    def is_even(n):
        return tf.constant(True) if n == 0 else is_odd(n - 1)

    @function
    def is_odd(n):
        return tf.constant(False) if n == 0 else is_even(n - 1)

    return [is_even(tf.constant(7)), is_even(tf.constant(8))]


@scenario
def quicksort(function):

    @function
    def quicksort(x):
        if tf.size(x) <= 1:
            return x
        p = x[0]
        r = x[1:]
        return tf.concat([quicksort(r[r < p]), [p], quicksort(r[r >= p])], 0)

    return quicksort(tf.constant([3.0, 1, 4, 1, 5, 9, 2, 6]))


@scenario
def a_list_filled_by_a_recursion(function):

    @function
    def walk(n):
        out = []

        def go(k):
            if k > 0:
                out.append(k)
                go(k - 1)

        go(n)
        return tf.stack(out)

    return walk(tf.constant(3))


@scenario
def a_tape_in_each_trip_under_another(function):

    @function
    def f(x, n):
        for _ in tf.range(n):
            with tf.GradientTape() as t:
                t.watch(x)
                y = x**4
            x = x - 0.01 * t.gradient(y, x)
        return x

    x = tf.constant(1.0)
    with tf.GradientTape() as o:
        o.watch(x)
        y = f(x, tf.constant(3))
    return (y, o.gradient(y, x))


@scenario
def a_tensor_array_written_in_a_branch(function):

    @function
    def f(n):
        ta = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(n):
            if i % 2 == 1:
                ta = ta.write(ta.size(), tf.cast(i, tf.float32))
        return ta.stack()

    return [f(tf.constant(5)), f(tf.constant(1)), f(tf.constant(0))]


@scenario
def a_tensor_array_of_run_time_size(function):

    @function
    def f(n):
        ta = tf.TensorArray(tf.float32, n)
        _, ta = tf.while_loop(
            lambda i, ta: i < n, lambda i, ta: (i + 1, ta.write(i, [1.0, 2.0])), [0, ta]
        )
        return ta.stack()

    return [f(tf.constant(3))]


@scenario
def a_dict_updated_in_a_loop(function):

    @function
    def f(n):
        s = {"a": tf.constant(0.0), "b": 1}
        for _i in tf.range(n):
            s["a"] += 1.0
            s["b"] *= 2
            s.update(a=s["a"] * 2)
        return s

    return f(tf.constant(3))


@scenario
def a_class_attribute_as_a_counter(function):

    class Holder:
        n = 0

    @function
    def f(x):
        Holder.n += 1
        return x * Holder.n

    return [f(tf.constant(1.0)) for _ in range(5)]


@scenario
def a_property_setter(function):

    class Holder:
        def __init__(self):
            self._v = tf.Variable(0.0)

        @property
        def v(self):
            return self._v

        @v.setter
        def v(self, x):
            self._v.assign(x)

    k = Holder()

    @function
    def f(x):
        k.v = x
        return k.v * 2

    return [f(tf.constant(1.0)), f(tf.constant(2.0))]


@scenario
def an_object_with_special_methods(function):

    class Sequence:
        def __init__(self):
            self.items = [1.0, 2.0]

        def __getitem__(self, i):
            return self.items[i]

        def __len__(self):
            return len(self.items)

    s = Sequence()
    f = function(lambda x: x * s[0] * len(s))
    results = [f(tf.constant(1.0))]
    s.items[0] = 4.0
    results.append(f(tf.constant(1.0)))
    s.items.append(1.0)
    return [*results, f(tf.constant(1.0))]


@scenario
def a_deque(function):
    d = collections.deque([1.0], maxlen=2)
    f = function(lambda x: x * sum(d))
    results = [f(tf.constant(1.0))]
    d.append(2.0)
    results.append(f(tf.constant(1.0)))
    d.append(5.0)
    return [*results, f(tf.constant(1.0))]


@scenario
def state_read_through_vars(function):
    o = types.SimpleNamespace(a=1.0)
    f = function(lambda x: x * vars(o)["a"])
    results = [f(tf.constant(1.0))]
    o.a = 2.0
    return [*results, f(tf.constant(1.0))]


@scenario
def a_context_manager_with_state(function):

    class Depth:
        d = 0

        def __enter__(self):
            self.d += 1

        def __exit__(self, *a):
            pass

    t = Depth()

    @function
    def f(x):
        with t:
            return x * t.d

    return [f(tf.constant(1.0)) for _ in range(3)]


@pytest.mark.parametrize("run", SCENARIOS)
def test_scenario(run):
    assert_close(run(tf.function), run(lambda f: f), 1e-5, 1e-6)
