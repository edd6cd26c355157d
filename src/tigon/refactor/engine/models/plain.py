"""Calls that give back a plain value or a new library object, and Python's reflection."""

from tigon.refactor.engine import attributes, calls, containers, operators
from tigon.refactor.engine.calls import LibraryCall, model
from tigon.refactor.engine.frame import Frame, traced
from tigon.refactor.engine.heap import Cell, Class, Container, Instance, Super
from tigon.refactor.engine.record import Certainty
from tigon.refactor.engine.values import (
    BOOL,
    FLOAT,
    INT,
    KERAS,
    NEST,
    NONE,
    OBJECT,
    OPEN_SIZE,
    OUTSIDE,
    SETTING,
    STR,
    TENSOR,
    UNKNOWN,
    Const,
    Library,
    Value,
    join,
    join_all,
    library,
    only_constant,
    scalar,
    tensor,
    varies,
)
from tigon.refactor.knowledge import Effect

PARTS = "<parts>"  # the cell in which a library object keeps the layers and functions it runs

_IN_BOTH_MODES = {"shape", "dtype", "assign", "items", "keys", "__len__", "__iter__"}
_MAY_CALL_BACK = (Effect.OUTSIDE_WORLD, Effect.CLOCK, Effect.UNKNOWN_CALL)
_RESULTS: dict[str, Value] = {
    "none": (NONE,),
    "bool": (BOOL,),
    "int": (INT,),
    "float": (FLOAT,),
    "str": (STR,),
    "varying": (scalar("float", varies=True),),
    "setting": (SETTING,),
    "outside": (OUTSIDE,),
    "unknown": (UNKNOWN,),
    "tensor": (TENSOR,),
    "nest": (NEST,),
    "object": (tensor("nest", flags=OBJECT),),
    "variable": (tensor("variable", flags=KERAS),),
    "identity": (library("functools.update_wrapper"),),
}


def result_of(request: LibraryCall, name: str) -> Value:
    frame = request.frame
    if name in _RESULTS:
        return _RESULTS[name]
    if name == "self":
        return request.subject
    if name == "array":
        return (operators.new_array(frame, None, None, 0),)
    if name.endswith("s"):
        return (containers.collection(frame, "list", result_of(request, name[:-1])),)
    return (frame.instance(name),)


def hooks(frame: Frame, kind: str) -> Cell:
    """The program's own constraints or regularizers, which Keras runs on variables."""
    program = frame.scope.module.program
    return frame.solver.library_state(f"{kind} in {program and program.path}")


def attach_hooks(frame: Frame, keywords: dict[str, Value]) -> None:
    for name, value in keywords.items():
        if (kind := name.rpartition("_")[2]) in ("constraint", "regularizer"):
            own = (a for a in value if a.is_function or getattr(a, "cls", None) or a is UNKNOWN)
            frame.solver.grow(hooks(frame, kind), tuple(own))


def run_hooks(frame: Frame, kind: str) -> None:
    if functions := frame.peek(hooks(frame, kind)):
        calls.call_with(frame, functions, (TENSOR,))


@model("losses")
def _losses(request: LibraryCall) -> Value:
    run_hooks(request.frame, "regularizer")
    request.frame.read(request.frame.solver.library_state("function"))
    return result_of(request, "tensors")


def adopt(frame: Frame, owner: Instance, value: Value) -> None:
    """Remember the callables in `value` as things that `owner` runs when it is used."""
    parts = tuple(filter(calls.is_followed_callable, containers.leaves(frame, value)))
    frame.solver.grow(owner.cell(PARTS), parts)
    if owner.role != "checkpoint":
        calls.hand_over(frame, parts)


@model("plain")
def _plain(request: LibraryCall) -> Value:
    frame = request.frame
    if request.api.effect in _MAY_CALL_BACK or request.api.result in ("nest", "unknown"):
        calls.escape(frame, request.arguments)
    return result_of(request, request.api.result)


