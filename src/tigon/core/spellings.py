"""What a public module says when it is asked for a name that other libraries have."""

from __future__ import annotations

# By module: our spelling, and then NumPy's and JAX's.
_SPELLINGS = {
    "tigon": {
        "abs(x)": "absolute fabs",
        "acos(x)": "arccos",
        "acosh(x)": "arccosh",
        "asarray(x)": "array constant convert_to_tensor",
        "asin(x)": "arcsin",
        "asinh(x)": "arcsinh",
        "atan(x)": "arctan",
        "atan2(y, x)": "arctan2",
        "atanh(x)": "arctanh",
        "batch(f)": "vmap vectorize",
        "concat(arrays, axis)": "concatenate append hstack vstack",
        "cumulative_prod(x, axis)": "cumprod",
        "cumulative_sum(x, axis)": "cumsum",
        "function(f)": "jit njit",
        "jacobian(f)": "jacfwd jacrev",
        "linalg.cross(a, b)": "cross",
        "linalg.diagonal(x)": "diagonal",
        "linalg.trace(x)": "trace",
        "matmul(a, b)": "dot",
        "permute_dims(x, axes)": "transpose swapaxes",
        "pow(a, b)": "power",
        "remainder(a, b)": "mod",
        "reshape(x, -1)": "ravel",
        "tree_map(f, tree)": "tree tree_util",
        "unique_values(x)": "unique",
    },
    "tigon.linalg": {"vector_norm(x)` or `matrix_norm(x)": "norm"},
    "tigon.random": {
        "integers(shape, low, high)": "randint",
        "key(seed)": "PRNGKey default_rng",
        "normal(shape)": "randn standard_normal",
        "permutation(x)": "shuffle",
        "uniform(shape)": "rand random",
    },
}


def no_such_name(module: str, name: str) -> AttributeError:
    message = f"module {module!r} has no attribute {name!r}"
    for ours, theirs in _SPELLINGS[module].items():
        if name in theirs.split():
            message += f"; write `{module}.{ours}`"
    return AttributeError(message)
