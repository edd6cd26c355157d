"""Inferring an `input_signature` from the calls, and comparing it with one that is there."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from tigon.refactor.engine.coercions import Coercion
from tigon.refactor.engine.heap import Container, Instance
from tigon.refactor.engine.record import Event
from tigon.refactor.engine.tensors import dtype_named
from tigon.refactor.engine.values import (
    NONE,
    OPEN,
    Atom,
    Shape,
    Tensor,
    Value,
    join_all,
    join_shapes,
    only_constant,
)
from tigon.refactor.facts.function import Function
from tigon.refactor.knowledge import Effect
from tigon.refactor.knowledge.tensorflow import SPEC_CLASSES
from tigon.refactor.source.scopes import dotted_name

MAX_NESTING = 4


@dataclass(frozen=True)
class Spec:
    kind: str
    dtype: str
    shape: Shape


Signature = list["Spec | Signature"]


class TupleSignature(list["Spec | Signature"]):
    """The specs of a tuple. TensorFlow does not take a tuple for a list, nor the reverse."""


class NoSignatureError(Exception):
    """Its argument is the reason's name."""


def infer(function: Function) -> Signature:
    """The tightest signature that covers all its calls. Raises `NoSignatureError` if none can."""
    scope = function.scope
    if not function.tensor_argument:
        guessed = "TYPE_HINT_WITHOUT_DTYPE" if function.hints else "SPECULATIVE_TENSOR_PARAMETER"
        raise NoSignatureError(guessed if function.tensor_parameter else "NON_TENSOR_PARAMETER")
    calls = [call for call in function.all_calls if not call.region.must_fail]
    if not calls:
        raise NoSignatureError("EXPECTED_FAILURE_EVIDENCE_ONLY")
    if scope.node.args.vararg or scope.node.args.kwarg:
        raise NoSignatureError("HETEROGENEOUS_ARITY")
    if "classmethod" in map(dotted_name, scope.node.decorator_list):  # TensorFlow would count `cls`
        raise NoSignatureError("NON_TENSOR_PARAMETER")
    signature: Signature = []
    left_out = False
    for name in (name for name in scope.parameters if name != scope.receiver):
        if not any(name in call.arguments for call in calls):
            if name in ("training", "mask") and scope.name == "call":
                raise NoSignatureError("NON_TENSOR_PARAMETER")
            left_out = True
            continue
        value = join_all(function.arguments(call).get(name, ()) for call in calls)
        if name not in scope.positional or not all(
            isinstance(a, (Tensor, Container)) for a in value
        ):
            defaulted = calls[0].callee.closure and name in calls[0].callee.closure.defaults.cells
            raise NoSignatureError(
                "DEFAULTED_PARAMETER_SUPPLIED" if defaulted else "NON_TENSOR_PARAMETER"
            )
        if left_out:
            raise NoSignatureError("DEFAULTED_PARAMETER_PRECEDES_SPEC")
        signature.append(_spec(value, pinned_dtype(function, name), 0))
    if needs_an_open_axis(function, signature):
        raise NoSignatureError("WITHHELD_STATICALLY_READ_AXES")
    return signature


def inferred(function: Function) -> Signature | None:
    """The signature that would be written for it, under the present settings."""
    try:
        return infer(function) if function.program.settings.infer_signatures else None
    except NoSignatureError:
        return None


def rejects_a_call(function: Function, signature: Signature) -> bool:
    """Whether one of the calls is known to pass something that `signature` does not cover."""
    names = [name for name in function.scope.positional if name != function.scope.receiver]
    by_name = dict(zip(names, signature, strict=False))
    return any(
        name not in by_name or _contradicts(atom, by_name[name])
        for call in function.calls
        for name, value in call.arguments.items()
        if name != function.scope.receiver
        for atom in value
    )


def _contradicts(atom: Atom, spec: Spec | Signature) -> bool:
    if not isinstance(atom, Tensor) or isinstance(spec, list):
        return atom is NONE or atom.plain is not None
    if atom.dtype not in (None, spec.dtype) or atom.kind in ("variable", "sparse", "ragged"):
        return True
    if atom.shape is None or spec.shape is None:
        return False
    sizes = zip(atom.shape, spec.shape, strict=False)
    return len(atom.shape) != len(spec.shape) or any(
        None not in (a, b) and a != b for a, b in sizes
    )


def coercions(function: Function) -> list[tuple[Event, Coercion]]:
    """Where its array arguments meet other operands. Only its own parameters keep their names."""
    return [
        (e, e.subject if e.context in function.contexts else e.subject._replace(parameter=None))
        for e in function.events(Effect.COERCION)
        if function.takes_arrays
    ]


def pinned_dtype(function: Function, name: str) -> str | None:
    """The one dtype to which eager execution converts the array passed as `name`."""
    met = {coercion.other for _, coercion in coercions(function) if coercion.parameter == name}
    return met.pop() if len(met) == 1 and met != {"float"} else None


def spell(signature: Signature, prefix: str, tuples: bool = False) -> str:
    """As source code, where `prefix` is how the file reaches the framework: `tf.`.

    Reports show every sequence as a list. Code that is to run needs its `tuples`.
    """
    parts = []
    for spec in signature:
        if isinstance(spec, list):
            parts.append(spell(spec, prefix, tuples))
        else:
            parts.append(
                f"{prefix}{SPEC_CLASSES[spec.kind]}(shape={spec.shape}, dtype={prefix}{spec.dtype})"
            )
    if tuples and isinstance(signature, TupleSignature):
        return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    return f"[{', '.join(parts)}]"


