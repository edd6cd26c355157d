"""The names of proposals, of facts that are not known, and of what a signature came to."""

from tigon.refactor.rules.rule import Kind, described

CONVERT_TO_HYBRID = described(
    "CONVERT_TO_HYBRID",
    Kind.PROPOSAL,
    """The function can be staged: add `@tf.function`.

    It does tensor work, nothing in it or around it would behave differently, and at least one of
    its callers runs eagerly. Only the outermost such function is decorated (precondition P1).
    """,
)
EXTRACT_STEP = described(
    "EXTRACT_STEP",
    Kind.PROPOSAL,
    """A training step stands inline in a loop: make it a function, and stage that.

    The step runs from the `with` that opens a gradient tape to the last update. What the loop
    assigns becomes its parameters, and what is read later its results. Printing and the like stay
    in the loop. The new function meets every rule that a `def` must.
    """,
)
CONVERT_TO_EAGER = described(
    "CONVERT_TO_EAGER",
    Kind.PROPOSAL,
    """The decorator only costs time: remove it.

    The function is traced again for each value of a Python argument (preconditions P2 and P3), or
    does no tensor work (P2 and P6). If the argument is a number, passing it as a tensor is often
    better than removing the decorator.
    """,
)
RECONFIGURE = described(
    "RECONFIGURE",
    Kind.PROPOSAL,
    """The decorator can be given an `input_signature`, so that it is traced once.

    Proposed only with `--infer-signatures` (precondition P4). The signature covers the calls in
    the files that were read; a call with another dtype or shape will raise.
    """,
)
HAS_NO_PRIMITIVE_PARAMETERS = described(
    "HAS_NO_PRIMITIVE_PARAMETERS",
    Kind.KEEPS,
    "The function is staged, and no Python argument makes it trace again: it stays as it is.",
    code=13,
)
HAS_UNRESOLVED_STATICALLY_READ_AXES = described(
    "HAS_UNRESOLVED_STATICALLY_READ_AXES",
    Kind.KEEPS,
    """A signature would leave open an axis or rank that the body needs as a Python integer.

    Read the size with `tf.shape(x)` in place of `x.shape`, and a signature can be written.
    """,
    code=18,
)
HAS_COVERED_CALLERS = described(
    "HAS_COVERED_CALLERS",
    Kind.HAZARD,
    """Every caller is staged already, or will be, so a decorator here would add nothing.

    Keras stages `train_step` and `call` in `fit`, and `tf.data` stages what is given to `map`.
    """,
    code=21,
)
IS_IGNORED = described(
    "IS_IGNORED",
    Kind.PRECONDITION,
    "A `# tigon: ignore` comment or the `ignore` setting turns off the change.",
)

_UNREACHED = """

No entry point reaches the function. Entry points are the top level of each module, and tests.
Check the scripts that use the function together with the file that defines it.
"""
UNDETERMINABLE = {
    fact: described(name, Kind.UNKNOWN, f"It is not known whether {question}.{_UNREACHED}", code)
    for fact, name, code, question in (
        ("side_effects", "UNDETERMINABLE_SIDE_EFFECTS", 3, "the function has side effects"),
        ("recursive", "CANT_APPROXIMATE_RECURSION", 9, "the function is recursive"),
        ("tensor_parameter", "UNDETERMINABLE_TENSOR_PARAMETER", 10, "it receives tensors"),
        ("primitive_parameter", "UNDETERMINABLE_PRIMITIVE_PARAMETER", 11, "it receives numbers"),
    )
}

SIGNATURE = {
    name: described(name, Kind.SIGNATURE, explanation)
    for name, explanation in {
        "AGREEMENT": "The signature that is there is the one that the calls suggest.",
        "SUPPLIED_BROADER": "The signature that is there accepts more than the calls need.",
        "SUPPLIED_TIGHTER": "The signature that is there may reject some of the calls.",
        "INCOMPARABLE": "The signature that is there does not fit the calls.",
        "SPECULATIVE_TENSOR_PARAMETER": "No signature: only the name suggests tensors.",
        "NON_TENSOR_PARAMETER": "No signature: a parameter receives something other than tensors.",
        "DEFAULTED_PARAMETER_SUPPLIED": "No signature: a caller passes a defaulted option.",
        "DEFAULTED_PARAMETER_PRECEDES_SPEC": "No signature: an unused default precedes a tensor.",
        "TENSOR_CONTAINER_UNSUPPORTED": "No signature: a container is not a list or tuple.",
        "HETEROGENEOUS_ARITY": "No signature: the number of tensors is not the same at every call.",
        "EXPECTED_FAILURE_EVIDENCE_ONLY": "No signature: every call is expected to raise.",
        "TYPE_HINT_WITHOUT_DTYPE": "No signature: only a type hint says that it takes tensors.",
        "HETEROGENEOUS_DTYPE": "No signature: a parameter receives more than one dtype.",
        "UNKNOWN_DTYPE": "No signature: the dtype of an argument is not known.",
        "HETEROGENEOUS_SPARSITY": "No signature: a parameter receives dense and other tensors.",
        "WITHHELD_STATICALLY_READ_AXES": "No signature: the body reads a size that would be open.",
    }.items()
}