@model("save")
def _save(request: LibraryCall) -> Value:
    """A SavedModel holds each staged function of its object. Keras 3's own format holds none."""
    frame = request.frame
    calls.escape(frame, request.arguments)
    frame.note(Effect.EAGER_ONLY, request.last)
    for atom in request.subject:
        frame.note(Effect.SAVED, "keras" if request.api.traits else "", subject=atom)
    return (NONE,)


@model("make")
def _make(request: LibraryCall) -> Value:
    made = request.frame.instance(request.api.result)
    made.made_by = request.name
    adopt(request.frame, made, join_all(request.arguments.values()))
    if made.role == "optimizer":
        request.frame.note(Effect.CREATES_VARIABLE, request.name)
    return (made,)


@model("identity")
def _identity(request: LibraryCall) -> Value:
    position = 1 if "second" in request.api.traits else 0
    return request.arguments.get(position, "iterable", "dataset") or (OUTSIDE,)


@model("scalar")
def _scalar(request: LibraryCall) -> Value:
    """A Python function of its arguments' values: `float`, `math.sqrt`, `str.format`."""
    frame, name = request.frame, request.api.result
    values = request.arguments.values()
    for value in values:
        if name == "str":
            operators.text(frame, value)
        else:
            parts = containers.leaves(frame, value)
            frame.note_if_traced(Effect.NEEDS_VALUE, parts, f"by `{request.last}`")
            if OPEN_SIZE in parts:
                frame.note(Effect.NEEDS_VALUE, f"by `{request.last}`, of a size that is None")
    if name == "setting":
        return (SETTING,)
    return (scalar(name, any(map(varies, [*values, request.subject]))),)


@model("setting")
def _setting(request: LibraryCall) -> Value:
    frame = request.frame
    state = frame.solver.library_state("[]")
    if "changes" in request.api.traits or frame.drops_result:
        frame.write(state, (), request.last == "append", certain="changes" in request.api.traits)
    if request.last == "format":
        operators.text(frame, join_all(request.arguments.values()))
    return join((SETTING,), frame.read(state))


@model("inspect")
def _inspect(request: LibraryCall) -> Value:
    """A question about a value's type, which has another answer for a symbolic tensor."""
    frame, subject = request.frame, request.arguments.get(0)
    asked = containers.leaves(frame, request.arguments.get(1))
    words = {atom.last if isinstance(atom, Library) else only_constant((atom,)) for atom in asked}
    certainty = traced(subject)
    if certainty is Certainty.IF_ARRAYS:
        differs = not words or not words <= {"list", "tuple", "dict", "str", "int", "float"}
    else:
        differs = "identity" in request.api.traits or bool(words & {"numpy", "EagerTensor"})
        differs |= request.last == "hasattr" and not words <= _IN_BOTH_MODES
    if any(getattr(atom, "kind", "") == "shape" for atom in subject):  # an array's is a tuple
        certainty, differs = Certainty.IF_ARRAYS, True
    if certainty and differs:
        frame.note(Effect.TESTS_MODE, request.last, certainty)
    if request.last == "hasattr" and isinstance(name := only_constant(asked), str):
        for atom in subject:
            if isinstance(atom, Instance):
                frame.read(atom.cell(name))
    return result_of(request, request.api.result)


@model("type")
def _type(request: LibraryCall) -> Value:
    subject = request.arguments.get(0)
    request.frame.note_if_traced(Effect.TESTS_MODE, subject, "type")
    result: Value = ()
    for atom in subject:
        if isinstance(atom, Container):
            result = join(result, (atom.record or library(f"builtins.{atom.kind}"),))
        else:
            result = join(result, ((isinstance(atom, Instance) and atom.cls) or SETTING,))
    return result


