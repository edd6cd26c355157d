"""What is known of TensorFlow's ops in a graph. To stage any other op is a guess."""

import functools

# The tests run each of these eagerly and staged, and compare its results and its gradients.
_COMPARED = {
    "tf": """
        abs acos acosh add add_n argmax argmin argsort as_string asin asinh atan atan2 atanh
        boolean_mask broadcast_to cast clip_by_global_norm clip_by_norm clip_by_value complex concat
        constant convert_to_tensor cos cosh cumsum divide einsum ensure_shape equal exp expand_dims
        eye fill floor gather gather_nd greater greater_equal identity less less_equal linspace
        logical_and logical_not logical_or matmul maximum meshgrid minimum multiply negative norm
        not_equal one_hot ones ones_like pad pow range rank realdiv reduce_all reduce_any
        reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod reduce_sum repeat reshape
        reverse roll round saturate_cast scatter_nd searchsorted sequence_mask shape sigmoid sign
        sin sinh size slice sort split sqrt square squeeze stack stop_gradient strided_slice
        subtract tan tanh tensor_scatter_nd_add tensor_scatter_nd_sub tensor_scatter_nd_update
        tensordot tile transpose truediv unstack where zeros zeros_like
    """,
    "tf.math": """
        abs acos acosh add add_n angle argmax argmin asin asinh atan atan2 atanh bincount ceil
        confusion_matrix conj cos cosh count_nonzero cumprod cumsum cumulative_logsumexp digamma
        divide divide_no_nan equal erf erfc erfinv exp expm1 floor floordiv floormod greater
        greater_equal imag in_top_k is_finite is_inf is_nan l2_normalize lbeta less less_equal
        lgamma log log1p log_sigmoid log_softmax logical_and logical_not logical_or logical_xor
        maximum minimum mod multiply multiply_no_nan negative not_equal pow real reciprocal
        reciprocal_no_nan reduce_all reduce_any reduce_euclidean_norm reduce_logsumexp reduce_max
        reduce_mean reduce_min reduce_prod reduce_std reduce_sum reduce_variance rint round rsqrt
        segment_max segment_mean segment_min segment_sum sigmoid sign sin sinh softmax softplus
        softsign sqrt square squared_difference subtract tan tanh top_k truediv unsorted_segment_max
        unsorted_segment_mean unsorted_segment_min unsorted_segment_sum xdivy xlog1py xlogy
        zero_fraction
    """,
    "tf.nn": """
        avg_pool avg_pool1d avg_pool2d batch_normalization bias_add compute_average_loss conv1d
        conv2d conv2d_transpose depth_to_space depthwise_conv2d elu embedding_lookup gelu in_top_k
        l2_loss l2_normalize leaky_relu local_response_normalization log_poisson_loss log_softmax
        max_pool max_pool1d max_pool2d moments relu relu6 selu sigmoid
        sigmoid_cross_entropy_with_logits silu softmax softmax_cross_entropy_with_logits softplus
        softsign space_to_depth sparse_softmax_cross_entropy_with_logits swish tanh top_k
        weighted_cross_entropy_with_logits
    """,
    "tf.linalg": """
        adjoint band_part cholesky cholesky_solve cross det diag diag_part eigh eigvalsh einsum expm
        eye global_norm inv l2_normalize logdet lstsq matmul matrix_transpose matvec norm normalize
        pinv qr set_diag slogdet solve svd tensordot trace triangular_solve
    """,
    "tf.image": """
        adjust_brightness adjust_contrast adjust_gamma central_crop convert_image_dtype
        crop_to_bounding_box flip_left_right flip_up_down grayscale_to_rgb hsv_to_rgb
        image_gradients pad_to_bounding_box per_image_standardization psnr resize
        resize_with_crop_or_pad rgb_to_grayscale rgb_to_hsv sobel_edges ssim total_variation
        transpose
    """,
    "tf.signal": """
        dct fft fft2d fftshift hann_window ifft ifft2d irfft rfft
    """,
    "tf.random": """
        stateless_categorical stateless_normal stateless_truncated_normal stateless_uniform
    """,
    "tf.strings": """
        as_string length lower strip to_hash_bucket_fast to_number upper
    """,
    "tf.bitwise": """
        bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
    """,
    "keras.activations": """
        elu exponential gelu hard_sigmoid leaky_relu linear log_softmax mish relu relu6 selu sigmoid
        silu softmax softplus softsign swish tanh
    """,
    "keras.losses": """
        KLD MAE MSE binary_crossentropy binary_focal_crossentropy categorical_crossentropy
        categorical_hinge cosine_similarity hinge huber kl_divergence kld log_cosh logcosh mae
        mean_absolute_error mean_absolute_percentage_error mean_squared_error
        mean_squared_logarithmic_error mse poisson sparse_categorical_crossentropy squared_hinge
    """,
    "keras.metrics": """
        binary_accuracy binary_crossentropy categorical_accuracy categorical_crossentropy
        mean_absolute_error mean_squared_error sparse_categorical_accuracy
        sparse_categorical_crossentropy
    """,
    "keras.layers": """
        add average concatenate maximum minimum multiply subtract
    """,
    "keras.ops": """
        abs add all any arange argmax argmin cast clip concatenate convert_to_tensor cos cumsum
        divide dot einsum equal exp expand_dims log log_softmax logsumexp matmul max maximum mean
        min minimum multiply norm one_hot ones ones_like power relu reshape sigmoid sign sin softmax
        softplus split sqrt square squeeze stack std stop_gradient subtract sum take tanh tile
        transpose var where zeros zeros_like
    """,
    "keras.backend": """
        abs argmax batch_dot batch_flatten binary_crossentropy cast categorical_crossentropy clip
        concatenate dot equal exp expand_dims flatten gather greater l2_normalize less log max
        maximum mean min minimum not_equal one_hot ones_like permute_dimensions pow relu reshape
        round shape sigmoid softmax sqrt square squeeze stack std stop_gradient sum tanh tile
        transpose var zeros_like
    """,
}
COMPARED = frozenset(
    f"{space}.{name}" for space, names in _COMPARED.items() for name in names.split()
)

