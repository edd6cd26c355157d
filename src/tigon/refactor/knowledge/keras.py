"""Keras, under any of its names. Traits of a layer:

weightless  it never makes variables      modal   it behaves differently in training
built       its variables exist at once   several it may return more than one tensor
adapts      it copies its weights into constants when they are set
"""

from tigon.refactor.knowledge.api import Effect, Table, rows

# Assigning to these writes a variable, which a graph sees.
VARIABLE_ATTRIBUTES = frozenset({"learning_rate", "lr", "iterations"})

# The steps that Keras stages for itself, by the method that starts them.
STEPS = {
    "fit": ("train_step", "test_step"),
    "evaluate": ("test_step",),
    "predict": ("predict_step",),
    "train": ("train_step",),
    "test": ("test_step",),
}

# The methods of a user's subclass that Keras calls, besides those that start with `on_`.
HOOKS = frozenset(
    {
        *("__call__", "call", "update_state", "result", "reset_state", "reset_states"),
        *("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics"),
        *("update_step", "apply", "apply_gradients"),
    }
)

# Those that Keras calls too, and that the engine does not follow. So may be any private one.
UNFOLLOWED_HOOKS = frozenset(
    {
        *("update_step", "compute_output_spec", "get_initial_state", "convolution_op", "add_loss"),
        *("add_weight", "add_variable", "enable_lora", "merge_state", "stateless_call"),
    }
)

_EAGER = Effect.EAGER_ONLY
_CREATES = Effect.CREATES_VARIABLE
_MODELS = "keras keras.models"
_POOLS = " ".join(
    f"{scope}{kind}{rank}D"
    for scope in ("", "Global")
    for kind in ("MaxPool", "MaxPooling", "AvgPool", "AveragePooling")
    for rank in (1, 2, 3)
)

