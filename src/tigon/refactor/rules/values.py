"""A traced tensor has no value, and what crosses into or out of a graph becomes a tensor."""

import ast

from tigon.refactor.engine import classes
from tigon.refactor.engine.coercions import Coercion
from tigon.refactor.engine.heap import Bound, Class, Closure, Container, Instance, Wrapper
from tigon.refactor.engine.record import Call, Event
from tigon.refactor.engine.tensors import is_float
from tigon.refactor.engine.values import (
    MASKED,
    NONE,
    OBJECT,
    Atom,
    Library,
    Opaque,
    Tensor,
    Value,
)
from tigon.refactor.facts import results, signatures
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import cells_of, describe, inside
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, found_use, rule, worded
from tigon.refactor.source.scopes import blocks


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


@rule(Kind.HAZARD, 22, breaks=True, tigon=False)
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
            converted = function.options.get("input_signature", (NONE,)) != (NONE,)
            certain = name is not None and coercion.other is not None and not converted
            return function.found_event(event, detail, certain and _is_always(function, coercion))
    return None


def _is_always(function: Function, coercion: Coercion) -> bool:
    """Whether some call is sure to pass an array of the dtype that clashes."""
    given = (function.arguments(call).get(coercion.parameter or "", ()) for call in function.calls)
    return any(
        len(value) == 1
        and isinstance(value[0], Tensor)
        and value[0].kind == "array"
        and value[0].dtype == coercion.dtype
        for value in given
    )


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
def returns_python_values(function: Function) -> Found | None:
    """The function returns something that a graph cannot hand back as it is.

    Numbers, strings, arrays and variables come back as tensors, which matters if a caller does more
    than drop them or convert them with `int` or `float`. Other objects raise. A variable is fine
    if the caller only takes its value, before it changes.
    """
    for atom in inside([function.result]):
        if what := _unreturnable(atom):
            return Found(f"it returns {what}, which a graph cannot return")
        if isinstance(atom, Container) and _is_shared_and_changed(function, atom):
            return Found(f"it returns a {atom.kind} that is changed later, and would return a copy")
    if any(map(_changed_by_staging, inside([function.result]))):
        for atom, call in results.observed(function, function.all_calls):
            if getattr(atom, "kind", "") == "variable" and _stands_for_its_value(function, call):
                continue
            if what := _changed_by_staging(atom):
                return found_use(call, f"it returns {what}, which would come back as a tensor")
    return None


def _is_shared_and_changed(function: Function, container: Container) -> bool:
    writes = function.program.state.writes
    return container.site[0] not in function.below and any(
        write.context not in function.below
        for cell in cells_of(container)
        for write in writes.get(cell, ())
    )


def _stands_for_its_value(function: Function, call: Call) -> bool:
    """A graph reads a variable that it returns after its last update, and records no tape's use."""
    return not (function.outer_tape or function.scope.step) and results.is_read_at_once(
        function, call
    )


def _changed_by_staging(atom: Atom) -> str | None:
    if isinstance(atom, Tensor):
        return {"array": "an array", "variable": "a variable"}.get(atom.kind)
    if isinstance(atom, Opaque):
        return "a value that may not be a tensor"
    return None if atom is NONE or atom.plain is None else f"a Python {atom.plain}"


def _unstructured(container: Container) -> str | None:
    """What it is, if TensorFlow cannot take it apart and put it together again."""
    if container.special:
        return f"a {container.special}"
    if len({atom.plain == "str" for atom in container.keys.value if atom.plain}) > 1:
        return "a dict whose keys cannot be sorted"
    return {"set": "a set", "iterator": "an iterator"}.get(container.kind)


def _unreturnable(atom: Atom) -> str | None:
    if isinstance(atom, Container):
        return "a shape" if atom.kind == "shape" else _unstructured(atom)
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


@rule(Kind.HAZARD, breaks=True, tigon=False)
def drops_tensor_array_write(function: Function) -> Found | None:
    """The result of a TensorArray's `write` is dropped. In a graph, the write is dropped with it.

    Eagerly the array changes in place. Write `array = array.write(i, x)`.
    """
    for event in function.events(Effect.DROPS_WRITE):
        callers = function.graph.callers[event.context]
        if not event.subject or any(_is_bare(c) for c in callers if c.caller in function.below):
            detail = f"the array that `{event.detail}` returns does not replace the old one"
            return function.found_event(event, detail, certain=_is_bare(event))
    return None


def _is_bare(call: Call | Event) -> bool:
    """Whether the call is a whole statement."""
    context = call.caller if isinstance(call, Call) else call.context
    statements = (statement for block in blocks(context.scope.node) for statement in block)
    return any(isinstance(s, ast.Expr) and s.value is call.node for s in statements)


@rule(Kind.HAZARD, tigon=False)
def reads_leaked_tensor(function: Function) -> Found | None:
    """The function reads a tensor that staged code stored, and that has no value outside it."""
    state = function.program.state
    staged = function.graph.under("staged", lambda call: call.region.stager is not None)
    for context in function.below:
        for cell, node in context.reads.items():
            for write in () if state.is_scratch(cell) else state.writes.get(cell, ()):
                is_foreign = write.context not in function.below and cell.owner is not write.context
                if is_foreign and write.context in staged and _is_symbolic(write.value):
                    chain = (
                        step(write.context, write.node, "stores it"),
                        step(context, node, "here"),
                    )
                    return Found(f"it reads {describe(cell)}, which a staged function leaks", chain)
    return None


def _is_symbolic(value: Value) -> bool:
    return any(isinstance(atom, Tensor) and atom.kind == "dense" for atom in value)


@rule(Kind.HAZARD, tigon=False)
def takes_unhashable_arguments(function: Function) -> Found | None:
    """An argument is neither a structure that TensorFlow takes apart, nor hashable.

    That covers sets, deques, namespaces, and dataclasses that are not frozen or that hold tensors.
    """
    for name, call in function.passed(_is_unhashable):
        return Found(
            f"`{name}` receives something that cannot key a trace", function.graph.path_to(call)
        )
    return None


def _is_unhashable(atom: Atom) -> bool:
    if isinstance(atom, Container):
        return atom.special not in ("defaultdict", "range") and _unstructured(atom) is not None
    if not isinstance(atom, Instance) or atom.cls is None or atom.cls.scope is None:
        return getattr(atom, "role", None) == "namespace"
    if classes.record_kind(atom.cls) == "dataclass":
        options = " ".join(map(ast.unparse, atom.cls.scope.node.decorator_list))
        fields = inside(cell.value for cell in cells_of(atom))
        holds_data = any(
            isinstance(a, Tensor) or getattr(a, "kind", "") in ("list", "dict") for a in fields
        )
        return "eq=False" not in options and ("frozen=True" not in options or holds_data)
    return classes.defines(atom.cls, "__eq__") and not classes.defines(atom.cls, "__hash__")