# The ops, by their last names, that raise for no values; and that are each one kernel, or only move
# data. A graph rounds these as eager code does, but for the arithmetic in `engine.rewrites`.
TOTAL_KERNELS = frozenset(
    """
    abs acos acosh add all any argmax argmin argsort as_string asin asinh atan atan2 atanh bias_add
    cast ceil clip clip_by_value concat concatenate constant convert_to_tensor cos cosh
    count_nonzero cumprod cumsum digamma divide elu equal erf erfc exp expand_dims expm1 eye flatten
    floor greater greater_equal identity is_finite is_inf is_nan leaky_relu less less_equal lgamma
    log log1p log_softmax logical_and logical_not logical_or logical_xor matmul matvec max maximum
    mean min minimum multiply negative norm not_equal ones ones_like rank read_value reduce_all
    reduce_any reduce_max reduce_mean reduce_min reduce_prod reduce_sum relu relu6 reshape reverse
    rint round rsqrt selu shape sigmoid sign sin sinh size softmax softplus softsign sort split sqrt
    square squared_difference squeeze stack stop_gradient subtract sum tan tanh tensordot transpose
    truediv unstack value where zeros zeros_like
    """.split()  # noqa: SIM905
)
SINGLE_KERNELS = TOTAL_KERNELS | frozenset(
    """
    arange avg_pool avg_pool2d band_part bincount bitwise_and bitwise_or bitwise_xor boolean_mask
    broadcast_to cholesky confusion_matrix conv1d conv2d det diag diag_part eigh einsum
    embedding_lookup ensure_shape fft fill flip_left_right flip_up_down gather gather_nd ifft
    in_top_k inv invert irfft l2_loss left_shift length lower max_pool max_pool2d meshgrid one_hot
    pad qr range repeat rfft right_shift roll scatter_nd searchsorted segment_max segment_mean
    segment_min segment_sum sequence_mask slice softmax_cross_entropy_with_logits solve
    sparse_softmax_cross_entropy_with_logits strided_slice strip svd take tensor_scatter_nd_add
    tensor_scatter_nd_sub tensor_scatter_nd_update tile to_hash_bucket_fast to_number top_k trace
    triangular_solve unsorted_segment_max unsorted_segment_min unsorted_segment_sum upper
    """.split()  # noqa: SIM905
)

