"""Calls of each name in the table, one or several to a line, between semicolons.

Their arrays are those of `operands`. A call in `BAD` raises; the others do not on float64.
"""

import re

import numpy as np
import scipy.special

from tigon.numpy_names import table

_random = np.random.default_rng(7)
_root = _random.normal(size=(3, 3))

NUMBERS = {
    "s": np.array(1.3),
    "u": np.array([0.21, 0.83, 0.47, 0.09, 0.66]),  # Within the domain of nearly everything.
    "v": np.array([1.7, -2.3, 0.4, 3.1, -0.8]),
    "w": np.array([2.2, 1.1, 3.4]),
    "x": np.array([-2.6, -0.7, 1.2, 2.1, 4.3]),  # Increasing.
    "m": 3 * _random.normal(size=(3, 4)),
    "t": 3 * _random.normal(size=(2, 3, 4)),
    "q": 3 * _random.normal(size=(3, 3)),
    "p": _root @ _root.T + 3 * np.eye(3),  # Positive definite.
}
"""The tests vary the dtypes, sizes and values of these."""

FIXED = {
    "n": np.array(4),
    "i": np.array([2, 0, 1, 2, 0]),
    "j": np.array([12, -18, 0, 7, 30]),
    "b": np.array([True, False, True, True, False]),
    "d": np.array([3.0, 0.0, 1.0, 3.0, -1.0, 0.0]),  # With ties and zeros.
    "z": np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 8.0, -27.0, -2.5, 1e-310, 1e308]),
}

_BITWISE = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "gcd", "lcm", "bitwise_count"}
_OWN_CALLS = {"ldexp", "left_shift", "right_shift", "matmul", "vecdot", "matvec", "vecmat"}


def _ufunc_calls():
    for library, prefix in ((np, "np"), (scipy.special, "special")):
        rows = [row for rows in table.FAMILIES.values() for row in rows]
        for name in [n for row in rows if row.library == library.__name__ for n, _ in row.pairs()]:
            ufunc = getattr(library, name, None)
            if not isinstance(ufunc, np.ufunc) or name in _OWN_CALLS:
                continue
            if name in _BITWISE:
                forms = ["j"] if ufunc.nin == 1 else ["j, i", "j, 6"]
            elif ufunc.nin == 1:
                forms = [
                    "u + 1" if name == "arccosh" else "u",
                    "z[:8]" if name == "gammaln" else "z",
                ]
            elif ufunc.nin == 2:
                edges = "z[:8]" if name == "gammainc" else "z"  # SciPy is wrong at subnormals.
                forms = ["u, w[:, None]", "v, 2", f"{edges}, z[:, None]"]
            else:
                forms = [", ".join(["u"] * ufunc.nin)]
            yield from (f"{prefix}.{name}({form})" for form in forms)


def _split(text):
    return [call.strip() for line in text.splitlines() for call in line.split(";") if call.strip()]