TABLE: Table = {
    **rows("keras.layers tensorflow_addons.layers", "<Class>", "layer", result="layer"),
    **rows("keras", "Layer", "layer", result="layer"),
    **rows(
        "keras.layers",
        f"""Activation Add Average Concatenate Multiply Subtract Maximum Minimum Dot Flatten Reshape
        Permute ReLU LeakyReLU ELU Softmax Rescaling Resizing Identity RepeatVector UpSampling1D
        UpSampling2D ZeroPadding1D ZeroPadding2D Cropping2D UnitNormalization {_POOLS}""",
        "layer",
        "weightless",
        result="layer",
    ),
    **rows("keras.layers", "Lambda", "layer", "weightless several", result="layer"),
    **rows("keras.layers", "Masking", "layer", "weightless masks", result="layer"),
    **rows("keras.layers", "InputLayer", "layer", "weightless built", result="layer"),
    **rows("keras.layers", "BatchNormalization", "layer", "modal", result="layer"),
    **rows(
        "keras.layers",
        """Dropout AlphaDropout GaussianDropout GaussianNoise SpatialDropout1D SpatialDropout2D
        SpatialDropout3D RandomFlip RandomCrop RandomRotation RandomZoom RandomTranslation
        RandomContrast RandomBrightness""",
        "layer",
        "modal seeded",
        result="layer",
    ),
    **rows(
        "keras.layers",
        """RNN LSTM GRU SimpleRNN Bidirectional LSTMCell GRUCell SimpleRNNCell StackedRNNCells
        ConvLSTM2D Attention AdditiveAttention MultiHeadAttention""",
        "layer",
        "several",
        result="layer",
    ),
    **rows(
        "keras.layers",
        "Normalization Discretization TextVectorization StringLookup IntegerLookup",
        "layer",
        "adapts",
        result="layer",
    ),
    **rows("keras.layers", "InputSpec", result="setting"),
    **rows("keras keras.layers", "Input", "input"),
    **rows("keras.layers", "add subtract multiply average concatenate maximum minimum dot", "op"),
    **rows(_MODELS, "Model", "layer", "several", result="layer"),
    **rows(_MODELS, "Sequential", "layer", "sequence", result="layer"),
    **rows(
        "keras.models keras.saving",
        "load_model clone_model model_from_json",
        "layer",
        "built modal several",
        result="layer",
    ),
    **rows("keras.applications", "*", "layer", "built modal", result="layer"),
    **rows("tensorflow_hub", "KerasLayer", "layer", "modal several", result="layer"),
    **rows("<layer>", "__init__", "layer_init"),
    **rows("<layer>", "__call__", "layer_call"),
    **rows("<layer>", "call", "layer_forward"),
    **rows("<layer>", "build", "layer_build"),
    **rows("<layer>", "add", "layer_add"),
    **rows("<layer> <metric> <optimizer>", "add_weight add_variable", "variable", "named_shape"),
    **rows("<layer>", "add_loss", effect=Effect.ADDS_LOSS),
    **rows("<layer>", "losses", "losses", effect=Effect.READS_LOSSES, attribute=True),
    **rows(
        "<layer>",
        "weights variables trainable_weights trainable_variables non_trainable_weights"
        " non_trainable_variables",
        "weights",
        attribute=True,
    ),
    **rows("<layer>", "kernel bias embeddings gamma beta", result="variable", attribute=True),
    **rows("<layer>", "layers submodules", "sublayers", "listed", attribute=True),
    **rows("<layer>", "get_layer", "sublayers"),
    **rows("<layer>", "input inputs output outputs", "endpoint", attribute=True),
    **rows("<layer>", "activation", result="function", attribute=True),
    **rows("<layer>", "optimizer", result="optimizer", attribute=True, reads="model"),
    **rows("<layer>", "metrics", result="metrics", attribute=True, reads="model"),
    **rows("<layer>", "compiled_metrics", result="metric", attribute=True, reads="model"),
    **rows("<layer>", "compute_loss compiled_loss", "compute_loss", reads="model"),
    **rows(
        "<layer>",
        """name dtype compute_dtype built trainable units filters rate state_size output_size
        input_shape output_shape supports_masking use_bias stop_training""",
        "layer_setting",
        attribute=True,
    ),
    **rows("<layer> <optimizer> <metric> <function>", "get_config", result="setting"),
    **rows("<layer>", "compute_output_shape count_params", result="setting"),
    **rows("<layer>", "get_initial_state compute_mask", result="nest"),
    **rows("<layer>", "compile", "compile", writes="model"),
    **rows(
        "<layer>",
        """fit evaluate predict fit_generator evaluate_generator predict_generator train_on_batch
        test_on_batch predict_on_batch""",
        "fit",
        effect=_EAGER,
    ),
    **rows("<layer>", "train_step test_step predict_step", "default_step", reads="model"),
    **rows("<layer> <optimizer>", "get_weights", result="array", effect=_EAGER),
    **rows("<layer>", "save_weights summary to_json", effect=_EAGER),
    **rows("<layer> <optimizer>", "set_weights load_weights", effect=_EAGER, writes="statistic"),
    **rows("<layer>", "adapt", "layer_build", effect=_EAGER, writes="statistic"),
    **rows("<layer>", "reset_metrics reset_state reset_states", effect=Effect.UPDATES_VARIABLE),
    **rows("<layer>", "export", "save", effect=Effect.SAVES_MODEL),
    **rows("<layer>", "save", "save", "keras_format", effect=Effect.SAVES_MODEL),
    **rows(
        "keras.models keras.saving", "save_model", "save", "keras_format", effect=Effect.SAVES_MODEL
    ),
    **rows("keras.optimizers tensorflow_addons.optimizers", "<Class>", "make", result="optimizer"),
    **rows("keras.mixed_precision", "LossScaleOptimizer", "make", result="optimizer"),
    **rows("keras.mixed_precision", "set_global_policy Policy", effect=Effect.CONFIGURES_GRAPHS),
    **rows("<optimizer>", "__init__"),
    **rows("<optimizer>", "apply_gradients apply minimize", "apply_gradients"),
    **rows("<optimizer>", "build", "layer_build"),
    **rows("<optimizer>", "learning_rate lr iterations", result="variable", attribute=True),
    **rows("<optimizer> <metric>", "variables weights", "weights", attribute=True),
    **rows("<optimizer>", "scale_loss get_scaled_loss get_unscaled_gradients", "op", "several"),
    **rows("keras.metrics", "<Class>", "make", result="metric", effect=_CREATES),
    **rows("<metric>", "__init__"),
    **rows("<metric>", "__call__", "metric_call"),
    **rows("<metric>", "update_state", "apply", effect=Effect.UPDATES_VARIABLE),
    **rows("<metric>", "reset_state reset_states", effect=Effect.UPDATES_VARIABLE),
    **rows("<metric>", "result", result="tensor", effect=Effect.WORK),
    **rows("<metric>", "name dtype", result="str", attribute=True),
    **rows(
        "keras.losses keras.regularizers keras.constraints keras.optimizers.schedules",
        "<Class> get",
        "make",
        result="function",
    ),
    **rows("keras.regularizers", "l1 l2 l1_l2", "make", result="function"),
    # An initializer draws its seed from Python when it is made.
    **rows("keras.initializers", "*", "make", result="function", effect=Effect.RANDOM),
    **rows("keras.activations", "get", "make", result="function"),
    **rows("keras.losses.Reduction", "*", result="setting", attribute=True),
    **rows("keras.losses keras.metrics", "*", "op", "composite"),
    **rows("keras.activations", "*", "op"),
    **rows("keras.ops keras.backend keras.random", "*", "op", "several"),
    **rows("keras.ops", "map vectorized_map", "control"),
    **rows("keras.ops", "cond", "control", "branches"),
    **rows("keras.ops", "while_loop", "while_loop"),
    **rows("keras.ops", "scan fori_loop", "control", "carries"),
    **rows("keras.random", "SeedGenerator", result="nest", effect=_CREATES),
    **rows("keras keras.backend", "Variable variable", "variable"),
    **rows("keras.backend keras.ops", "dtype", "dtype"),
    **rows("keras.backend", "standardize_dtype is_float_dtype is_int_dtype", result="setting"),
    **rows(
        "keras.backend", "set_learning_phase set_epsilon set_floatx", effect=_EAGER, writes="layer"
    ),
    **rows("keras.utils", "unpack_x_y_sample_weight", "unpack_batch"),
    **rows("keras.backend", "epsilon", result="float", reads="layer"),
    **rows("keras.backend", "floatx image_data_format backend", result="setting", reads="layer"),
    **rows("keras.backend", "int_shape", "shape"),
    **rows("keras.backend", "ndim", "rank"),
    **rows("keras.backend", "learning_phase in_train_phase", effect=Effect.TESTS_MODE),
    **rows("keras.backend keras.ops", "get_value eval convert_to_numpy", "to_numpy"),
    **rows("keras.backend", "set_value clear_session", effect=_EAGER),
    **rows("keras.callbacks", "<Class>", "make", result="callback"),
    **rows("<callback>", "__init__"),
    **rows("<callback>", "model", result="layer", attribute=True),
    **rows("keras.utils", "set_random_seed", effect=Effect.SEED),
    **rows("keras.utils keras.saving", "register_keras_serializable", result="registrar"),
    **rows("<registrar>", "__call__", "register"),
    **rows("keras.utils", "to_categorical pad_sequences normalize img_to_array", "array"),
    **rows("keras.preprocessing.sequence", "pad_sequences", "array"),
    **rows("keras.utils", "get_file plot_model", result="setting", effect=Effect.OUTSIDE_WORLD),
    **rows(
        "keras.utils keras.preprocessing",
        """image_dataset_from_directory text_dataset_from_directory audio_dataset_from_directory
        timeseries_dataset_from_array""",
        "dataset",
    ),
    **rows("keras.datasets", "*", "load_data", effect=Effect.OUTSIDE_WORLD),
    **rows("keras.datasets.mnist keras.datasets.fashion_mnist", "load_data", "load_data", "uint8"),
    **rows("keras.datasets.cifar10", "load_data", "load_data", "uint8"),
    **rows("keras.preprocessing.image", "ImageDataGenerator", "make", result="image_source"),
    **rows("<image_source>", "flow flow_from_directory flow_from_dataframe", "array_batches"),
}
