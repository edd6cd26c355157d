"""The vocabulary of the tables: what a library name does, and what it gives back."""

import enum
from dataclasses import dataclass
from typing import Any


class Effect(enum.Enum):
    """Something a line does that a rule may care about."""

    __hash__ = object.__hash__  # Enum's own is slow, and these are keys on the hot path

    # Tensor work, and the state it touches
    WORK = enum.auto()
    TIGON_WORK = enum.auto()
    MODEL_WORK = enum.auto()  # a layer, loss, optimizer or gradient: many ops at once
    CREATES_VARIABLE = enum.auto()
    BUILDS_LAZILY = enum.auto()
    USES_WEIGHTS = enum.auto()
    LISTS_WEIGHTS = enum.auto()
    UPDATES_VARIABLE = enum.auto()
    GRADIENT = enum.auto()
    TESTS_GRADIENT = enum.auto()
    USES_TAPE = enum.auto()
    ADDS_LOSS = enum.auto()
    READS_LOSSES = enum.auto()
    INHERITS_TRAINING = enum.auto()
    UPDATES_IN_TRAINING = enum.auto()
    CHECKS_VALUES = enum.auto()
    WRITES_SUMMARY = enum.auto()
    CHOOSES_WRITER = enum.auto()
    SAVES_MODEL = enum.auto()
    DRAWS = enum.auto()  # from TensorFlow's global random stream
    LAYER_DRAWS = enum.auto()  # as Dropout does: from that stream in Keras 2, but not in Keras 3
    DIFFERENTIATES_TENSOR = enum.auto()  # a gradient with respect to something but a variable
    DROPS_WRITE = enum.auto()
    UNTESTED_OP = enum.auto()
    UNKNOWN_OPERAND = enum.auto()
    REWRITTEN = enum.auto()  # a graph's optimiser would compute this another way
    REGROUPED = enum.auto()  # and this perhaps with another last digit
    AMPLIFIES = enum.auto()  # its result depends on the last digits of its operands
    CENTRES = enum.auto()  # its result ignores a shift, so a bias before it has a gradient of zero
    NORMALISES = enum.auto()  # it may make a whole step of a tiny gradient, as Adam does
    SQUASHES = enum.auto()  # a softmax or sigmoid
    CROSS_ENTROPY = enum.auto()  # Keras's. Its subject is the flags that lead it to the logits
    GATHERS = enum.auto()  # its gradient is sparse
    # Python, which runs only while tracing
    PRINT = enum.auto()
    OUTSIDE_WORLD = enum.auto()
    RANDOM = enum.auto()
    CLOCK = enum.auto()
    SEED = enum.auto()
    RAISES = enum.auto()
    WALKS_DICT = enum.auto()  # in the order of its keys.
    # Uses of a tensor that need its value
    EAGER_ONLY = enum.auto()
    NUMPY = enum.auto()
    NEEDS_VALUE = enum.auto()
    FORMAT = enum.auto()
    ITERATION = enum.auto()
    TESTS_MODE = enum.auto()
    BAD_NAME = enum.auto()
    UNSURE_NAME = enum.auto()  # of a Keras object or a variable, which a graph may refuse
    COERCION = enum.auto()
    # Control flow and shapes
    TENSOR_CONTROL = enum.auto()
    BAD_CONTROL = enum.auto()
    GRAPH_LOOP = enum.auto()
    UNSETTLED_LOOP = enum.auto()
    READS_SHAPE = enum.auto()
    READS_VARYING_SHAPE = enum.auto()
    SHAPE_FROM_DATA = enum.auto()  # its subject, like the next one's, is an `Openness`
    NEEDS_STATIC_SHAPE = enum.auto()
    BRANCHES_ON_SHAPE = enum.auto()
    UNSETTLED_BRANCH = enum.auto()
    MAY_NOT_FIT = enum.auto()  # an op that raises while tracing if its operands' shapes are wrong
    MAY_RAISE = enum.auto()  # one that may raise for their values
    UNROLLS = enum.auto()  # its subject is the number of trips, which may be infinite
    # Graphs
    GRAPH_ONLY = enum.auto()
    GRAPH_MODE = enum.auto()
    STAGES_ANEW = enum.auto()
    CONFIGURES_GRAPHS = enum.auto()
    # Where the program's functions and objects go. Each is the subject of its event.
    HANDS_OVER = enum.auto()  # to a library that we know, and that may do more than call it
    ESCAPES = enum.auto()  # to code that we cannot see
    REFLECTS = enum.auto()  # its members are listed, or fetched by a name that is computed
    SAVED = enum.auto()
    PATCHES = enum.auto()  # its subject is the name that a mock or an assignment replaces
    # What the analysis cannot see
    UNKNOWN_CALL = enum.auto()
    UNKNOWN_DECORATOR = enum.auto()
    UNREADABLE = enum.auto()


class Openness(enum.IntEnum):
    """How much of a tensor's shape a trace does not know."""

    BATCH = 1
    SIZES = 2
    RANK = 3


@dataclass(frozen=True)
class Api:
    """One library name.

    `model` names the function in `engine.models` that interprets a call. `result` is the plain
    value that it returns, or the role of the object that it makes; the members of a role are
    listed as `<role>.member`. An `attribute` is interpreted when it is read, not called.
    `reads` and `writes` name Python state inside the library, which a trace would freeze.
    """

    model: str = "plain"
    result: str = "none"
    effect: Effect | None = None
    traits: frozenset[str] = frozenset()
    attribute: bool = False
    reads: str = ""
    writes: str = ""


Table = dict[str, Api]


def rows(namespaces: str, names: str, model: str = "plain", traits: str = "", **rest: Any) -> Table:
    """One row for each name in each namespace.

    `*` stands for every name below a namespace, and `<Class>` for its capitalised members.
    """
    api = Api(model, traits=frozenset(traits.split()), **rest)
    return {f"{space}.{name}": api for space in namespaces.split() for name in names.split()}