GOOD = list(_ufunc_calls())
GOOD += _split("""
np.ldexp(v, j); np.ldexp(z, j[:, None] * 60); np.left_shift(j, i); np.right_shift(j, i)
np.matmul(q, m); np.vecdot(m, m); np.matvec(q, w); np.vecmat(w, m); special.gamma(v)
special.gamma(i); np.add(v, u, dtype=np.complex128); np.float32(v); np.int64(i); np.bool_(d)
np.add.outer(v, m); np.minimum.outer(v, w); np.add.reduce(t)
np.add.reduce(t, (0, 2), keepdims=True); np.maximum.reduce(m, 1, initial=2)
np.logaddexp.reduce(m, None); np.hypot.reduce(v); np.fmax.reduce(m); np.bitwise_xor.reduce(j)
np.gcd.reduce(j); np.logical_xor.reduce(b); np.bitwise_and.reduce(j[:0]); np.add.accumulate(m, 1)
np.multiply.accumulate(v); np.maximum.accumulate(t, 2); np.logical_or.accumulate(~b)

np.array([s, 2 * s]); np.array([[s, 1], [2, s]], np.complex64); np.array(v, ndmin=3)
np.asarray([v, u]); np.asanyarray([s]); np.ascontiguousarray(s); np.asfortranarray(m)
np.asarray_chkfinite(v); np.copy(m); np.zeros((n, 2)); np.ones(n, int); np.full((n,), s)
np.empty(n).shape; np.ndarray((n, 2), np.int32).shape; np.zeros_like(m); np.ones_like(m, bool)
np.full_like(m, s); np.empty_like(m).shape; np.zeros_like(v, shape=(n, 2)); np.arange(n)
np.arange(1, n, 0.5); np.arange(n, dtype=float); np.arange(n, 0, -1); np.arange(stop=n)
np.linspace(0, s, 5); np.linspace(0, 1, n, endpoint=False); np.linspace(w, 2 * w, 4, axis=1)
np.linspace(s, 3, n, retstep=True); np.linspace(s, 3, 1); np.linspace(0, 10, n, dtype=int)
np.logspace(0, s, 4); np.logspace(0, 2, n, base=2); np.geomspace(1, w, n)
np.geomspace(-s, -9, 3, False); np.eye(n); np.eye(n, 3, 1, int); np.identity(n); np.tri(n, 3, -1)
np.vander(v); np.vander(v, n, True); np.meshgrid(v, w)
np.meshgrid(v, w, u, indexing="ij", sparse=True); np.indices((n, 2))
np.indices((n, 2), sparse=True); np.fromfunction(lambda r, c: r * s + c, (n, 2)); np.ix_(i, b)
np.mgrid[0:n, 1:3]; np.mgrid[0:s:4j]; np.ogrid[:n, 0:1:3j]; np.r_[v, 0, s]; np.r_[0:n, w]
np.c_[v, u]; np.c_[m, w]

np.clip(v, -1, s); np.clip(v, None, 1); np.clip(v, min=u); np.round(v); np.round(v * 1.2345, 2)
np.around(j, -1); np.fix(v); np.angle(v + 1j * u); np.angle(v, deg=True); np.real(v); np.imag(v)
np.iscomplex(v); np.isreal(v); np.iscomplexobj(v); np.isrealobj(v); np.isposinf(z); np.isneginf(z)
np.nan_to_num(z); np.nan_to_num(v, nan=2, posinf=5); np.sinc(v); np.sinc(d)
np.isclose(v, v + 1e-4, rtol=1e-4); np.isclose(z, z[:, None], equal_nan=True); np.isclose(v, 0.4)
np.allclose(v, u); np.array_equal(v, v); np.array_equal(v, w); np.array_equal(z, z, equal_nan=True)
np.astype(v, np.complex128); np.ones_like(v, np.result_type(v, 1j))

np.reshape(t, (-1, 2)); np.reshape(m, (4, 3), order="F"); np.reshape(m, (n, -1)); np.ravel(t)
np.ravel(m, "F"); np.transpose(t); np.transpose(t, (1, 0, 2)); np.swapaxes(t, 0, -1)
np.rollaxis(t, 2); np.rollaxis(t, 0, 2); np.moveaxis(t, 0, -1); np.matrix_transpose(t)
np.squeeze(m[None]); np.squeeze(m[:1], 0); np.expand_dims(m, (0, 2)); np.atleast_1d(s)
np.atleast_2d(v, s); np.atleast_3d(s, v, m, t); np.broadcast_to(v, (n, 5))
np.broadcast_arrays(v, w[:, None]); np.broadcast_shapes((n, 1), (3,)); np.shape(t); np.ndim(t)
np.size(t); np.size(t, 1); np.concatenate([m, q], 1); np.concatenate((m, v), None)
np.concatenate(t); np.concatenate([v, u], dtype=complex); np.stack([v, u], -1); np.stack((s, 1.5))
np.hstack([s, v]); np.hstack([m, q]); np.hstack(t); np.vstack([v, u]); np.vstack(t)
np.dstack([v, u]); np.dstack([m, m]); np.column_stack([w, m]); np.column_stack(m)
np.block([[q, m], [m.T, m.T @ m]]); np.block([s, v]); np.append(v, s); np.append(m, q, 1)
np.unstack(m, axis=1); np.split(m, 2, 1); np.split(v, [1, 3]); np.split(v, [n])
np.array_split(v, 3); np.hsplit(m, 2); np.vsplit(m, [1]); np.dsplit(t, 2); np.flip(t, (0, 2))
np.fliplr(m); np.flipud(m); np.rot90(m); np.rot90(t, -1, (2, 1)); np.roll(m, n)
np.roll(m, (1, -1), (0, 1)); np.tile(v, (2, n)); np.repeat(m, 2, 1); np.repeat(v, i)
np.repeat(v, n); np.repeat(m, [1, 0, 2], 0); np.repeat(s, 3); np.resize(v, (3, n)); np.pad(m, 1)
np.pad(v, (n, 1), constant_values=s); np.pad(m, ((1, 0), (2, 2)), "reflect"); np.delete(v, 1)
np.delete(m, [0, 2], 1); np.delete(v, n); np.delete(v, i); np.delete(v, b)
np.delete(v, slice(1, n)); np.insert(v, 1, s); np.insert(m, 1, w, 1); np.insert(v, i, u)
np.insert(v, n, w); np.insert(m, [1], w[:, None], 1); np.insert(v, slice(1, 4), 7)
np.trim_zeros(d[1:]); np.trim_zeros(d[1:], "b"); np.trim_zeros(0 * d)
stride_tricks.sliding_window_view(v, 3); stride_tricks.sliding_window_view(m, (2, 2))
stride_tricks.sliding_window_view(t, n, -1)

np.where(v.real > 0, v, 0); np.where(b)
np.where(b, 100, np.int8(i)); np.nonzero(m.real > 0); np.flatnonzero(d)
np.argwhere(m.real > 0); np.argwhere(s); np.take(m, i, 1); np.take(v, j, mode="wrap")
np.take(v, j, mode="clip"); np.take_along_axis(m, np.argsort(m, 0), 0); np.choose(i, [u, v, 0])
np.choose(j, [u, v], mode="wrap"); np.compress(b[:3], m, 0); np.extract(v.real > 0, u)
np.select([v.real < 0, v.real < 2], [u, v], 9)
np.piecewise(v, [v.real < 0, v.real > 2], [lambda y: y * y, 1, np.negative])
np.apply_along_axis(lambda row: row[:2] * row.sum(), 1, t); np.diag(v); np.diag(v, -2)
np.diag(m, 1); np.diag(v, n); np.diagflat(q, 1); np.diagonal(t, 1, 1, 2); np.diagonal(m, -5)
np.tril(m); np.triu(t, 1); np.tril(v); np.tril_indices(n); np.triu_indices(n, 1, 3)
np.tril_indices_from(m); np.triu_indices_from(m, 1); np.diag_indices(n); np.diag_indices_from(q)
np.unravel_index(i + 5, (2, n)); np.unravel_index(n, (2, 3), "F")
np.ravel_multi_index((i, i), (3, n)); np.ravel_multi_index((j, i), (3, 4), "clip", "F")

np.sort(m); np.sort(m, None); np.sort(z, kind="stable"); np.argsort(m, 0, kind="stable")
np.argsort(d, stable=True); np.partition(v, 2)[2]; v[np.argpartition(v, n)[n]]; np.lexsort((v, i))
np.searchsorted(x, v, "right"); np.searchsorted(x, s); np.digitize(v, x)
np.digitize(d, x[::-1], True); np.unique(m); np.unique(d, True, True, True)
np.unique(np.append(z[2:], z[2:]), return_counts=True)
np.unique(np.stack([i, i % 2], 1), True, True, True, 0); np.isin(d, i)
np.isin(v, v[:2], invert=True); np.union1d(d, i); np.intersect1d(d, i); np.setdiff1d(d, i)
np.setxor1d(d, i)

np.sum(t); np.sum(t, (0, 2), keepdims=True); np.sum(v, where=b, initial=1); np.sum(b)
np.sum(i, dtype=np.int8); np.sum(s, 0); np.prod(m, 0); np.max(m); np.amax(m, 1)
np.min(m, 0, keepdims=True); np.amin(v, initial=0, where=b); np.ptp(m, 1); np.any(m.real > 0, 0)
np.all(d); np.argmax(m); np.argmin(m, 1, keepdims=True); np.count_nonzero(d); np.count_nonzero(m, 0)
np.cumsum(m); np.cumsum(m, 1); np.cumprod(v); np.cumulative_sum(v, include_initial=True)
np.cumulative_prod(m, axis=1); np.mean(t, 1); np.mean(v, where=b); np.mean(i, dtype=np.float32)
np.var(m, 0, ddof=1); np.var(v, where=b); np.std(t, (1, 2), keepdims=True); np.std(v, correction=1)
np.average(m); np.average(v, weights=u); np.average(m, 0, w, True); np.average(t, (2, 1), m.T)
np.average(m, 1, returned=True); np.nansum(m, 0); np.nanprod(v); np.nancumsum(m)
np.nancumprod(m, 1); np.nanmax(m, 0); np.nanmin(v); np.nanmax(z[2:3]); np.nanargmax(m, 1)
np.nanargmin(v); np.nanmean(m, 0); np.nanvar(m, 0, ddof=2); np.nanstd(v)

np.median(v); np.median(m, 1); np.median(t, (0, 2), keepdims=True); np.nanmedian(m, 0)
np.nanmedian(z); np.quantile(v, 0.3); np.quantile(m, [0.1, 0.5, 1.0], 1, keepdims=True)
np.quantile(x, u[0] / 2); np.percentile(t, 35, (0, 1)); np.percentile(v, [[0, 100]])
np.percentile(v, 40, method="lower"); np.percentile(v, 40, method="higher")
np.percentile(v, [40, 62.5], method="nearest"); np.percentile(v, [40, 50], method="midpoint")
np.nanquantile(m, 0.4, 0); np.nanpercentile(v, [20, 70]); np.bincount(i); np.bincount(i, u, 5)
np.bincount(i[:0], minlength=n); np.histogram(m); np.histogram(v, n + 1, weights=u)
np.histogram(v, x); np.histogram(m, 3, (-2, 2), True); np.histogram(s)
np.histogram(np.arange(n * 5 + 1) / 10, 20); np.histogram_bin_edges(v, 3); np.histogram2d(v, u, 3)
np.histogram2d(v, u, [x, 2], density=True, weights=u); np.cov(m); np.cov(v); np.cov(v, u, ddof=0)
np.cov(m, rowvar=False, bias=True); np.cov(v, u, fweights=i, aweights=u); np.corrcoef(m)
np.corrcoef(v, u)

np.diff(m, 2); np.diff(v, prepend=0); np.ediff1d(m); np.ediff1d(v, u[:2], u[0]); np.gradient(v)
np.gradient(m); np.gradient(m, 2.0, axis=1, edge_order=2); np.gradient(v, x)
np.gradient(v, x, edge_order=2); np.gradient(m, s, 0.5); np.trapezoid(v); np.trapezoid(v, x)
np.trapezoid(m, dx=0.5, axis=0); np.trapezoid(m, m * m); np.interp(v, x, u); np.interp(s, x, v)
np.interp(3 * m, x, v, -9, 9); np.interp(d, [0, 1, 3], w); np.interp(v, x, u, period=3.37)
np.interp(z, x, z[1:6]); np.interp(v, [1], [2]); np.convolve(v, w); np.convolve(v, w[:2], "same")
np.convolve(w[:2], v, "same"); np.convolve(w, v, "valid"); np.convolve(m.ravel(), t.ravel())
np.convolve(t.ravel(), t.ravel(), "same"); np.correlate(v, w); np.correlate(w, v, "full")
np.correlate(v, w[:2], "same"); np.correlate(w[:2], v, "same"); np.convolve(v, z[2:5])
np.unwrap(3 * v); np.unwrap(m, axis=0, period=2); np.bartlett(n); np.hanning(n + 1); np.hamming(n)
np.blackman(n - 3); np.hanning(n - 5)

np.dot(v, u); np.dot(q, m); np.dot(t, m.T); np.dot(s, v); np.vdot(m, m); np.inner(m, t)
np.outer(m, v); np.kron(q, m); np.kron(v, m); np.trace(m); np.trace(t, 1, 1, 2); np.cross(w, q)
np.cross(q, q.T, axis=0); np.einsum("ij,jk->k", q, m, optimize=True); np.tensordot(t, m)
np.tensordot(q, m, 1); np.linalg.multi_dot([w, q, m]); np.linalg.multi_dot([q, q, w])
np.linalg.cholesky(p); np.linalg.cholesky(p, upper=True); np.linalg.cross(w, q); np.linalg.det(q)
np.linalg.diagonal(t); np.linalg.inv(q); np.linalg.matmul(q, m); np.linalg.matrix_norm(t, ord=1)
np.linalg.matrix_power(q, 3); np.linalg.matrix_transpose(t); np.linalg.outer(v, w)
np.linalg.solve(q, w); np.linalg.solve(q, m); np.linalg.svdvals(m); np.linalg.tensordot(t, m)
np.linalg.trace(t); np.linalg.vecdot(m, m); np.linalg.vector_norm(m, ord=3, axis=1)
np.linalg.norm(t); np.linalg.norm(m, 2); np.linalg.norm(v, np.inf)
np.linalg.norm(t, 1, (2, 0), True); np.linalg.norm(m, axis=0); np.linalg.cond(m)
np.linalg.cond(q, 1); np.linalg.cond(np.outer(i, i), 1); np.linalg.eig(p).eigenvalues
np.linalg.eigvals(p); np.linalg.eigh(p); np.linalg.eigvalsh(q, "U"); np.linalg.lstsq(m.T, v[:4])
np.linalg.lstsq(m, q, rcond=None); np.linalg.matrix_rank(m); np.linalg.matrix_rank(m, 2.5)
np.linalg.pinv(m); np.linalg.qr(m.T); np.linalg.qr(q, "r"); np.linalg.slogdet(q)
np.linalg.svd(m, False); np.linalg.svd(m, compute_uv=False); linalg.solve_triangular(q, w)
linalg.solve_triangular(q, m, lower=True); linalg.solve_triangular(q, w, "T", True, True)
linalg.cholesky(p); linalg.cholesky(p, True); np.triu(linalg.cho_factor(p)[0])
linalg.cho_solve(linalg.cho_factor(p), w); linalg.cho_solve((q, True), m); linalg.solve(q, w)
linalg.solve(p, m, assume_a="pos"); linalg.inv(q); linalg.det(q); linalg.norm(v); linalg.norm(m, 1)
linalg.lstsq(m.T, v[:4]); linalg.lstsq(m, w); linalg.lstsq(m.T, m.T * m.T); linalg.pinv(m)
linalg.eigvalsh(p); linalg.svd(m, False); linalg.svdvals(m); linalg.qr(m.T, mode="economic")
linalg.expm(q / 3); linalg.block_diag(q, v, s); linalg.toeplitz(v); linalg.toeplitz(v, w)
linalg.circulant(v)

np.fft.fft(v); np.fft.ifft(m, 3, 0, "ortho"); np.fft.rfft(v, n); np.fft.irfft(v); np.fft.hfft(v)
np.fft.ihfft(v); np.fft.fft2(t); np.fft.ifft2(m); np.fft.rfft2(m); np.fft.irfft2(m); np.fft.fftn(t)
np.fft.ifftn(t, axes=(0, 1)); np.fft.rfftn(t); np.fft.irfftn(t); np.fft.fftfreq(5, s)
np.fft.rfftfreq(4, s); np.fft.fftshift(m); np.fft.ifftshift(m, 0); np.polyval(w, v)
np.polyval(t.ravel(), u); np.polyval([1, 2], m); np.polyadd(v, w); np.polysub(w, v)
np.polymul(d[1:], w); np.polyder(v, 2); np.polyint(w, 2, [1, 2]); np.polyfit(x, v, 2)
np.polyfit(w, m, 1, w=w); np.sort(np.roots(np.array([0, 1, -3 - s, 2, 0])))
polynomial.polyval(v, w); polynomial.polyval(v, m); polynomial.polyval(s, [1, 2])
polynomial.polyadd(v, d); polynomial.polysub(v, v); polynomial.polymul(v, w)
polynomial.polydiv(v, w); polynomial.polydiv(w, v); polynomial.polydiv(v, [2])
polynomial.polyder(v, 2); polynomial.polyint(v)
polynomial.Polynomial(w).coef; polyutils.as_series([d, w]); polyutils.trimseq(d)
special.logsumexp(m); special.logsumexp(m, 1, keepdims=True)
special.logsumexp(v, b=x, return_sign=True); special.softmax(m, 0); special.log_softmax(m, 1)
special.softplus(v)
""")