# The arguments of ops that lose their gradient under some of their options.
PLAIN_ARITY = {"tf.image.resize": 2, "tf.linalg.qr": 1, "tf.linalg.svd": 1, "tf.linalg.lstsq": 2}

# How many of an op's first arguments may be tensors, where that is not just the first, nor a pair.
OPERANDS = {
    name: count
    for count, names in {
        2: """
            atan2 boolean_mask cholesky_solve clip_by_global_norm clip_by_norm complex
            confusion_matrix conv2d_transpose cross depthwise_conv2d dot batch_dot embedding_lookup
            fill floordiv floormod gather gather_nd in_top_k linspace log_poisson_loss logical_and
            logical_or logical_xor lstsq mod multiply_no_nan power psnr realdiv repeat roll
            scatter_nd searchsorted segment_max segment_mean segment_min segment_sum sequence_mask
            set_diag sigmoid_cross_entropy_with_logits slice softmax_cross_entropy_with_logits
            sparse_softmax_cross_entropy_with_logits ssim take triangular_solve
            unsorted_segment_max unsorted_segment_mean unsorted_segment_min unsorted_segment_sum
            xdivy xlog1py xlogy stateless_normal stateless_uniform stateless_truncated_normal
            bitwise_and bitwise_or bitwise_xor left_shift right_shift binary_crossentropy
            categorical_crossentropy
        """,
        3: """
            clip clip_by_value range tensor_scatter_nd_add tensor_scatter_nd_sub
            tensor_scatter_nd_update weighted_cross_entropy_with_logits where
        """,
        5: "batch_normalization",
        8: "einsum meshgrid",
    }.items()
    for name in names.split()
}
# And their names, in the order in which ops take them.
OPERAND_KEYWORDS = (
    *("condition", "x", "y", "a", "b", "t", "input", "inputs", "tensor", "input_tensor", "images"),
    *("value", "values", "features", "labels", "logits", "params", "indices", "ids", "filters"),
    *("bias", "mask", "seed", "clip_value_min", "clip_value_max"),
)
# These give their first operand the dtype of the others, or need none in common.
ADAPT_FIRST_OPERAND = frozenset(
    {
        *("add", "multiply", "matmul", "pow", "divide", "truediv", "divide_no_nan", "einsum"),
        *("fill", "boolean_mask", "repeat", "scatter_nd", "clip_by_global_norm", "sequence_mask"),
        *("stateless_normal", "stateless_uniform", "stateless_truncated_normal"),
    }
)

# For the other library names, by their model: how many of the first arguments may be tensors. Any
# may be where the model itself looks at them, or only stores them.
TENSOR_ARGUMENTS = {
    **dict.fromkeys(("enumerate", "iter", "reorder", "collect", "name_scope", "identity"), 1),
    **dict.fromkeys(("layer_forward", "apply", "metric_call"), 3),
    **dict.fromkeys(("take", "make", "layer", "layer_init", "plain", "split", "spec"), 0),
    **dict.fromkeys(("dataset_batch", "dataset_same", "dataset_enumerate", "setting"), 0),
}
TENSOR_KEYWORDS = frozenset(
    {
        *("inputs", "mask", "initial_state", "states", "query", "value", "key", "attention_mask"),
        *("y_true", "y_pred", "values", "sample_weight", "training"),
    }
)
TAKE_ANY_TENSORS = (
    "tf.TensorArray",
    "tf.debugging.",
    "tf.Assert",
    "<tape>.",
    "<layer>.add_loss",
    "tf.control_dependencies",
)

