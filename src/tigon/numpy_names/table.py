"""Where the counterpart of each of NumPy's and SciPy's functions is.

A row gives the library's module, the module of ours, and their names. `arccos=acos` says that ours
has another name. A function is listed by its `__name__`, which covers its aliases too.
"""

from __future__ import annotations

from typing import NamedTuple


class Row(NamedTuple):
    library: str
    module: str
    names: str

    def pairs(self) -> list[tuple[str, str]]:
        """Each of the library's names, and ours for it."""
        return [(x.partition("=")[0], x.rpartition("=")[2]) for x in self.names.split()]


FAMILIES: dict[str, list[Row]] = {
    "Creation": [
        Row("numpy", "tigon.numpy_names.creating", """
            arange array asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray
            c_ copy empty empty_like eye fromfunction full full_like geomspace identity indices
            ix_ linspace logspace meshgrid mgrid ndarray ogrid ones ones_like r_ tri vander
            zeros zeros_like"""),
    ],
    "Ufuncs": [
        Row("numpy", "tigon.ops.math.arithmetic", """
            absolute add bitwise_and bitwise_or bitwise_xor ceil copysign divide equal
            fabs=absolute float_power=pow floor floor_divide greater greater_equal hypot
            invert=bitwise_invert isfinite isinf isnan left_shift=bitwise_left_shift less
            less_equal log logical_and logical_not logical_or logical_xor maximum minimum
            multiply negative nextafter not_equal positive power=pow remainder
            right_shift=bitwise_right_shift rint=round sign signbit sqrt square subtract trunc"""),
        Row("numpy", "tigon.ops.math.transcendental", """
            arccos=acos arccosh=acosh arcsin=asin arcsinh=asinh arctan2=atan2 arctan=atan
            arctanh=atanh cos cosh exp expm1 log10 log1p log2 logaddexp sin sinh tan tanh"""),
        Row("numpy", "tigon.numpy_names.scalar_math", """
            bitwise_count deg2rad degrees divmod fmax fmin gcd heaviside lcm logaddexp2 matvec
            rad2deg radians reciprocal spacing vecmat"""),
        Row("numpy", "tigon.ops.math.c_math", "cbrt exp2 fmod frexp ldexp modf"),
        Row("numpy", "tigon.ops.math.complex_numbers", "conjugate=conj"),
        Row("numpy", "tigon.ops.linalg.products", "matmul vecdot"),
    ],
    "Other functions of each element": [
        Row("numpy", "tigon.numpy_names.pointwise", """
            allclose angle around array_equal astype clip fix isclose iscomplex iscomplexobj
            isneginf isposinf isreal isrealobj nan_to_num result_type round sinc"""),
        Row("numpy", "tigon.ops.math.complex_numbers", "imag real"),
    ],
    "Shapes": [
        Row("numpy", "tigon.numpy_names.arranging", """
            append array_split atleast_1d atleast_2d atleast_3d block broadcast_to column_stack
            concatenate delete dsplit dstack fliplr flipud hsplit hstack insert ndim pad ravel
            repeat reshape resize rollaxis rot90 shape size split squeeze stack swapaxes
            transpose trim_zeros vsplit vstack"""),
        Row("numpy", "tigon.ops.base.shaping", "expand_dims moveaxis"),
        Row("numpy", "tigon.ops.array.manipulation", """
            broadcast_arrays broadcast_shapes flip roll tile unstack"""),
        Row("numpy", "tigon.ops.linalg.products", "matrix_transpose"),
        Row("numpy.lib.stride_tricks", "tigon.numpy_names.arranging", "sliding_window_view"),
    ],
    "Selection": [
        Row("numpy", "tigon.numpy_names.selecting", """
            apply_along_axis argwhere choose compress diag diag_indices diag_indices_from
            diagflat diagonal extract flatnonzero piecewise ravel_multi_index select take
            take_along_axis tril tril_indices tril_indices_from triu triu_indices
            triu_indices_from unravel_index where"""),
        Row("numpy", "tigon.ops.array.nonzero", "nonzero"),
    ],
    "Sorting and sets": [
        Row("numpy", "tigon.numpy_names.ordering", """
            argpartition argsort digitize intersect1d isin lexsort partition setdiff1d setxor1d
            sort union1d unique"""),
        Row("numpy", "tigon.ops.array.sorting", "searchsorted"),
    ],
    "Reductions": [
        Row("numpy", "tigon.numpy_names.reducing", """
            all amax amin any argmax argmin average cumprod cumsum max mean min nanargmax
            nanargmin nancumprod nancumsum nanmax nanmean nanmin nanprod nanstd nansum nanvar
            prod ptp std sum var"""),
        Row("numpy", "tigon.ops.math.reductions", "count_nonzero"),
        Row("numpy", "tigon.ops.math.cumulative", "cumulative_prod cumulative_sum"),
    ],
    "Statistics": [
        Row("numpy", "tigon.numpy_names.quantiles", """
            median nanmedian nanpercentile nanquantile percentile quantile"""),
        Row("numpy", "tigon.numpy_names.statistics", """
            bincount corrcoef cov histogram histogram2d histogram_bin_edges"""),
    ],
    "Sampled functions": [
        Row("numpy", "tigon.numpy_names.signals", """
            bartlett blackman convolve correlate ediff1d gradient hamming hanning interp
            trapezoid unwrap"""),
        Row("numpy", "tigon.ops.array.manipulation", "diff"),
    ],
    "Products": [
        Row("numpy", "tigon.numpy_names.products", "cross dot einsum inner kron outer trace vdot"),
        Row("numpy", "tigon.ops.linalg.products", "tensordot"),
    ],
    "Linear algebra": [
        Row("numpy.linalg", "tigon.linalg", """
            cholesky cross det diagonal inv matmul matrix_norm matrix_power matrix_transpose
            outer solve svdvals tensordot trace vecdot vector_norm"""),
        Row("numpy.linalg", "tigon.numpy_names.matrices", """
            cond eig eigh eigvals eigvalsh lstsq matrix_rank norm pinv qr slogdet svd"""),
        Row("numpy.linalg", "tigon.numpy_names.products", "multi_dot"),
        Row("scipy.linalg", "tigon.numpy_names.scipy_linalg", """
            block_diag cho_factor cho_solve cholesky circulant det eigvalsh expm inv lstsq norm
            pinv qr solve solve_triangular svd svdvals toeplitz"""),
    ],
    "Fourier transforms": [
        Row("numpy.fft", "tigon.numpy_names.fourier", """
            fft fft2 fftfreq fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2
            rfftfreq rfftn"""),
        Row("scipy.fft", "tigon.numpy_names.fourier", """
            fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn"""),
        Row("numpy.fft", "tigon.fft", "fftshift ifftshift"),
    ],
    "Polynomials": [
        Row("numpy", "tigon.numpy_names.polynomials", """
            polyadd polyder polyfit polyint polymul polysub polyval roots"""),
        Row("numpy.polynomial.polynomial", "tigon.numpy_names.power_series", """
            Polynomial polyadd polyder polydiv polyint polymul polysub polyval"""),
        Row("numpy.polynomial.polyutils", "tigon.numpy_names.power_series", "as_series trimseq"),
    ],
    "Special functions": [
        Row("scipy.special", "tigon.special", """
            erf erfc erfinv expit gammainc i0e i1e log_ndtr logit ndtr ndtri psi=digamma
            xlogy"""),
        Row("scipy.special", "tigon.numpy_names.scipy_special", """
            entr exp10 gammaln kl_div log_expit log_softmax logsumexp rel_entr
            softmax softplus xlog1py"""),
        Row("scipy.special", "tigon.ops.math.c_math", "cbrt exp2 gamma gammasgn"),
        Row("scipy.special", "tigon.ops.math.transcendental", "expm1 log1p"),
    ],
}  # fmt: skip

CALLABLE_OBJECTS = [
    Row("numpy", "tigon.numpy_names.polynomials", "poly1d=call_poly1d"),
    Row("numpy.polynomial", "tigon.numpy_names.power_series", "Polynomial=call_polynomial"),
]
"""Classes whose instances can be called on tensors. Ours takes the instance first."""

METHODS_LIKE_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose copy cumprod cumsum diagonal dot flatten max
    mean min nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var
""".split()  # noqa: SIM905
"""`a.name(...)` is `numpy.name(a, ...)`, and `flatten` is `ravel`."""

OTHER_METHODS = "astype clip compress conj conjugate item reshape tolist transpose".split()  # noqa: SIM905
"""These are in `array_methods.py`."""