GOOD += [call[3:] for call in GOOD if re.match(r"np\.fft\.\w*fft[2n]?\(", call)]  # SciPy's.

BAD = _split("""
np.array([v, w]); np.zeros(n - 9); np.zeros((s,)); np.linspace(0, 1, n - 9); np.geomspace(0 * s, 1)
np.vander(m); np.asarray_chkfinite(z); np.add(v, w); np.bitwise_and(v, v); np.negative(b)
np.subtract(b, b); np.power(i, -1); np.add(v, u, dtype=int); np.add.accumulate(s)
np.maximum.reduce(v[:0]); np.max(v, where=b); np.sum(m, 2); np.sum(m, (0, 0)); np.sum(m, nothing=1)
np.argmax(v[:0]); np.nanargmax(z[2:3]); np.clip(v, 1); np.reshape(m, (5, -1)); np.transpose(m, (0,))
np.squeeze(m, 0); np.concatenate([m, v]); np.concatenate([v, u], dtype=int); np.stack([v, w])
np.vstack([v, w]); np.split(v, 2); np.array_split(v, 0); np.vsplit(v, 1); np.fliplr(v); np.rot90(v)
np.repeat(v, -i); np.repeat(v, w); np.pad(v, -1); np.broadcast_to(v, (3,)); np.block([[v], v])
np.delete(v, n + 1); np.insert(v, n + 2, 0); np.take(v, j); np.take(v, u); np.choose(i, [u, v])
np.select([v], [u]); np.diag(t); np.diagonal(v); np.where(b, v); np.unravel_index(j, (3, 3))
np.ravel_multi_index((j, i), (3, 3)); np.partition(v, 5); np.digitize(u, v); np.sort(s)
np.searchsorted(m, v); np.average(v, weights=0 * u); np.average(m, weights=w); np.quantile(v, 1.5)
np.percentile(v, s - 2); np.bincount(j); np.bincount(v); np.bincount(i, w); np.histogram(z)
np.histogram(v, 0); np.histogram(v, v); np.histogram(v, weights=w); np.histogram(v, range=(2, 1))
np.cov(t); np.cov(v, fweights=u); np.gradient(v[:1]); np.gradient(v, w); np.interp(v, x, w)
np.interp(v, x[:0], x[:0]); np.convolve(v, v[:0]); np.convolve(m, v); np.convolve(v, w, "other")
np.dot(m, m); np.cross(v, v); np.trace(v); np.linalg.inv(m); np.linalg.inv(0 * q)
np.linalg.cholesky(-p); np.linalg.solve(q, v); np.linalg.norm(t, 1); np.linalg.lstsq(m, v)
linalg.solve_triangular(np.tril(q, -1), w, lower=True); linalg.solve_triangular(q, z[:3])
linalg.cholesky(m); linalg.lstsq(m, v); np.fft.fft(v, 0); np.polyfit(x, w, 1); np.roots(m)
stride_tricks.sliding_window_view(v, 6)
""")

