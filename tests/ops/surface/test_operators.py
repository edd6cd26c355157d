"""The short paths to NumPy give just what the general path does."""

import itertools
import operator
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tigon as tg

FUNCTIONS = {
    "add": tg.add,
    "sub": tg.subtract,
    "mul": tg.multiply,
    "truediv": tg.divide,
    "floordiv": tg.floor_divide,
    "mod": tg.remainder,
    "and_": tg.bitwise_and,
    "or_": tg.bitwise_or,
    "xor": tg.bitwise_xor,
    "eq": tg.equal,
    "ne": tg.not_equal,
    "lt": tg.less,
    "le": tg.less_equal,
    "gt": tg.greater,
    "ge": tg.greater_equal,
}
DTYPES = ["bool", "int8", "uint8", "int64", "uint64", "float32", "float64", "complex64"]
NUMBERS = [True, 0, -3, 300, 2**63, 2**70, 0.1, -0.0, 1e300, float("nan")]


def outcome(f, *operands):
    try:
        result = f(*operands)
    except (TypeError, ValueError, OverflowError) as error:
        return type(error), str(error)
    assert type(result._buffer) is np.ndarray
    return result.dtype, repr(result.tolist())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_operators_agree_with_the_general_path(name):
    tensors = [tg.asarray(np.array(x).astype(t)) for t in DTYPES for x in ([0, 1, -7], 5, [1, 2])]
    pairs = [(a, b) for a, b in itertools.product(tensors, tensors) if a.dtype == b.dtype]
    pairs += [pair for x in tensors[::3] for n in NUMBERS for pair in ((x, n), (n, x))]
    for a, b in pairs:
        # A variable never takes a short path.
        variables = [tg.Variable(x) if isinstance(x, tg.Tensor) else x for x in (a, b)]
        expected = outcome(getattr(operator, name), *variables)
        assert outcome(getattr(operator, name), a, b) == expected, (a, b)
        assert outcome(FUNCTIONS[name], a, b) == outcome(FUNCTIONS[name], *variables), (a, b)
        with tg.GradientTape():
            assert outcome(getattr(operator, name), a, b) == expected, (a, b)


@pytest.mark.filterwarnings("error")
def test_numpy_neither_warns_nor_raises_and_keeps_its_own_settings():
    def divide(_):
        with np.errstate(all="raise"):
            zero, huge = tg.zeros(2000), tg.full(2000, 1e308)
            results = [1.0 / zero, tg.log(zero), huge + huge, huge.sum(), huge @ huge]
            assert np.geterr()["divide"] == "raise"
        return all(tg.isinf(result).all() for result in results)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(divide, range(40)))


def test_eager_work_loads_no_llvm():
    script = (
        "import sys, tigon as tg; tg.grad(tg.sin)(1.0);"
        "print([name for name in sys.modules if 'llvm' in name or 'native' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
