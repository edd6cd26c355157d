"""Tigon's own names. Those under `tigon.tf` are looked up as TensorFlow's."""

from tigon.refactor.knowledge.api import Effect, Table, rows
from tigon.refactor.knowledge.numpy import DTYPES

FUNCTION_PARAMETERS = ("func", "input_signature")

TABLE: Table = {
    **rows("tigon", "*", "op", "several"),
    **rows("tigon", "asarray zeros ones full Tensor", "op", "idle"),
    **rows("tigon", " ".join(DTYPES - {"string", "bfloat16"}), result="tensor"),
    **rows("tigon", "pi e inf nan", result="float", attribute=True),
    **rows("tigon", "newaxis", attribute=True),
    **rows("tigon tigon.tf", "function", "stage"),
    **rows("tigon", "batch", "transform", "stages"),
    **rows("tigon", "grad value_and_grad jacobian jacfwd jacrev hessian", "transform"),
    **rows("tigon", "jvp vjp partitioned_call symbolic_gradient", "control"),
    **rows("tigon.mcmc", "*", "control"),
    **rows("tigon", "custom_gradient", "wrap", result="custom_gradient"),
    **rows("tigon", "tree_map", "map_structure"),
    **rows("tigon", "tree_leaves", "flatten"),
    **rows("tigon", "__version__", result="str", attribute=True),
    **rows("tigon", "Variable", "variable"),
    **rows("tigon", "TensorSpec", "spec"),
    **rows("tigon", "GradientTape ForwardAccumulator", "make", result="tape"),
    **rows("tigon", "device", result="setting"),
    **rows("tigon", "save export_saved_model", "save", effect=Effect.SAVES_MODEL),
    **rows(
        "tigon",
        "load import_graph_def cluster op_callback debug profile",
        result="unknown",
        effect=Effect.OUTSIDE_WORLD,
    ),
    **rows("<tensor>", "T mT at", result="nest", attribute=True),
}
