"""The methods of NumPy's and Python's generators, on tensors.

Each takes from the stream exactly what the real method does. Where that is a standard draw which
is then shifted and scaled, the rest is written in our ops, and so has derivatives. The back ends
may compute some draws without NumPy, so their parameters are checked here.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import apply, apply_one
from tigon.core.dtypes import DType, as_dtype, float32, float64, int64
from tigon.core.tensor import Tensor
from tigon.ops.array.creation import zeros
from tigon.ops.array.indexing import take
from tigon.ops.array.manipulation import broadcast_shapes
from tigon.ops.array.sorting import searchsorted
from tigon.ops.base.arguments import as_shape, one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, is_weak, storable
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.base.linear import split_sizes
from tigon.ops.base.shaping import broadcast_to, reshape
from tigon.ops.math.arithmetic import add, isfinite, isnan, log, maximum, signbit, sqrt
from tigon.ops.math.cumulative import cumulative_sum
from tigon.ops.math.transcendental import exp
from tigon.ops.random.streams import Draw, StreamKind, draw_p

_MAX_POISSON_MEAN = 2**63 - 10 * math.sqrt(2**63)
_SUM_TOLERANCE = math.sqrt(np.finfo(float64).eps)
_LONG = np.dtype(np.dtype("long").str)  # C's, which has 32 bits on Windows.

# NumPy checks the parameters of these.
_REAL_DRAWS = {
    "f": "dfnum dfden",
    "noncentral_chisquare": "df nonc",
    "noncentral_f": "dfnum dfden nonc",
    "pareto": "a",
    "power": "a",
    "standard_cauchy": "",
    "triangular": "left mode right",
    "vonmises": "mu kappa",
    "wald": "mean scale",
    "weibull": "a",
}
_WHOLE_DRAWS = {"logseries": "p", "negative_binomial": "n p", "zipf": "a"}


class Stream:
    """One generator while it is traced. `read` and `write` reach its state."""

    def __init__(
        self, kind: StreamKind, read: Callable[[], Tensor], write: Callable[[Tensor], None]
    ) -> None:
        self._kind, self._read, self._write = kind, read, write

    def _take(self, call: Draw, shape: Sequence[Any], *parameters: Tensor) -> Tensor:
        sizes, operands = split_sizes(shape)
        for size in shape:
            raise_if(size < 0, ValueError("negative dimensions are not allowed"))
        inputs = [self._read(), *parameters, *operands]
        state, drawn = apply(draw_p, inputs, {"call": call, "sizes": sizes})
        self._write(state)
        return drawn

    def _each(
        self,
        method: str,
        shape: Sequence[Any],
        *parameters: Tensor,
        gives: DType = float64,
        **options: Any,
    ) -> Tensor:
        """One draw for each element. A parameter is a scalar, or has the whole shape."""
        call = Draw(self._kind, method, gives, len(shape), tuple(options.items()))
        return self._take(
            call, shape, *[broadcast_to(x, shape) if x.ndim else x for x in parameters]
        )

    def _number(self, method: str, dtype: DType, *parameters: Any) -> Tensor:
        """A call that takes no `size`, and gives a Python number."""
        operands = [reshape(x, ()) for x in parameters]
        return self._take(Draw(self._kind, method, dtype, None), (), *operands)._with_weak(True)

    def _typed(self, drawn: Tensor) -> Tensor:
        """Whole numbers are drawn as int64, but `RandomState` gives them as `long`."""
        is_narrower = self._kind.interface == "RandomState" and drawn.dtype == int64 != _LONG
        return asarray(drawn, _LONG) if is_narrower else drawn


def _real(x: Any) -> Tensor:
    return storable(asarray(x), float64, "draw")


def _whole(x: Any) -> Tensor:
    return storable(asarray(x), int64, "draw")


def _shape(size: Any, *parameters: Tensor) -> tuple[Any, ...]:
    if size is None:
        return broadcast_shapes(*[x._shape for x in parameters])
    for x in parameters:
        broadcast_to(x, size)  # It raises if a parameter does not fit.
    return as_shape(size)


def _as_drawn(x: Tensor, size: Any) -> Tensor:
    """One draw without a `size` is a Python number."""
    if size is not None or x.ndim:
        return x
    return asarray(x, float64 if x.dtype.kind == "f" else int64)._with_weak(True)


def _affine(shift: Any, factor: Any, draw: Tensor) -> Tensor:
    """`shift + factor * draw`, rounded twice as the real draw is. The choice keeps them apart."""
    return add(shift, where(isnan(draw), draw, factor * draw))


def _check_not_negative(name: str, x: Tensor) -> None:
    raise_if(signbit(x) & ~isnan(x), ValueError(f"{name} < 0"))


def _check_positive(name: str, x: Tensor) -> None:
    raise_if(x <= 0, ValueError(f"{name} <= 0"))


def _check_fits_long(low: Any, high: Any) -> None:
    limits = np.iinfo(_LONG)
    raise_if(_whole(low) < limits.min, ValueError(f"low is out of bounds for {_LONG}"))
    raise_if(_whole(high) > limits.max + 1, ValueError(f"high is out of bounds for {_LONG}"))


def _checked_by_numpy(method: str, names: str, gives: DType) -> Callable[..., Tensor]:
    listed = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names.split()
    ]
    signature = inspect.Signature(
        [*listed, inspect.Parameter("size", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)]
    )

    def draw(self: Stream, /, *args: Any, **kwargs: Any) -> Tensor:
        given = signature.bind(*args, **kwargs).arguments
        size, parameters = given.pop("size", None), list(map(_real, given.values()))
        drawn = self._each(method, _shape(size, *parameters), *parameters, gives=gives)
        return _as_drawn(self._typed(drawn), size)

    return draw


class _NumpyStream(Stream):
    """What `Generator` and `RandomState` share."""

    def _standard(
        self, method: str, size: Any, dtype: Any = float64, *parameters: Tensor
    ) -> Tensor:
        options = {} if np.dtype(dtype) == float64 else {"dtype": np.dtype(dtype)}
        if options and (np.dtype(dtype) != float32 or self._kind.interface != "Generator"):
            raise TypeError(f"Unsupported dtype {np.dtype(dtype)!r} for {method}")
        shape = _shape(size, *parameters)
        return _as_drawn(
            self._each(method, shape, *parameters, gives=np.dtype(dtype), **options), size
        )

    def _shifted(self, method: str, loc: Any, scale: Any, size: Any, name: str = "scale") -> Tensor:
        shift, factor = _real(loc), _real(scale)
        _check_not_negative(name, factor)
        return _as_drawn(
            _affine(shift, factor, self._each(method, _shape(size, shift, factor))), size
        )

    def random(self, size: Any = None, dtype: Any = float64) -> Tensor:
        return self._standard("random", size, dtype)

    def standard_normal(self, size: Any = None, dtype: Any = float64) -> Tensor:
        return self._standard("standard_normal", size, dtype)

    def standard_exponential(self, size: Any = None, dtype: Any = float64) -> Tensor:
        return self._standard("standard_exponential", size, dtype)

    def standard_gamma(self, shape: Any, size: Any = None, dtype: Any = float64) -> Tensor:
        _check_not_negative("shape", concentration := _real(shape))
        return self._standard("standard_gamma", size, dtype, concentration)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
        start, width = _real(low), _real(high) - _real(low)
        raise_if(~isfinite(width), OverflowError("Range exceeds valid bounds"))
        if self._kind.interface == "Generator":
            _check_not_negative("high - low", width)
        return _as_drawn(_affine(start, width, self._each("random", _shape(size, width))), size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        return self._shifted("standard_normal", loc, scale, size)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Tensor:
        return _as_drawn(exp(self._shifted("standard_normal", mean, sigma, size, "sigma")), size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Tensor:
        return self._shifted("standard_exponential", 0.0, scale, size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        return self._shifted("laplace", loc, scale, size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        return self._shifted("gumbel", loc, scale, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
        return self._shifted("logistic", loc, scale, size)

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Tensor:
        _check_not_negative("scale", factor := _real(scale))
        squares = 2 * self._each("standard_exponential", _shape(size, factor))
        return _as_drawn(factor * sqrt(squares), size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Tensor:
        _check_not_negative("scale", factor := _real(scale))
        return _as_drawn(
            factor * self.standard_gamma(shape, _shape(size, _real(shape), factor)), size
        )

    def beta(self, a: Any, b: Any, size: Any = None) -> Tensor:
        _check_positive("a", first := _real(a))
        _check_positive("b", second := _real(b))
        return self._standard("beta", size, float64, first, second)

    def chisquare(self, df: Any, size: Any = None) -> Tensor:
        _check_positive("df", freedom := _real(df))
        return self._standard("chisquare", size, float64, freedom)

    def standard_t(self, df: Any, size: Any = None) -> Tensor:
        _check_positive("df", freedom := _real(df))
        return self._standard("standard_t", size, float64, freedom)

    def _counts(self, method: str, size: Any, *parameters: Tensor) -> Tensor:
        drawn = self._each(method, _shape(size, *parameters), *parameters, gives=int64)
        return _as_drawn(self._typed(drawn), size)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Tensor:
        raise_if(~((mean := _real(lam)) >= 0), ValueError("lam < 0 or lam is NaN"))
        raise_if(mean > _MAX_POISSON_MEAN, ValueError("lam value too large"))
        return self._counts("poisson", size, mean)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Tensor:
        trials, chance = asarray(n, int64) if is_weak(n) else _whole(n), _real(p)
        raise_if(~((chance >= 0) & (chance <= 1)), ValueError("p < 0, p > 1 or p is NaN"))
        raise_if(trials < 0, ValueError("n < 0"))
        return self._counts("binomial", size, trials, chance)

    def geometric(self, p: Any, size: Any = None) -> Tensor:
        chance = _real(p)
        raise_if(~((chance > 0) & (chance <= 1)), ValueError("p <= 0, p > 1 or p contains NaNs"))
        return self._counts("geometric", size, chance)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Tensor:
        return self._counts("hypergeometric", size, *map(_whole, (ngood, nbad, nsample)))

    def _integers(
        self, low: Any, high: Any, size: Any, dtype: Any = int64, **options: Any
    ) -> Tensor:
        bounds = [asarray(x) for x in ((0, low) if high is None else (low, high))]
        shape = _shape(size, *bounds)
        if np.dtype(dtype) == int64:
            bounds = [asarray(x, int64) for x in bounds]
            is_empty = bounds[0] > bounds[1] if options.get("endpoint") else bounds[0] >= bounds[1]
            raise_if(is_empty & (math.prod(shape) > 0), ValueError("low >= high"))
        else:
            options["dtype"] = np.dtype(dtype)
        method = "integers" if self._kind.interface == "Generator" else "randint"
        return self._each(method, shape, *bounds, gives=as_dtype(dtype), **options)

    def _vectors(
        self, method: str, size: Any, gives: DType, *parameters: Tensor, length: Any
    ) -> Tensor:
        leading = () if size is None else as_shape(size)
        call = Draw(self._kind, method, gives, len(leading))
        return self._typed(self._take(call, (*leading, length), *parameters))

    def dirichlet(self, alpha: Any, size: Any = None) -> Tensor:
        return self._vectors("dirichlet", size, float64, _real(alpha), length=_real(alpha).size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Tensor:
        trials, chances = _whole(n), _real(pvals)
        size = _shape(size, trials, zeros(chances._shape[:-1]))
        return self._vectors("multinomial", size, int64, trials, chances, length=chances._shape[-1])

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None) -> Tensor:
        centre = _real(mean)
        return self._vectors(
            "multivariate_normal", size, float64, centre, _real(cov), length=centre.size
        )

    def permutation(self, x: Any, axis: int = 0) -> Tensor:
        items = asarray(x)
        if not items.ndim and items.dtype.kind not in "iu":
            raise np.exceptions.AxisError("x must be an integer or at least 1-dimensional")
        if items.ndim:
            count = items._shape[one_axis("permutation", axis, items.ndim)]
        else:
            count = maximum(items, 0) if isinstance(x, Tensor) else max(x, 0)
        order = self._take(Draw(self._kind, "permutation", int64, None), [count], _whole(count))
        return take(items, order, axis) if items.ndim else self._typed(order)

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0
    ) -> Tensor:
        items, shape = asarray(a), () if size is None else as_shape(size)
        if items.ndim > 1 and self._kind.interface != "Generator":
            raise ValueError("a must be 1-dimensional")
        if not items.ndim and items.dtype.kind not in "iu":
            raise ValueError("a must be a sequence or an integer")
        count = asarray(items._shape[axis] if items.ndim else items, int64)
        error = ValueError("a cannot be empty unless no samples are taken")
        raise_if((count <= 0) & (math.prod(shape) > 0), error)
        chances = [] if p is None else [apply_one(stop_gradient_p, asarray(p))]
        if not replace:
            call = Draw(
                self._kind,
                "choice",
                int64,
                len(shape),
                (("replace", False),),
                "p" if chances else None,
            )
            index = self._take(call, shape, count, *chances)
        elif chances:
            index = searchsorted(
                _distribution(chances[0], count), self._each("random", shape), "right"
            )
        else:
            index = self._integers(count, None, shape)
        return take(items, index, axis) if items.ndim else _as_drawn(self._typed(index), size)


def _distribution(p: Tensor, count: Tensor) -> Tensor:
    """The running total of probabilities."""
    raise_if(p.ndim != 1, ValueError("p must be 1-dimensional"))
    raise_if(p.size != count, ValueError("a and p must have same size"))
    totals = cumulative_sum(_real(p))
    tolerance = math.sqrt(np.finfo(p.dtype).eps) if p.dtype.kind == "f" else _SUM_TOLERANCE
    raise_if(~(p >= 0), ValueError("probabilities are negative, or contain NaN"))
    raise_if(abs(totals[-1] - 1) > tolerance, ValueError("probabilities do not sum to 1"))
    return totals / totals[-1]


for _table, _dtype in ((_REAL_DRAWS, float64), (_WHOLE_DRAWS, int64)):
    for _method, _names in _table.items():
        setattr(_NumpyStream, _method, _checked_by_numpy(_method, _names, _dtype))


class _GeneratorStream(_NumpyStream):
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = int64,
        endpoint: bool = False,
    ) -> Tensor:
        return self._integers(low, high, size, dtype, **({"endpoint": True} if endpoint else {}))


class _RandomStateStream(_NumpyStream):
    def random_sample(self, size: Any = None) -> Tensor:
        return self.random(size)

    def rand(self, *shape: Any) -> Tensor:
        return self.random(shape or None)

    def randn(self, *shape: Any) -> Tensor:
        return self.standard_normal(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Tensor:
        if dtype is not int:
            return self._integers(low, high, size, dtype)
        if int64 != _LONG:
            _check_fits_long(*((0, low) if high is None else (low, high)))
        return _as_drawn(self._typed(self._integers(low, high, size)), size)

    def seed(self, seed: Any) -> None:
        self._take(Draw(self._kind, "seed", int64, None), (), asarray(seed))


def _python_affine(shift: Any, factor: Any, draw: Tensor) -> Any:
    """The same with Python's operators, so that numbers give a number."""
    product = factor * draw
    return shift + where(isnan(draw), draw, product)._with_weak(product.weak)


