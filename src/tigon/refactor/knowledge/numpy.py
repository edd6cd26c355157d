"""NumPy, and libraries that work on its arrays."""

from tigon.refactor.knowledge.api import Effect, Table, rows

DTYPES = frozenset(
    [
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
        "complex128",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "bool",
        "string",
    ]
)
DTYPE_ALIASES = {"float": "float64", "double": "float64", "int": "int64", "bool_": "bool"}

# Where a random draw takes its `size`. Without one, those with the trait `number` give Python's.
SIZE_POSITIONS = {
    **dict.fromkeys(("random", "random_sample", "standard_normal"), 0),
    "exponential": 1,
    **dict.fromkeys(("normal", "uniform", "beta", "gamma", "randint", "integers"), 2),
}

_RANDOM = "numpy.random <numpy_random>"

# Traits say where the result's dtype and shape come from; see `engine.models.arrays`.
TABLE: Table = {
    **rows("numpy scipy sklearn skimage cv2", "*", "array"),
    **rows("numpy", "pi e inf nan Inf euler_gamma", result="float", attribute=True),
    **rows("numpy", "newaxis", attribute=True),
    **rows("numpy", "zeros ones empty", "array", "filled float64"),
    **rows("numpy", "full", "array", "filled"),
    **rows("numpy", "eye identity linspace", "array", "float64"),
    **rows("numpy", "array copy zeros_like ones_like", "array", "converts"),
    **rows("numpy", "asarray ascontiguousarray", "array", "converts view"),
    **rows("numpy", " ".join(DTYPES), "array", "converts typed"),
    **rows("numpy", "arange", "array", "counts"),
    **rows("numpy", "reshape transpose squeeze expand_dims ravel", "array", "keeps view"),
    **rows(
        "numpy",
        """atleast_1d atleast_2d atleast_3d swapaxes moveaxis rollaxis broadcast_to flip fliplr
        flipud rot90 diag diagonal real imag asanyarray asfortranarray require nan_to_num""",
        "array",
        "view",
    ),
    **rows("numpy.lib.stride_tricks", "*", "array", "view"),
    **rows("numpy", "hsplit vsplit dsplit", "array", "keeps view several"),
    **rows("numpy", "stack tile repeat pad abs", "array", "keeps"),
    **rows("numpy", "concatenate vstack hstack", "array", "keeps resizes"),
    **rows("numpy", "append", "array", "resizes"),
    **rows("numpy", "clip", "array", "keeps promotes"),
    **rows("numpy", "split array_split", "array", "keeps view several"),
    **rows("numpy", "copyto put put_along_axis place fill_diagonal putmask", "array", "overwrites"),
    **rows("numpy.add numpy.subtract numpy.multiply numpy.maximum", "at", "array", "overwrites"),
    **rows("numpy", "add subtract multiply divide maximum minimum matmul", "array", "binary"),
    **rows("numpy", "finfo iinfo dtype errstate set_printoptions seterr", result="setting"),
    **rows("numpy", "load loadtxt genfromtxt fromfile", "array", effect=Effect.OUTSIDE_WORLD),
    **rows("numpy", "save savez savetxt", "array", effect=Effect.OUTSIDE_WORLD),
    **rows("cv2", "imread imwrite imshow waitKey", "array", effect=Effect.OUTSIDE_WORLD),
    **rows("cv2", "VideoCapture VideoWriter", result="unknown", effect=Effect.OUTSIDE_WORLD),
    **rows("scipy sklearn", "<Class>", result="unknown"),
    **rows(
        "sklearn.model_selection",
        "train_test_split",
        "array",
        "keeps several",
        effect=Effect.RANDOM,
    ),
    **rows("scipy.stats sklearn.datasets sklearn.utils", "*", "array", effect=Effect.RANDOM),
    **rows(
        "scipy.sparse cv2 skimage.util",
        "rand random randn randu random_noise",
        "array",
        effect=Effect.RANDOM,
    ),
    **rows("scipy.io skimage.io", "*", "array", effect=Effect.OUTSIDE_WORLD),
    **rows(_RANDOM, "*", "array", effect=Effect.RANDOM),
    **rows(
        _RANDOM,
        "rand randn random normal uniform standard_normal random_sample beta gamma exponential",
        "array",
        "float64 number",
        effect=Effect.RANDOM,
    ),
    **rows(_RANDOM, "randint", "array", "number", effect=Effect.RANDOM),
    **rows(_RANDOM, "shuffle", "array", "overwrites", effect=Effect.RANDOM),
    **rows("numpy.random", "default_rng RandomState Generator", "make", result="numpy_random"),
    # Members of an array that a tensor lacks.
    **rows("<array>", "*", "array", "member"),
    **rows("<array>", "astype", "array", "member converts"),
    **rows("<array>", "copy flatten round repeat take", "array", "member keeps"),
    **rows("<array>", "clip", "array", "member keeps promotes"),
    **rows("<array>", "reshape transpose squeeze ravel swapaxes", "array", "member keeps view"),
    **rows("<array>", "view diagonal", "array", "member view"),
    **rows("<array>", "T flat real", "array", "member keeps view", attribute=True),
    **rows("<array>", "fill sort resize put partition itemset", "array", "member overwrites"),
    **rows("<array>", "item tolist", "array", "member plain"),
    **rows("<array>", "size nbytes", "array", "member plain", attribute=True),
    **rows("<array>", "shape", "shape", attribute=True),
    **rows("<array>", "ndim", "rank", attribute=True),
    **rows("<array>", "dtype", "dtype", attribute=True),
}
