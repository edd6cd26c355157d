"""A traced tensor has no value, and what crosses into or out of a graph becomes a tensor."""

from tigon.refactor.engine.coercions import Coercion
from tigon.refactor.engine.heap import Bound, Class, Closure, Container, Instance, Wrapper
from tigon.refactor.engine.record import Call
from tigon.refactor.engine.tensors import is_float
from tigon.refactor.engine.values import MASKED, NONE, OBJECT, Atom, Library, Opaque, Tensor
from tigon.refactor.facts import results, signatures
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import inside
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, rule, worded


@rule(Kind.HAZARD, 15, breaks=True)
def has_eager_only_calls(function: Function) -> Found | None:
    """The function calls something that works only eagerly.

    That covers `.numpy()`, Keras's `fit`, `predict`, `evaluate` and `get_weights`, and saving.
    Return the tensor, and convert it in the caller.
    """
    return worded(function.find(Effect.EAGER_ONLY, once=True), "`{}` works only eagerly")


@rule(Kind.HAZARD, 16, breaks=True)
def has_numpy_calls_on_parameters(function: Function) -> Found | None:
    """NumPy or SciPy is given a tensor, which has no value while tracing.

    An array passed to a staged function becomes a tensor too, and loses members such as `astype`.
    NumPy on constants and on static shapes is fine.
    """
    return worded(function.find(Effect.NUMPY, once=True), "a tensor is used with NumPy: {}")


@rule(Kind.HAZARD, 17, breaks=True)
def has_invalid_name_arguments(function: Function) -> Found | None:
    """A number, bool or dtype lands in an op's `name`. Eager execution ignores it; a graph raises.

    It is usually meant for another parameter, as in `tf.sqrt(x, tf.float32)`.
    """
    return worded(function.find(Effect.BAD_NAME, once=True), "{} is passed as an op's name")


@rule(Kind.HAZARD, 20, breaks=True)
def has_tensor_parameter_iteration(function: Function) -> Found | None:
    """A tensor is iterated in a way that a graph cannot follow.

    A plain `for` over a tensor is fine. Comprehensions, `enumerate`, `zip`, `list`, `sum` and
    unpacking are not: call `tf.unstack` first, or use `tf.map_fn`.
    """
    found = function.find(Effect.ITERATION, once=True)
    return worded(found, "it iterates over a tensor outside a plain `for`")


def clashes(coercion: Coercion) -> bool:
    if coercion.other == "float":  # a Python float, which adapts to any float tensor
        return coercion.dtype is not None and not is_float(coercion.dtype)
    if coercion.other is None:
        return coercion.dtype == "float64"  # NumPy's default, and hardly ever TensorFlow's
    return coercion.dtype not in (None, coercion.other)


@rule(Kind.HAZARD, 22, tigon=False)
def has_conflicting_eager_dtype_coercions(function: Function) -> Found | None:
    """An array argument meets operands of another dtype.

    Eagerly the array is converted at each op. Staged, it becomes a tensor of its own dtype (float64
    by NumPy's default) on the way in, and the op raises. Cast it first. If it meets just one
    dtype, `--infer-signatures` writes a signature that converts it.
    """
    for event, coercion in signatures.coercions(function):
        if clashes(coercion):
            name = coercion.parameter
            if name and signatures.pinned_dtype(function, name) and signatures.inferred(function):
                continue
            met = coercion.other or "another dtype, perhaps"
            detail = f"an array argument of {coercion.dtype} meets {met}"
            return function.found_event(event, detail)
    return None


@rule(Kind.HAZARD, breaks=True)
def needs_tensor_value(function: Function) -> Found | None:
    """Python needs the value of a tensor, which has none while tracing.

    That covers `float(x)`, `math` functions, `assert`, `max`, `in`, and indexing a list. Use the
    matching op: `tf.cast`, `tf.debugging.assert_*`, `tf.maximum`, `tf.gather`.
    """
    found = function.find(Effect.NEEDS_VALUE, once=True)
    if found and found.detail in ("by `int`", "by `float`", "by `min`", "by `max`"):
        found = found._replace(certain=False)  # AutoGraph has its own, which return tensors
    return worded(found, "the value of a tensor is needed {}")


@rule(Kind.HAZARD, breaks=True)
def formats_tensor(function: Function) -> Found | None:
    """A tensor is turned into text. Staged, the text describes a symbolic tensor, or `%f` raises.

    Use `tf.print` or `tf.strings.format`, or format the result in the caller.
    """
    return worded(function.find(Effect.FORMAT, once=True), "it formats a tensor as text")


@rule(Kind.HAZARD)
def reads_dynamic_shape(function: Function) -> Found | None:
    """The function reads `.shape` of a tensor whose size depends on data, and would get None.

    Ops such as `tf.boolean_mask`, `tf.unique` and `tf.where` have such results. Use `tf.shape`.
    """
    if function.find(Effect.SHAPE_FROM_DATA, once=True):
        found = function.find(Effect.READS_VARYING_SHAPE, once=True)
        return worded(found, "it reads a size that is None while tracing")
    return None


@rule(Kind.HAZARD)
def returns_python_values(function: Function) -> Found | None:
    """The function returns something that a graph cannot hand back as it is.

    Numbers, strings, arrays and variables come back as tensors, which matters if a caller does more
    than drop them or convert them with `int` or `float`. Other objects raise.
    """
    for atom in inside([function.result]):
        if what := _unreturnable(atom):
            return Found(f"it returns {what}, which a graph cannot return")
    if any(map(_changed_by_staging, inside([function.result]))):
        for atom, call in results.observed(function, function.all_calls):
            if what := _changed_by_staging(atom):
                return found_use(call, f"it returns {what}, which would come back as a tensor")
    return None


def found_use(call: Call, detail: str) -> Found:
    return Found(detail, (step(call.caller, call.node, "uses the result"),))


def _changed_by_staging(atom: Atom) -> str | None:
    if isinstance(atom, Tensor):
        return {"array": "an array", "variable": "a variable"}.get(atom.kind)
    if isinstance(atom, Opaque):
        return "a value that may not be a tensor"
    return None if atom is NONE or atom.plain is None else f"a Python {atom.plain}"


def _unreturnable(atom: Atom) -> str | None:
    if isinstance(atom, Container):
        return {"set": "a set", "iterator": "an iterator", "shape": "a shape"}.get(atom.kind)
    if isinstance(atom, Tensor):
        return "a TensorFlow object" if atom.flags & OBJECT else None
    if isinstance(atom, Instance):
        return None if atom.role == "dataset" else "an object"
    is_code = isinstance(atom, Closure | Bound | Wrapper | Class | Library)
    return "a function, class or dtype" if is_code else None


@rule(Kind.HAZARD)
def drops_keras_mask(function: Function) -> Found | None:
    """A tensor that carries a Keras mask enters or leaves the function, and would lose it."""

    def is_masked(atom: Atom) -> bool:
        return isinstance(atom, Tensor) and bool(atom.flags & MASKED)

    for name, call in function.passed(is_masked):
        return Found(f"`{name}` would lose its Keras mask", function.graph.path_to(call))
    if any(map(is_masked, inside([function.result]))):
        for atom, call in results.observed(function, function.calls):
            if is_masked(atom):
                return found_use(call, "its result would lose its Keras mask")
    return None
