"""TensorFlow 2, and the libraries built on it."""

from tigon.refactor.knowledge.api import Api, Effect, Table, rows
from tigon.refactor.knowledge.numpy import DTYPES

# The parameters of `tf.function`, in order.
FUNCTION_PARAMETERS = (
    "func",
    "input_signature",
    "autograph",
    "jit_compile",
    "reduce_retracing",
    "experimental_implements",
    "experimental_autograph_options",
    "experimental_attributes",
    "experimental_relax_shapes",
    "experimental_compile",
    "experimental_follow_type_hints",
)
TENSOR_CLASSES = frozenset({"Tensor", "RaggedTensor", "SparseTensor", "Variable", "IndexedSlices"})
SPEC_CLASSES = {"dense": "TensorSpec", "sparse": "SparseTensorSpec", "ragged": "RaggedTensorSpec"}

OP = Api("op")


def _ops(names: str, traits: str) -> Table:
    return dict.fromkeys(names.split(), Api("op", traits=frozenset(traits.split())))


# Ops by their last name, in whichever namespace. Traits say how to find the result's dtype and
# shape (see `engine.tensors`); without one they are unknown, which is always safe. An op that
# `indexes` takes integers beside operands of any dtype.
OPS: Table = {
    **_ops(
        """abs negative sign square sqrt rsqrt exp expm1 log log1p sin cos tan sinh cosh tanh asin
        acos atan sigmoid softplus softsign relu relu6 elu selu floor ceil round reciprocal erf
        identity stop_gradient lgamma log_sigmoid""",
        "keeps_dtype keeps_shape unary",
    ),
    **_ops(
        """softmax log_softmax leaky_relu gelu swish silu dropout l2_normalize clip_by_value
        clip_by_norm cumsum cumprod sort reverse roll band_part cholesky inv""",
        "keeps_dtype keeps_shape",
    ),
    **_ops(
        "add subtract multiply maximum minimum pow squared_difference divide_no_nan",
        "keeps_dtype broadcasts pairs",
    ),
    **_ops("divide truediv", "broadcasts pairs"),
    **_ops("equal not_equal less less_equal greater greater_equal", "bool broadcasts pairs"),
    **_ops("logical_and logical_or logical_not is_nan is_inf is_finite", "bool broadcasts"),
    **_ops(
        """reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_logsumexp reduce_std
        reduce_variance reduce_any reduce_all""",
        "keeps_dtype reduces",
    ),
    **_ops("norm", "keeps_dtype reduces_whole"),
    **_ops("matmul", "keeps_dtype pairs multiplies"),
    **_ops("matvec tensordot bias_add conv1d conv2d solve", "keeps_dtype pairs"),
    **_ops("reshape", "keeps_dtype reshapes indexes"),
    **_ops("transpose gather gather_nd embedding_lookup", "keeps_dtype indexes"),
    **_ops("squeeze", "keeps_dtype"),
    **_ops("add_n", "keeps_dtype iterates"),
    **_ops("decode_image parse_tensor", "data_shape data_rank"),
    **_ops("ensure_shape", "keeps_dtype reshapes"),
    **_ops(
        """sparse_softmax_cross_entropy_with_logits in_top_k slice broadcast_to
        unsorted_segment_sum unsorted_segment_mean unsorted_segment_max""",
        "indexes",
    ),
    **_ops("segment_sum segment_mean segment_max segment_min", "indexes data_shape"),
    **_ops(
        "concat stack pad tile expand_dims max_pool max_pool2d avg_pool avg_pool2d",
        "keeps_dtype resizes",
    ),
    **_ops("cast saturate_cast", "converts"),
    **_ops("zeros_like ones_like", "converts idle"),
    **_ops("constant convert_to_tensor", "converts idle literal"),
    **_ops("zeros ones", "filled float32 idle"),
    **_ops("fill", "filled idle"),
    **_ops(
        """normal uniform truncated_normal stateless_normal stateless_uniform
        stateless_truncated_normal random_normal random_uniform""",
        "filled float32",
    ),
    **_ops("eye", "float32"),
    **_ops("range", "counts"),
    **_ops("argmax argmin count_nonzero", "int64"),
    **_ops("shape size rank", "int32 measures"),
    **_ops("argsort", "int32"),
    **_ops("where", "data_shape_alone"),
    **_ops(
        "boolean_mask repeat bincount sequence_mask non_max_suppression confusion_matrix",
        "data_shape",
    ),
    **_ops("unique unique_with_counts dynamic_partition", "data_shape several"),
    **_ops(
        """split unstack meshgrid moments top_k eig eigh svd qr lu slogdet shape_n identity_n tuple
        clip_by_global_norm broadcast_arrays image_gradients normalize
        weighted_moments max_pool_with_argmax combined_non_max_suppression ctc_greedy_decoder
        ctc_beam_search_decoder decode_wav approx_max_k sample_distorted_bounding_box""",
        "several",
    ),
}

