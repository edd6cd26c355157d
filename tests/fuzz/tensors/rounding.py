"""Monte Carlo arithmetic: eager code whose every rounded result is off by a random ulp or two.

Compiled code may round otherwise than NumPy does. How far such runs stray from the plain one shows
how much of a difference that can explain, for these very inputs, with no tolerance to tune.
"""

import math
from types import SimpleNamespace

import numpy as np

from tigon.core.observers import Observer
from tigon.core.tensor import wrap

_CHECKED = {"add": np.add, "subtract": np.subtract}
_CHECKED |= dict.fromkeys(("multiply", "scale", "chain"), np.multiply)
_ARITHMETIC = {"divide", "sqrt", "convert"}
_OF_MANY_TERMS = {"sum", "prod", "dot", "cumulative_sum", "cumulative_prod", "recurrence"}
_APPROXIMATED = {
    *("exp", "expm1", "log", "log1p", "logistic", "logaddexp", "power", "hypot", "erf", "sin"),
    *("cos", "tan", "arcsin", "arctan", "arctan2", "sinh", "cosh", "tanh", "arcsinh"),
}


def _is_long(x):
    """Whether the last bits are in use. Arithmetic that leaves them zero was probably exact."""
    return x.view(f"u{x.itemsize}") % 1024 != 0


def _is_rounded(operation, result, a, b):
    with np.errstate(all="ignore"):
        wide = operation(a.numpy().astype(np.longdouble), b.numpy())
    return _is_long(result.numpy()) | (wide != result.numpy())


def _sum_in_turn(x, axes):
    """Added one by one, like terms all round the same way. NumPy does so on some axes only."""
    x = np.moveaxis(x, axes, range(len(axes)))
    kept = x.shape[len(axes) :]
    with np.errstate(all="ignore"):
        return np.cumsum(x.reshape(-1, *kept), 0)[-1] if x.size else np.zeros(kept, x.dtype)


def _sum_closely(x, axes):
    with np.errstate(all="ignore"):
        return np.sum(x, axes, np.longdouble).astype(x.dtype)


def _ulps_of_a_product(a, b, labels):
    """Partial sums grow with the root of the number of terms, and so does their rounding."""
    sizes = dict(zip(labels[0] + labels[1], a.shape + b.shape, strict=True))
    return 1 + math.isqrt(math.prod(n for label, n in sizes.items() if label not in labels[2])) // 8


class Jitter(Observer):
    def __init__(self, seed):
        super().__init__()
        self._random = np.random.default_rng(seed)
        self._sum = [None, _sum_closely, None, _sum_in_turn][seed % 4]
        self._only_reorders = seed == 3  # Jitter would part the ties of like terms.
        self.math = SimpleNamespace(sqrt=math.sqrt, tanh=self._tanh)
        """Stands for the module, as far as programs use it."""

    def _tanh(self, x):
        y = math.tanh(x)  # It may carry a derivative.
        plain = y if type(y) is float else y.item()
        return y + (self._shaken(wrap(plain), True, 2).item() - plain) if plain else y

    def _shaken(self, tensor, where, ulps):
        x = tensor.numpy()
        steps = self._random.integers(-ulps, ulps + 1, x.shape).astype(x.dtype)
        steps *= not self._only_reorders
        with np.errstate(all="ignore"):
            return wrap(np.where(where & np.isfinite(x) & (x != 0), x + steps * np.spacing(x), x))

    def _apply(self, outer, primitive, inputs, attrs):
        name = primitive.name
        if name in (*_OF_MANY_TERMS, "logaddexp") and inputs[0].dtype.kind == "f":
            # The error of a sum goes by the size of its terms, however they cancel.
            ulps = _ulps_of_a_product(*inputs, **attrs) if name == "dot" else 1
            inputs = [self._shaken(x, _is_long(x.numpy()), ulps) for x in inputs]
        outputs = outer.apply(primitive, inputs, attrs)
        if name == "sum" and outputs[0].dtype.kind == "f" and self._sum:
            outputs = [wrap(self._sum(inputs[0].numpy(), attrs["axes"]))]
        if not outputs or outputs[0].dtype.kind != "f":
            return outputs
        if name in _APPROXIMATED:
            return [self._shaken(outputs[0], inputs[0].numpy() != 0, 2)]
        if name in _CHECKED:  # One rounded result in a thousand ends in zeros by chance.
            return [self._shaken(outputs[0], _is_rounded(_CHECKED[name], outputs[0], *inputs), 1)]
        if name in _ARITHMETIC or name in _OF_MANY_TERMS:
            return [self._shaken(outputs[0], _is_long(outputs[0].numpy()), 1)]
        return outputs