METHODS = _split("""
m.all(0); m.any(); m.argmax(1); m.argmin(); v[v.argpartition(2)[2]]; m.argsort(0, "stable")
i.choose([u, v, x]); m.copy(); m.cumprod(0); m.cumsum(); m.diagonal(1); q.dot(m)
m.max(0, keepdims=True); m.mean(1); m.min(); d.nonzero(); m.prod(); m.ravel("F"); m.flatten()
v.repeat(2); v.round(1); x.searchsorted(v); m[None].squeeze(); m.std(ddof=1)
m.sum(0, np.complex128); m.swapaxes(0, 1); m.take(i, 1); q.trace(); m.var(0); v.astype(np.complex64)
v.clip(0); v.clip(max=1); m.compress(b[:3], 0); v.conj(); v.conjugate(); s.item(); m.item(5)
m.item(1, 2); m.reshape(4, 3); m.reshape((2, -1), order="F"); m.tolist(); t.transpose(1, 0, 2)
t.transpose()
""")

UNSPECIFIED = {
    ("np.spacing(u)", "bool"): "the spacing is that of float16",
    ("np.digitize(v, x)", "nan"): "an edge is NaN",
    ("np.histogram(v, x)", "nan"): "an edge is NaN",
    ("np.gradient(v, x)", "empty"): "NumPy trips over the spacing before it checks the size",
    ("np.gradient(v, x, edge_order=2)", "empty"): "the same",
    ("np.convolve(v, z[2:5])", "complex128"): "BLAS decides which parts of an infinity are NaN",
}
"""Calls and variants for which NumPy's outcome is an accident."""

NEED_SIZES = {"np.unstack(m, axis=1)", "linalg.lstsq(m, w)"}
"""The structure of their results depends on a size."""

RETURN_VIEWS = (
    *(
        "np.asfortranarray",
        "np.asarray_chkfinite",
        "np.ix_",
        "np.around(j",
        "np.imag",
        "np.unstack",
    ),
    *("np.reshape(m, (4, 3), order", 'np.ravel(m, "F', "np.atleast_2d(v, s", "np.atleast_3d(s, v"),
    *(
        "np.broadcast_to",
        "np.broadcast_arrays",
        "np.split(v, [n",
        "np.trim_zeros(d",
        "stride_tricks",
    ),
    *("np.diag(m", "np.diagonal", "np.linalg.diagonal"),
)
"""To return such a view of its argument, a function under `jit` runs as plain Python."""