class _PythonStream(Stream):
    def random(self) -> Tensor:
        return self._number("random", float64)

    def uniform(self, a: Any, b: Any) -> Any:
        return _python_affine(a, b - a, self.random())

    def expovariate(self, lambd: Any = 1.0) -> Any:
        return -log(1.0 - self.random())._with_weak(True) / lambd

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return _python_affine(mu, sigma, self._number("gauss", float64, 0.0, 1.0))

    def normalvariate(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return _python_affine(mu, sigma, self._number("normalvariate", float64, 0.0, 1.0))

    def betavariate(self, alpha: Any, beta: Any) -> Tensor:
        return self._number("betavariate", float64, alpha, beta)

    def gammavariate(self, alpha: Any, beta: Any) -> Tensor:
        return self._number("gammavariate", float64, alpha, beta)

    def randrange(self, start: Any, stop: Any = None) -> Tensor:
        low, high = map(_whole, (0, start) if stop is None else (start, stop))
        raise_if(low >= high, ValueError("empty range for randrange()"))
        return self._number("randrange", int64, low, high)

    def randint(self, a: Any, b: Any) -> Tensor:
        return self.randrange(a, b + 1)

    def seed(self, a: Any) -> None:
        self._number("seed", int64, a)


STREAMS: dict[str, type[Stream]] = {
    "Generator": _GeneratorStream,
    "RandomState": _RandomStateStream,
    "Random": _PythonStream,
}
"""By the `interface` of a kind."""