def supplied(value: Value, depth: int = 0) -> Signature | None:
    """The signature that a decorator's option spells, if we can tell."""
    items = _items(value)
    if items is None or depth > MAX_NESTING:
        return None
    found = [_supplied_spec(item) or supplied(item, depth + 1) for item in items]
    return None if None in found else [spec for spec in found if spec is not None]


def compare(given: Signature, inferred: Signature) -> str:
    covers, covered = _accepts(given, inferred), _accepts(inferred, given)
    if covers:
        return "AGREEMENT" if covered else "SUPPLIED_BROADER"
    return "SUPPLIED_TIGHTER" if covered else "INCOMPARABLE"


def _accepts(a: Spec | Signature, b: Spec | Signature) -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(_accepts(x, y) for x, y in zip(a, b, strict=True))
    if isinstance(a, list) or isinstance(b, list):
        return False
    return (a.kind, a.dtype) == (b.kind, b.dtype) and join_shapes(a.shape, b.shape) == a.shape


def _items(value: Value) -> list[Value] | None:
    if len(value) != 1 or not isinstance(held := value[0], Container):
        return None
    if held.length is None or held.rest.value:
        return None
    return [held.cell(index).value for index in range(held.length)]


def _supplied_spec(value: Value) -> Spec | None:
    if len(value) != 1 or not isinstance(spec := value[0], Instance) or spec.role != "spec":
        return None
    kind = next(kind for kind, name in SPEC_CLASSES.items() if name == spec.made_by)
    dtype, spelled = dtype_named(spec.cell("dtype").value), spec.cell("shape").value
    sizes = _items(spelled)
    if dtype is None or (sizes is None and spelled != (NONE,)):
        return None
    shape = None if sizes is None else tuple(only_constant(size, OPEN) for size in sizes)
    return None if OPEN in (shape or ()) else Spec(kind, dtype, shape)


def _spec(value: Value, pinned: str | None, depth: int) -> Spec | Signature:
    """One parameter's part of a signature. An array in `value` takes the `pinned` dtype."""
    lists = [atom for atom in value if isinstance(atom, Container)]
    tensors = [atom for atom in value if isinstance(atom, Tensor)]
    if lists:
        unordered = any(held.kind not in ("list", "tuple") or held.record for held in lists)
        is_mixed = len(lists) < len(value) or len({held.kind for held in lists}) > 1
        if unordered or is_mixed or depth > MAX_NESTING:
            raise NoSignatureError("TENSOR_CONTAINER_UNSUPPORTED")
        rows = [_items((held,)) for held in lists]
        if None in rows or len({len(row or ()) for row in rows}) > 1:
            raise NoSignatureError("HETEROGENEOUS_ARITY")
        columns = zip(*(row or () for row in rows), strict=True)
        items = [_spec(join_all(column), None, depth + 1) for column in columns]
        return TupleSignature(items) if lists[0].kind == "tuple" else items
    # A signature would hand the body a variable's value in place of the variable.
    if not tensors or len(tensors) < len(value) or any(t.kind == "variable" for t in tensors):
        raise NoSignatureError("NON_TENSOR_PARAMETER")
    kinds = {"dense" if t.kind in ("array", "symbolic") else t.kind for t in tensors}
    dtypes = {(pinned or t.dtype) if t.kind == "array" else t.dtype for t in tensors}
    if "nest" in kinds or None in dtypes:
        raise NoSignatureError("UNKNOWN_DTYPE")
    if len(kinds) > 1 or len(dtypes) > 1:
        raise NoSignatureError("HETEROGENEOUS_" + ("SPARSITY" if len(kinds) > 1 else "DTYPE"))
    shape = tensors[0].shape
    for other in tensors:
        shape = join_shapes(shape, other.shape)
    if (kind := kinds.pop()) == "ragged" and shape is None:  # its spec needs a rank
        raise NoSignatureError("TENSOR_CONTAINER_UNSUPPORTED")
    return Spec(kind, dtypes.pop() or "", shape and tuple(None if n == OPEN else n for n in shape))


def specs(signature: Signature) -> Iterator[Spec]:
    for spec in signature:
        yield from specs(spec) if isinstance(spec, list) else [spec]


def needs_an_open_axis(function: Function, signature: Signature) -> bool:
    """Whether the body may want, as a Python integer, a size that the signature leaves open."""
    shapes = [spec.shape for spec in specs(signature)]
    if all(shape is not None and None not in shape for shape in shapes):
        return False
    if function.find(Effect.GRAPH_LOOP, once=True):
        return True  # a graph loop needs to see that its variables keep their shapes
    names = [name for name in function.scope.positional if name != function.scope.receiver]
    by_name = dict(zip(names, signature, strict=False))
    for event in function.events(Effect.READS_SHAPE):
        if isinstance(event.subject, (Instance, str)):  # a layer or op: it needs all but the batch
            if any(shape is None or None in shape[1:] for shape in shapes):
                return True
            continue
        read = event.node.value if isinstance(event.node, ast.Attribute) else None
        name = read.id if isinstance(read, ast.Name) and event.context in function.contexts else ""
        spec = by_name.get(name) if function.scope.bindings.get(name) == 1 else None
        if not isinstance(spec, Spec) or spec.shape is None:
            return True
        axis = event.subject
        if None in (spec.shape if axis is None else spec.shape[axis:][:1]):
            return True
    builds = (call for context in function.below for call in context.calls.values())
    return any(call.callee.scope.name == "build" for call in builds) and any(
        shape is None or None in shape[1:] for shape in shapes
    )