# What is not an op, and is known to do in a trace what it does eagerly. The engine follows each.
_FOLLOWED = {
    "tf": """
        Variable function GradientTape TensorArray TensorShape TensorSpec Module Tensor as_dtype
        cond case switch_case while_loop map_fn scan foldl foldr custom_gradient
        name_scope device control_dependencies is_tensor newaxis print Assert
    """,
    "<tensor> <nest>": """
        shape get_shape ndim dtype trainable set_shape assign assign_add assign_sub
        scatter_nd_add scatter_nd_update read_value value write unstack
    """,
    "<tape>": "gradient jacobian batch_jacobian watch stop_recording watched_variables",
    "<dataset>": "take skip batch enumerate prefetch",
    "<generator>": "normal uniform truncated_normal",
    "keras.backend keras.ops": "dtype epsilon floatx image_data_format int_shape ndim",
    "keras.utils": "unpack_x_y_sample_weight",
    "copy": "copy deepcopy",
    "types": "SimpleNamespace",
}
_FOLLOWED_NAMES = frozenset(
    f"{space}.{name}"
    for spaces, names in _FOLLOWED.items()
    for space in spaces.split()
    for name in names.split()
)
_FOLLOWED_SPACES = (
    *("builtins.", "math.", "operator.", "itertools.", "functools.", "collections.", "typing."),
    *("dataclasses.", "abc.", "contextlib.", "numpy.", "tigon.", "tf.nest.", "tf.debugging.assert"),
    *("<list>", "<tuple>", "<set>", "<dict>", "<str>", "<iterator>", "<array>", "<shape>"),
    *("<property>", "<layer>", "<module>", "<optimizer>", "<metric>", "<function>"),
    *("<dataset_iterator>", "keras.layers.", "keras.losses.", "keras.regularizers."),
    *("tf.float", "tf.int", "tf.uint", "tf.bool", "tf.complex", "tf.string."),
)

# Keras's layers that the exhaustive tests run eagerly and staged.
LAYERS = frozenset(
    """
    Activation Add AdditiveAttention Attention Average AveragePooling1D AveragePooling2D AvgPool1D
    AvgPool2D BatchNormalization Bidirectional Concatenate Conv1D Conv1DTranspose Conv2D
    Conv2DTranspose Conv3D Cropping2D Dense DepthwiseConv2D Dot Dropout ELU Embedding Flatten GRU
    GRUCell GaussianDropout GaussianNoise GlobalAveragePooling1D GlobalAveragePooling2D
    GlobalAvgPool2D GlobalMaxPool2D GlobalMaxPooling1D GlobalMaxPooling2D GroupNormalization LSTM
    LSTMCell Lambda LayerNormalization LeakyReLU Masking MaxPool1D MaxPool2D MaxPooling1D
    MaxPooling2D Maximum Minimum MultiHeadAttention Multiply Normalization PReLU Permute RNN ReLU
    RepeatVector Rescaling Reshape SeparableConv2D SimpleRNN SimpleRNNCell Softmax SpatialDropout1D
    SpatialDropout2D Subtract TimeDistributed UpSampling1D UpSampling2D ZeroPadding1D ZeroPadding2D
    """.split()  # noqa: SIM905
)
HOLDERS_OF_LAYERS = frozenset({"Model", "Sequential", "Layer", "InputLayer"})

# Members of a TensorArray, a lookup table and a linear operator.
MEMBERS = frozenset({"read", "stack", "gather", "concat", "size", "lookup", "matmul", "matvec"})

# The arguments that set the size of an op's result, by position and by keyword.
SIZE_ARGUMENTS: dict[str, tuple[int, tuple[str, ...]]] = {
    name: (position, tuple(keywords.split()))
    for names, position, keywords in (
        ("zeros ones fill normal uniform truncated_normal eye arange", 0, "shape dims num_rows"),
        ("stateless_normal stateless_uniform stateless_truncated_normal", 0, "shape"),
        ("reshape broadcast_to tile pad", 1, "shape multiples paddings"),
        ("one_hot top_k split resize", 1, "depth k num_or_size_splits size"),
        ("slice strided_slice linspace scatter_nd", 2, "size end num shape"),
        ("unsorted_segment_sum unsorted_segment_mean", 2, "num_segments"),
        ("unsorted_segment_max unsorted_segment_min", 2, "num_segments"),
    )
    for name in names.split()
}

_SAMPLING = frozenset(
    {"dropout", "nce_loss", "sampled_softmax_loss", "multinomial", "truncated_normal", "sample"}
)


@functools.lru_cache(maxsize=8192)
def is_followed(name: str) -> bool:
    """Whether a library name other than an op is known to act alike in a trace."""
    return name in _FOLLOWED_NAMES or name.startswith(_FOLLOWED_SPACES)


def draws(name: str) -> bool:
    """Whether the op of this name draws from TensorFlow's global random stream."""
    last = name.rpartition(".")[2]
    if last.startswith("stateless_") or name.startswith(("<generator>", "keras.random", "tigon")):
        return False
    return ".random." in name or last.startswith(("random_", "Random")) or last in _SAMPLING
