"""The five facts, through each way that values and control can travel."""

import pytest

F = "def f(x):\n    return tf.tanh(x) + 1\n"
PAIRS = "ds = tf.data.Dataset.from_tensor_slices((np.ones((8, 3)), np.ones(8)))\n"


@pytest.mark.parametrize(
    "use",
    [
        "f(np.ones(3))",
        "f(tf.Variable(1.0))",
        "f({'a': [(1, tf.ones(2))]})",
        "f(*[tf.ones(2)])",
        "f([1, 2, tf.ones(2)][1:][-1])",
        "f(**{'x': tf.ones(2)})",
        "list(map(f, [tf.ones(2)]))",
        "import functools; functools.partial(f, tf.ones(2))()",
        "{'k': f}['k'](tf.ones(2))",
        "(lambda g, v: g(v))(f, tf.ones(2))",
        "[(lambda: f(v))() for v in [tf.ones(2)]]",
        "f(tf.keras.layers.Dense(2)(np.ones((1, 2))))",
        "def gen():\n    yield 1, tf.ones(2)\nfor _, v in gen(): f(v)",
        "first, *rest = 1, tf.ones(2), tf.ones(2)\nf(rest[0])",
        "match tf.ones(2):\n    case v: f(v)",
        "tf.distribute.MirroredStrategy().run(f, args=(tf.ones(2),))",
        "from absl import app\napp.run(lambda argv: f(tf.ones(2)))",
        "import click\n@click.command()\n@click.option('--n')\ndef go(n): f(tf.ones(n))\ngo()",
        PAIRS + "for x, y in ds.shuffle(4).batch(2).prefetch(1): f(x)",
        PAIRS + "for i, (x, y) in enumerate(ds.map(lambda a, b: (a * 2, b))): f(y)",
        PAIRS + "for (a, _), (b, _) in zip(ds, ds): f(b)",
        PAIRS + "for a, b in tf.data.Dataset.zip((ds, ds)): f(b[0])",
        PAIRS + "f(next(iter(ds.map(lambda a, b: {'image': a})))['image'])",
        PAIRS + "s = tf.distribute.MirroredStrategy()\n"
        "for batch in s.experimental_distribute_dataset(ds): f(batch[0])",
    ],
)
def test_a_tensor_reaches_the_parameter(judge, use):
    assert judge(F + use)["f"].tensor_parameter is True


@pytest.mark.parametrize(
    ("use", "tensor", "primitive"),
    [
        ("f(1)", False, True),
        ("f(('a', 2))", False, True),
        ("f(True); f(None)", False, False),
        ("f(1); f(tf.ones(2))", True, True),
        ("x = tf.ones(2)\nx = 3\nf(x)", False, True),
        ("class C:\n    def __init__(self): self.n = 1\nf(C())", False, True),
        ("f(tf.keras.layers.Dense(2))", False, False),
        ("import mystery\nf(mystery.load())", None, False),
        ("", None, None),
    ],
)
def test_parameters(judge, use, tensor, primitive):
    f = judge(F + use)["f"]
    assert (f.tensor_parameter, f.primitive_parameter) == (tensor, primitive)


def test_dtype_and_shape_pass_through_a_dataset(judge):
    (x,) = judge(F + PAIRS + "for x, _ in ds.batch(2): f(x)")["f"].tensors
    assert (x.name, x.dtype, x.shape) == ("x", "float64", (None, 3))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("global n; n = 1", True),
        ("outer.append(1)", True),
        ("table['k'] = 1", True),
        ("helper(outer)", True),
        ("print(1)", True),
        ("helper([])", False),
        ("x = 1", False),
        ("tf.print(1); v.assign_add(1.0)", False),
        ("Box().value = 2", False),
    ],
)
def test_side_effects(judge, body, expected):
    source = (
        "n, outer, table, v = 0, [], {}, tf.Variable(1.0)\n"
        "class Box:\n    def __init__(self): self.value = 1\n"
        "def helper(items): items.append(1)\n"
        f"def f(x):\n    {body}\nf(1)\nhelper(outer)"
    )
    assert judge(source)["f"].side_effects is expected


def test_calling_a_recursive_function_is_not_recursion(judge):
    found = judge("""
        def even(n): return n == 0 or odd(n - 1)
        def odd(n): return n != 0 and even(n - 1)
        def caller(): return even(4)
        caller()
    """)
    assert [found[name].recursive for name in ("even", "odd", "caller")] == [True, True, False]


@pytest.mark.parametrize(
    ("setup", "decorator", "hybrid"),
    [
        ("", "tf.function", True),
        ("", "tf.function(jit_compile=True)", True),
        ("from tensorflow import function as graph", "graph", True),
        ("from tensorflow import *", "function", True),
        ("import tensorflow.compat.v2 as v2", "v2.function", True),
        ("staged = tf.function(autograph=False)", "staged", True),
        ("import functools", "functools.partial(tf.function, jit_compile=True)", True),
        ("import tigon", "tigon.function", True),
        ("def function(g): return g", "function", False),
        ("either = tf.function if input() else (lambda g: g)", "either", None),
    ],
)
def test_decorator_spellings(judge, setup, decorator, hybrid):
    assert judge(f"{setup}\n@{decorator}\n{F}f(tf.ones(2))")["f"].hybrid is hybrid


def test_a_local_module_named_tensorflow_is_not_tensorflow(judge):
    found = judge("@tf.function\ndef f(): pass\nf()", tensorflow="def function(g): return g")
    assert found["f"].hybrid is False


def test_a_decorator_is_seen_on_a_def_that_never_runs(judge):
    assert judge("def unused():\n    @tf.function\n    def f(): pass")["unused.f"].hybrid is True


def test_packages_inheritance_and_import_cycles(judge):
    files = {
        "pkg/__init__": "from .child import *",
        "pkg/base": "from . import child\nclass Base:\n    def run(self, x): return self.step(x)",
        "pkg/child": "from pkg.base import Base\n"
        "class Child(Base):\n    def step(self, x): return tf.tanh(x) + 1",
    }
    found = judge("from pkg import Child\nchild = Child()\nchild.run(tf.ones(2))", **files)
    assert found["Base.run"].transformation == "CONVERT_TO_HYBRID"
    assert found["Child.step"].failures == ("HAS_COVERED_CALLERS",)


def test_fit_reaches_the_step_and_stages_it(judge):
    found = judge("""
        class Net(tf.keras.Model):
            def build(self, shape): self.w = self.add_weight(shape=[3])
            def call(self, x): return x * self.w + 1
            def train_step(self, data): return {"loss": tf.reduce_sum(self(data))}
        Net().fit(np.ones((4, 3)))
    """)
    assert found["Net.build"].side_effects is True
    assert found["Net.train_step"].side_effects is False
    assert (
        found["Net.train_step"].failures == found["Net.call"].failures == ("HAS_COVERED_CALLERS",)
    )


@pytest.mark.parametrize(
    "test",
    [
        "def test_f(): f(tf.ones(2))",
        "import pytest\n@pytest.mark.parametrize('n, v', [(1, tf.ones(2))])\n"
        "def test_f(n, v): f(v)",
        "import pytest\n@pytest.fixture\ndef v(): return tf.ones(2)\ndef test_f(v): f(v)",
        "from absl.testing import parameterized as p\nclass FTest(p.TestCase):\n"
        "    @p.named_parameters(('a', tf.ones(2)), ('b', tf.ones(3)))\n"
        "    def test_f(self, v): f(v)",
    ],
)
def test_tests_are_entry_points(judge, test):
    assert judge("", test_it=F + test)["f"].tensor_parameter is True