_EAGER = Effect.EAGER_ONLY
_WORLD = Effect.OUTSIDE_WORLD
_UPDATE = Effect.UPDATES_VARIABLE
_DTYPES = " ".join(f"tf.{dtype}" for dtype in DTYPES)
_STRATEGIES = "tf.distribute tf.distribute.experimental"

TABLE: Table = {
    **rows(
        """tf.math tf.nn tf.linalg tf.image tf.signal tf.random tf.strings tf.bitwise tf.sets
        tf.dtypes tf.audio tf.quantization""",
        "*",
        "op",
    ),
    **rows(
        "tf.raw_ops tf.experimental.numpy tf.sparse tf.ragged tensorflow_addons tensorflow_text",
        "*",
        "op",
        "several",
    ),
    **rows(_DTYPES, "*", result="setting", attribute=True),
    **rows(
        _DTYPES,
        "kind itemsize char type",
        result="setting",
        effect=Effect.TESTS_MODE,
        attribute=True,
    ),
    **rows("tf tf.dtypes", " ".join(DTYPES), result="tensor"),
    **rows("tf", "newaxis", attribute=True),
    **rows("tf", "__version__", result="str", attribute=True),
    **rows("tf tf.experimental.numpy", "Tensor IndexedSlices ndarray", "op", "idle"),
    **rows("tf tf.sparse", "SparseTensor", "op", "idle sparse"),
    **rows("tf.sparse", "from_dense eye", "op", "sparse"),
    **rows("tf.ragged", "constant", "op", "idle ragged literal"),
    **rows("tf.ragged", "range stack", "op", "ragged"),
    **rows("tf.RaggedTensor", "*", "op", "ragged"),
    **rows("tf", "Variable get_variable", "variable"),
    **rows("tf", "function", "stage"),
    **rows("tf", "TensorSpec SparseTensorSpec RaggedTensorSpec", "spec"),
    **rows("tf", "TensorShape", "shape_object"),
    **rows("tf", "no_op group global_variables_initializer"),
    **rows("tf", "print", "print"),
    **rows("tf", "Assert assert_equal assert_less assert_greater", effect=Effect.CHECKS_VALUES),
    **rows("tf.debugging", "*", effect=Effect.CHECKS_VALUES),
    **rows("tf.debugging", "check_numerics assert_all_finite", "op", effect=Effect.CHECKS_VALUES),
    **rows("tf", "cond case switch_case", "control", "branches"),
    **rows("tf", "map_fn vectorized_map", "control"),
    **rows("tf", "foldl foldr scan", "control", "carries"),
    **rows("tf", "while_loop", "while_loop"),
    **rows("tf", "py_function numpy_function", "py_function"),
    **rows("tf", "custom_gradient", "wrap", result="custom_gradient"),
    **rows("tf", "recompute_grad grad_pass_through", "identity"),
    **rows("tf.autograph.experimental", "do_not_convert", "wrap", result="unconverted"),
    **rows("tf.autograph.experimental", "set_loop_options"),
    **rows("tf.nest", "map_structure", "map_structure"),
    **rows("tf.nest", "flatten", "flatten"),
    **rows("tf.nest", "pack_sequence_as", result="nest"),
    **rows("tf.nest", "is_nested assert_same_structure", result="bool"),
    **rows("tf", "is_tensor", "inspect", result="bool"),
    **rows(
        "tf",
        "executing_eagerly inside_function is_symbolic_tensor get_static_value init_scope",
        result="setting",
        effect=Effect.TESTS_MODE,
    ),
    **rows("tf", "device control_dependencies as_dtype", result="setting"),
    **rows("tf", "name_scope", "name_scope"),
    **rows("tf.errors", "*", result="setting"),
    **rows("tf.compat", "as_bytes as_text as_str", "scalar", result="str"),
    **rows("tf.random", "set_seed", effect=Effect.SEED),
    **rows("tf.random", "set_global_generator", effect=Effect.SEED, writes="generator"),
    **rows("tf", "set_random_seed", effect=Effect.SEED),
    **rows(
        "tf.random.Generator",
        "from_seed from_state from_non_deterministic_state from_key_counter",
        "make",
        result="generator",
        effect=Effect.CREATES_VARIABLE,
    ),
    **rows("tf.random", "get_global_generator", "make", result="generator", reads="generator"),
    **rows("<generator>", "*", "op", effect=_UPDATE),
    **rows("<generator>", "normal uniform", "op", "filled float32", effect=_UPDATE),
    **rows("<generator>", "split", result="self", effect=Effect.CREATES_VARIABLE),
    **rows("tf", "gradients hessians", result="nest", effect=Effect.GRAPH_ONLY),
    **rows("tf", "placeholder placeholder_with_default", "input", effect=Effect.GRAPH_MODE),
    **rows(
        "tf",
        """Session InteractiveSession Graph disable_eager_execution disable_v2_behavior
        variable_scope reset_default_graph get_default_graph""",
        result="unknown",
        effect=Effect.GRAPH_MODE,
    ),
    **rows("tf", "enable_eager_execution enable_v2_behavior get_logger", result="outside"),
    **rows("tf.config tf.profiler tf.io.gfile tf.test", "*", result="outside", effect=_WORLD),
    **rows("tf.config.optimizer", "*", effect=Effect.CONFIGURES_GRAPHS),
    **rows("tf.debugging", "enable_check_numerics", effect=Effect.CONFIGURES_GRAPHS),
    **rows(
        "tf.experimental.numpy",
        "experimental_enable_numpy_behavior",
        effect=Effect.CONFIGURES_GRAPHS,
    ),
    **rows("tf.test", "TestCase", "make", result="test"),
    **rows("tf", "make_ndarray make_tensor_proto load_op_library", result="unknown", effect=_EAGER),
    # Input and output are ops, but not work worth staging.
    **rows("tf.io", "*", "op", "idle several"),
    **rows("tf.io", "<Class>", result="setting"),
    **rows("tf.io", "TFRecordWriter", result="outside", effect=_WORLD),
    **rows("tf.train", "*", "scalar", result="setting"),
    **rows("tf.train", "Checkpoint CheckpointManager", "make", result="checkpoint"),
    **rows("<checkpoint>", "save write", result="setting", effect=_EAGER),
    **rows("<checkpoint>", "restore read", result="setting", effect=_EAGER, writes="statistic"),
    **rows("<checkpoint>", "latest_checkpoint", result="setting", attribute=True),
    **rows("tf.train", "ExponentialMovingAverage", "make", result="average"),
    **rows("<average>", "apply", "apply_gradients"),
    **rows("<average>", "average", result="tensor"),
    **rows("tf.saved_model", "save", "save", effect=Effect.SAVES_MODEL),
    **rows("tf.summary", "*", effect=Effect.WRITES_SUMMARY),
    **rows("tf.summary", "create_file_writer", "make", result="writer", effect=_WORLD),
    **rows("tf.summary.experimental", "set_step", effect=_WORLD),
    **rows("<writer>", "as_default", effect=Effect.CHOOSES_WRITER),
    **rows("<writer>", "flush"),
    **rows("<writer>", "close set_as_default", effect=_WORLD),
    **rows("tf", "GradientTape", "make", result="tape"),
    **rows("tf.autodiff", "GradientTape ForwardAccumulator", "make", result="tape"),
    **rows("<tape>", "gradient jacobian batch_jacobian jvp", "gradient"),
    **rows("<tape>", "watch reset stop_recording", effect=Effect.USES_TAPE),
    **rows("<tape>", "watched_variables", result="variables", effect=Effect.USES_TAPE),
    **rows("tf", "Module", "make", result="module"),
    **rows("tf.Module", "with_name_scope", "identity"),
    **rows("<module>", "__init__"),
    **rows("<module>", "name name_scope", result="setting", attribute=True),
    **rows("<module>", "variables trainable_variables", "weights", attribute=True),
    **rows("tf", "constant_initializer random_normal_initializer", "make", result="function"),
    **rows("tf", "zeros_initializer ones_initializer", "make", result="function"),
    **rows("tf", "random_uniform_initializer", "make", result="function"),
    **rows("<function>", "__init__"),
    **rows("<function>", "__call__", "apply", effect=Effect.MODEL_WORK),
    # Objects that are made of tensors, and whose members are all ops.
    **rows("tf", "TensorArray", result="object"),
    **rows("tf.linalg", "<Class>", result="object"),
    **rows(
        "tf.lookup tf.lookup.experimental", "*", result="object", effect=Effect.CREATES_VARIABLE
    ),
    **rows("tensorflow_probability <nest>", "*", "op", "several"),
    **rows("<nest>", "write unstack scatter", "hold", effect=Effect.WORK),
    **rows("<tensor> <nest>", "numpy eval", "to_numpy"),
    **rows("<tensor> <nest>", "shape", "shape", attribute=True),
    **rows("<tensor> <nest>", "get_shape", "shape"),
    **rows("<tensor> <nest>", "ndim", "rank", attribute=True),
    **rows("<tensor> <nest>", "dtype", "dtype", attribute=True),
    **rows("<tensor> <nest>", "device name trainable", "label", attribute=True),
    **rows("<tensor> <nest>", "op graph", result="unknown", attribute=True),
    **rows("<tensor> <nest>", "set_shape", "set_shape"),
    **rows("<tensor> <nest>", "ref", result="setting", effect=Effect.TESTS_MODE),
    **rows(
        "<tensor> <nest>",
        "assign assign_add assign_sub scatter_add scatter_sub scatter_update",
        "assign",
    ),
    **rows("<tensor> <nest>", "scatter_nd_add scatter_nd_update", "assign", "indexes"),
    **rows("<tensor>", "read_value value with_values", "op"),
    **rows("<tensor>", "to_tensor to_sparse row_lengths", "op", "data_shape"),
    **rows(
        "<tensor>",
        "values indices dense_shape row_splits flat_values",
        "component",
        attribute=True,
    ),
    **rows("<shape>", "rank ndims", "rank", attribute=True),
    **rows("<shape>", "dims", result="self", attribute=True),
    **rows("<shape>", "concatenate", "copy"),
    **rows("<shape>", "num_elements", result="int"),
    **rows(
        "<shape>",
        "is_fully_defined is_compatible_with assert_is_compatible_with assert_has_rank",
        result="bool",
    ),
    **rows("tf.data.Dataset", "from_tensor_slices", "dataset_of", "sliced"),
    **rows("tf.data.Dataset", "from_tensors", "dataset_of"),
    **rows("tf.data.Dataset", "range counter random", "dataset", "int64"),
    **rows("tf.data.Dataset", "zip", "dataset_zip"),
    **rows("tf.data.Dataset", "from_generator", "dataset_from_generator"),
    **rows("tf.data.Dataset", "choose_from_datasets sample_from_datasets", "dataset_merge"),
    **rows("tf.data", "*", "dataset"),
    **rows("tf.data tf.data.experimental", "AUTOTUNE", result="int", attribute=True),
    **rows("tf.data", "Options", result="setting"),
    **rows("tensorflow_datasets", "load", "dataset", "splits"),
    **rows("<dataset>", "*", "dataset"),
    **rows(
        "<dataset>",
        "shuffle repeat take skip cache prefetch shard with_options filter take_while unique"
        " ignore_errors snapshot",
        "dataset_same",
    ),
    **rows("<dataset>", "concatenate", "dataset_merge"),
    **rows("<dataset>", "batch", "dataset_batch"),
    **rows("<dataset>", "padded_batch bucket_by_sequence_length", "dataset_batch", "padded"),
    **rows("<dataset>", "map", "dataset_map"),
    **rows("<dataset>", "flat_map interleave", "dataset_map", "flattens"),
    **rows("<dataset>", "apply", "dataset_apply"),
    **rows("<dataset>", "enumerate", "dataset_enumerate"),
    **rows("<dataset>", "reduce get_single_element cardinality", "control"),
    **rows("<dataset>", "as_numpy_iterator", "dataset_numpy", effect=_EAGER),
    **rows("<dataset>", "element_spec", result="setting", attribute=True),
    **rows("<dataset_iterator>", "get_next next __next__", "next"),
    **rows(_STRATEGIES, "<Class> get_strategy", "make", result="strategy"),
    **rows("tf.distribute.ReduceOp", "*", result="setting", attribute=True),
    **rows("<strategy>", "run experimental_run_v2", "strategy_run"),
    **rows("<strategy>", "scope", result="setting"),
    **rows("<strategy>", "num_replicas_in_sync", result="int", attribute=True),
    **rows("<strategy>", "reduce gather experimental_local_results", "op", "several"),
    **rows("<strategy>", "experimental_distribute_dataset", "identity"),
    **rows(
        "<strategy>",
        "distribute_datasets_from_function experimental_distribute_datasets_from_function",
        "run_main",
    ),
}