@model("super")
def _super(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    owners, receivers = arguments.get(0), arguments.get(1)
    if not arguments.positional:
        scope, parent = frame.scope, frame.context.parent
        owner = scope.parent and parent and parent.objects.get(scope.parent.node)
        if not isinstance(owner, Class) or not scope.positional:
            return (UNKNOWN,)
        owners, receivers = (owner,), frame.context.parameters[scope.positional[0]]
    return tuple(frame.solver.intern(Super, a, b) for a in owners for b in receivers)


@model("getattr")
def _getattr(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    owner, result = arguments.get(0), arguments.get(2)
    for name in arguments.get(1):
        if isinstance(name, Const) and isinstance(name.value, str):
            result = join(result, attributes.load(frame, owner, name.value))
            continue
        result = join(result, (SETTING if owner == (SETTING,) else UNKNOWN,))
        calls.hand_over(frame, owner, Effect.REFLECTS)
        for atom in owner:
            if isinstance(atom, Instance):
                result = join(
                    result, containers.contents(frame, attributes.instance_dict(frame, atom))
                )
    return result


@model("setattr")
def _setattr(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    owner, value = arguments.get(0), arguments.get(2)
    for name in arguments.get(1):
        if isinstance(name, Const) and isinstance(name.value, str):
            attributes.store(frame, owner, name.value, value)
            continue
        for atom in owner:
            if isinstance(atom, Instance):
                frame.write(atom.rest, value)
            else:
                frame.write_opaque(atom, ".*", ())
                calls.hand_over(frame, (atom,), Effect.ESCAPES)
    return (NONE,)


@model("vars")
def _vars(request: LibraryCall) -> Value:
    """`vars`, `globals` and their kin, which reach variables by names that are computed."""
    frame, result = request.frame, list[Value]()
    subject = request.arguments.get(0)
    listed = tuple(a for a in subject if request.last == "dir" or not isinstance(a, Instance))
    calls.hand_over(frame, listed, Effect.REFLECTS)
    if request.last == "dir" and subject:
        return (SETTING,)
    for atom in subject:
        is_instance = isinstance(atom, Instance)
        result.append(attributes.load(frame, (atom,), "__dict__") if is_instance else (SETTING,))
    if request.last != "vars" or not request.arguments.positional:
        frame.note(Effect.UNKNOWN_CALL, request.last)
        top = frame.scope.module.scope
        frame.note(Effect.REFLECTS, subject=frame.context)
        if top and request.last not in ("locals", "vars", "dir"):
            frame.note(Effect.REFLECTS, subject=frame.solver.module_context(top))
        if top and request.last in ("globals", "exec", "modules"):
            for name in top.bindings:
                variable = frame.solver.module_context(top).variable(name)
                frame.write(variable, (), counted=False, certain=False)
        return (UNKNOWN,)
    return join_all(result)


@model("reflect")
def _reflect(request: LibraryCall) -> Value:
    given = containers.leaves(request.frame, join_all(request.arguments.values()))
    calls.hand_over(request.frame, given, Effect.REFLECTS)
    return (SETTING,)


@model("namespace")
def _namespace(request: LibraryCall) -> Value:
    frame = request.frame
    if request.arguments.positional or request.arguments.more_keywords:
        return (SETTING,)
    made = frame.instance("namespace")
    for name, value in request.arguments.keywords.items():
        frame.fill(made, name, value)
    return (made,)


@model("abs")
def _abs(request: LibraryCall) -> Value:
    return operators.binary(request.frame, "mul", request.subject, (INT,))


@model("operator")
def _operator(request: LibraryCall) -> Value:
    arguments = request.arguments
    right = arguments.get(1) or (INT,)
    return operators.binary(
        request.frame, request.last.replace("neg", "mul"), arguments.get(0), right
    )


@model("run_main")
def _run_main(request: LibraryCall) -> Value:
    return calls.call_back(
        request.frame, request.arguments.get(0, "main", "dataset_fn"), (SETTING,)
    )
