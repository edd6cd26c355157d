"""Derivatives of named functions can be pickled, as for `multiprocessing`."""

import copy
import inspect
import pickle
import subprocess
import sys

import pytest

import tigon as tg

MODELS = '''
import tigon as tg

def cube(x, scale=1.0):
    """Cubed."""
    return scale * x**3

def with_aux(a, x): return a * x**3, a

@tg.function
def staged(x): return x**3

@tg.grad
def slope(x): return x**3

@tg.grad
@tg.function
@tg.grad
def curvature(x): return x**3

@tg.custom_gradient
def steep(x): return x, lambda upstream: 5 * upstream

class Model:
    def __call__(self, x): return x**3

    @tg.custom_gradient
    def steep(self, x): return x, lambda upstream: 5 * upstream

    def loss(self, x): return x**3
    slope = tg.grad(loss, 1)

    @(lambda f: tg.grad(f, 1))
    def decorated(self, x): return x**3
'''

CASES = {
    "tg.grad(cube)": 12,
    "tg.value_and_grad(cube)": (8, 12),
    "tg.jacobian(cube)": 12,
    "tg.hessian(cube)": 12,
    "tg.grad(tg.grad(tg.grad(cube)))": 6,
    "functools.partial(tg.grad(with_aux, 1, has_aux=True), 2.0)": (24, 2),
    "tg.function(tg.grad(cube), backend='numpy')": 12,
    "tg.grad(tg.function(cube, backend='numpy'))": 12,
    "tg.grad(staged)": 12,
    "slope": 12,
    "tg.grad(slope)": 12,
    "curvature": 12,
    "tg.grad(steep)": 5,
    "tg.grad(Model())": 12,
    "tg.grad(Model().loss)": 12,
    "tg.grad(Model().steep)": 5,
    "Model().decorated": 12,
}


@pytest.fixture
def models(tmp_path, monkeypatch):
    (tmp_path / "pickled_models.py").write_text(f"import functools\n{MODELS}")
    monkeypatch.syspath_prepend(tmp_path)
    yield vars(__import__("pickled_models"))
    del sys.modules["pickled_models"]


@pytest.mark.parametrize("case", CASES)
def test_a_round_trip(models, case):
    f = eval(case, models)
    for _ in range(2):
        f = pickle.loads(pickle.dumps(f))
        assert f(tg.asarray(2.0)) == CASES[case]


def test_another_process_loads_them(models, tmp_path):
    data = pickle.dumps([models["slope"], tg.batch(tg.grad(models["steep"]), backend="numpy")])
    program = (
        "import pickle, sys; f, g = pickle.load(sys.stdin.buffer);"
        "print(f(2.0).item(), g([1.0]).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], input=data, cwd=tmp_path)
    assert printed.split() == [b"12.0", b"[5.0]"]


def test_a_derivative_acts_as_a_function(models):
    slope = tg.grad(models["cube"])
    assert (slope.__name__, slope.__doc__) == ("cube", "Cubed.")
    assert inspect.signature(slope) == inspect.signature(models["cube"])
    assert copy.deepcopy(slope) is slope
    model = models["Model"]()
    assert model.slope(2.0) == tg.function(lambda x: model.slope(x), backend="numpy")(2.0) == 12
