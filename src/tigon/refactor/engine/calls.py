"""Calling anything: the user's functions and classes, wrappers, and library names."""

import ast
import operator
import re
from collections.abc import Callable

from tigon.refactor import knowledge
from tigon.refactor.engine import classes, coercions, containers, labels, shapes
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import (
    Arguments,
    Bound,
    Class,
    Closure,
    Container,
    Instance,
    Object,
    ProjectModule,
    Wrapper,
)
from tigon.refactor.engine.record import Call, Context, Via
from tigon.refactor.engine.values import (
    NONE,
    OUTSIDE,
    SETTING,
    SHAPE_FLAGS,
    STAGED_INT,
    TENSOR,
    UNKNOWN,
    UNREADABLE,
    VARIES,
    Atom,
    Const,
    Library,
    Tensor,
    Value,
    const,
    join,
    join_all,
    tensor,
)
from tigon.refactor.knowledge import Api, Effect, tracing
from tigon.refactor.source.scopes import dotted_name

MAX_LIBRARY_NESTING = 12

# Models that only call the functions they are given, or store them where we can follow.
_FOLLOWS_FUNCTIONS = frozenset(
    {
        *("partial", "map", "filter", "reduce", "extreme", "reorder", "map_structure", "run_main"),
        *("control", "while_loop", "dataset_map", "dataset_same", "dataset_apply"),
        *("stage", "transform", "wrap", "property_setter", "identity", "parametrize", "parameters"),
        *("append", "extend", "collect", "dict", "defaultdict", "update", "get", "replace"),
        *("getattr", "setattr", "namespace", "field", "layer_call", "apply_gradients"),
    }
)
_TAKE_NAMES = ("layer", "layer_init", "make", "variable", "input", "plain")
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.DictComp)
_IS_FUNCTION = operator.attrgetter("is_function")
_PATCHER = re.compile(r"(^|\.)(patch(\.\w+)?|setattr|setitem)$")


class LibraryCall:
    __slots__ = ("api", "arguments", "frame", "last", "name", "receiver")

    def __init__(
        self, frame: Frame, name: str, api: Api, arguments: Arguments, receiver: Atom | None
    ) -> None:
        self.frame, self.api, self.arguments, self.receiver = frame, api, arguments, receiver
        self.name, self.last = name, name.rpartition(".")[2]

    @property
    def subject(self) -> Value:
        """The receiver of a method, or the first argument of a function."""
        if self.receiver is not None:
            return (self.receiver,)
        arguments = self.arguments
        return arguments.get(0) or next(iter(arguments.keywords.values()), ())


Model = Callable[[LibraryCall], Value]
WrapperModel = Callable[[Frame, Wrapper, Arguments], Value]

# Filled by `engine.models`, which is written in terms of `call`.
MODELS: dict[str, Model] = {}
WRAPPER_MODELS: dict[str, WrapperModel] = {}


def model(name: str) -> Callable[[Model], Model]:
    return lambda function: MODELS.setdefault(name, function)


def wrapper_model(kind: str) -> Callable[[WrapperModel], WrapperModel]:
    return lambda function: WRAPPER_MODELS.setdefault(kind, function)


def call(frame: Frame, callee: Value, arguments: Arguments) -> Value:
    if not callee:
        frame.note(Effect.UNKNOWN_CALL, _spelling(frame))
    if len(callee) == 1:
        return _call_atom(frame, callee[0], arguments)
    result: Value = ()
    for atom in callee:
        result = join(result, _call_atom(frame, atom, arguments))
    return result


def call_with(frame: Frame, callee: Value, *positional: Value) -> Value:
    return call(frame, callee, Arguments(list(positional)))


def call_back(frame: Frame, callee: Value, value: Value) -> Value:
    """Call the functions in `callee` with `value` for each parameter that needs one."""
    functions = tuple(atom for atom in callee if is_followed_callable(atom))
    return call(frame, functions, Arguments([], fallback=value)) if functions else ()


def call_library(frame: Frame, name: str, arguments: Arguments, receiver: Atom | None) -> Value:
    api = knowledge.lookup(name)
    if api is None or api.attribute:
        return call_unknown(frame, arguments)
    if api.model not in _FOLLOWS_FUNCTIONS and name != "functools.wraps":
        for value in arguments.values():
            for atom in value:
                if atom.is_function:
                    hand_over(frame, (atom,))
    if api.model in tracing.TENSOR_ARGUMENTS and not name.startswith(tracing.TAKE_ANY_TENSORS):
        check_options(frame, name, arguments, tracing.TENSOR_ARGUMENTS[api.model])
    return interpret_library(LibraryCall(frame, name, api, arguments, receiver))


def check_options(frame: Frame, name: str, arguments: Arguments, count: int) -> None:
    """Note a tensor after the first `count` arguments. Eagerly it passes for a Python value."""
    options = arguments.positional[count:]
    options += (v for k, v in arguments.keywords.items() if k not in tracing.TENSOR_KEYWORDS)
    for value in options:
        for atom in value:
            if isinstance(atom, Tensor) or atom is STAGED_INT:
                frame.note_if_traced(Effect.UNTESTED_OP, (atom,), f"{name} of a tensor")


def interpret_library(request: LibraryCall) -> Value:
    frame, api = request.frame, request.api
    if api.effect:
        frame.note(api.effect, _spelling(frame), subject=request.receiver)
    if api.model != "op" and not tracing.is_followed(request.name):
        frame.note(Effect.UNTESTED_OP, _spelling(frame))
    if api.model in _TAKE_NAMES:
        _check_name(frame, request.arguments.keywords.get("name", ()))
    if api.reads:
        frame.read(frame.solver.library_state(api.reads))
    if api.writes:
        frame.write(frame.solver.library_state(api.writes), (), counted=False)
    outer, frame.through = frame.through, api.model
    result = MODELS[api.model](request)
    frame.through = outer
    return result


def _check_name(frame: Frame, name: Value) -> None:
    if not labels.is_known_valid(frame, name):
        frame.note(Effect.UNSURE_NAME)


def hand_over(frame: Frame, value: Value, effect: Effect = Effect.HANDS_OVER) -> None:
    """Note that a library gets the program's functions, classes and objects in `value`."""
    for atom in value:
        if isinstance(atom, (Bound, Object, ProjectModule)) and not isinstance(atom, Container):
            frame.note(effect, subject=atom)


def call_unknown(frame: Frame, arguments: Arguments, result: Atom = UNKNOWN) -> Value:
    spelling = _spelling(frame)
    frame.note(Effect.UNREADABLE if result is UNREADABLE else Effect.UNKNOWN_CALL, spelling)
    if ("patch" in spelling or "set" in spelling) and _PATCHER.search(spelling):
        _note_patch(frame, arguments)
    for value in arguments.values():
        parts = containers.leaves(frame, value)
        _call_unseen(frame, parts)
        hand_over(frame, parts, Effect.ESCAPES)
        containers.may_change(frame, value + parts)
    return (result,)


def _note_patch(frame: Frame, arguments: Arguments) -> None:
    """`mock.patch("a.b")`, `monkeypatch.setattr(a, "b", ...)` and their kin replace a `b`."""
    targets = (atom for value in arguments.positional[:2] for atom in value)
    paths = [str(atom.value) for atom in targets if isinstance(atom, Const) and atom.plain == "str"]
    for path in (*paths, *arguments.keywords):
        frame.note(Effect.PATCHES, subject=path.rpartition(".")[2])


def escape(frame: Frame, arguments: Arguments) -> None:
    """Code that we cannot see may call the functions it is given, with anything."""
    for value in arguments.values():
        _call_unseen(frame, containers.leaves(frame, value))


def _call_unseen(frame: Frame, value: Value) -> None:
    if functions := functions_in(value):
        for atom in functions:
            wrapper = atom.function if isinstance(atom, Bound) else atom
            if isinstance(wrapper, Wrapper):
                wrapper.graph_use = frame.site
        with frame.repeating(via=Via.UNKNOWN):
            call_back(frame, functions, (UNKNOWN,))


def functions_in(value: Value) -> Value:
    return tuple(filter(_IS_FUNCTION, value))


def is_followed_callable(atom: Atom) -> bool:
    if isinstance(atom, Instance):
        return atom.role in ("layer", "function") or classes.defines(atom.cls, "__call__")
    if isinstance(atom, Library):  # an op that is passed on, as in `tf.map_fn(tf.sort, x)`
        api = knowledge.lookup(atom.name)
        return api is not None and api.model == "op" and atom.last.islower()
    return atom.is_function


def _call_atom(frame: Frame, atom: Atom, arguments: Arguments) -> Value:
    """Call one thing that a callee may be."""
    if type(atom) is Library:
        return call_library(frame, atom.name, arguments, None)
    if type(atom) is Closure:
        return _call_closure(frame, atom, arguments)
    if atom is UNKNOWN or atom is UNREADABLE:
        return call_unknown(frame, arguments, atom)
    if type(atom) is Bound:
        if isinstance(atom.function, Library):
            return call_library(frame, atom.function.name, arguments, atom.receiver)
        given = arguments.replace([(atom.receiver,), *arguments.positional])
        return _call_atom(frame, atom.function, given)
    if isinstance(atom, (Class, Instance, Wrapper)):
        if frame.calling.count(atom) > 1 or len(frame.calling) > MAX_LIBRARY_NESTING:
            return ()
        frame.calling.append(atom)
        result = _call_object(frame, atom, arguments)
        frame.calling.pop()
        return result
    if type(atom) is Tensor and atom.kind == "nest":
        frame.note(Effect.WORK)
        coercions.note_among(frame, [(atom,), *arguments.values()])
        member = _spelling(frame).rpartition(".")[2]
        if tracing.draws(member):
            frame.note(Effect.DRAWS, _spelling(frame))
        elif member not in tracing.MEMBERS:
            frame.note(Effect.UNTESTED_OP, _spelling(frame))
        frame.note(Effect.MAY_NOT_FIT)
        flags = atom.flags & SHAPE_FLAGS
        if member in ("read", "stack", "gather", "concat"):  # a loop may have filled it
            flags |= shapes.opened(frame) & ~VARIES
        return (tensor("nest", flags=flags),)
    if atom is OUTSIDE:
        frame.note(Effect.OUTSIDE_WORLD, _spelling(frame))
        return (OUTSIDE,)
    if atom is SETTING:
        return call_library(
            frame, f"<setting>.{_spelling(frame).rpartition('.')[2]}", arguments, atom
        )
    return ()  # calling None, a number or a container raises, so this path gives no value


def _call_object(frame: Frame, atom: Class | Instance | Wrapper, arguments: Arguments) -> Value:
    if isinstance(atom, Class):
        outer, frame.through = frame.through, "syntax"
        made = _construct(frame, atom, arguments)
        frame.through = outer
        return made
    if isinstance(atom, Instance):
        return call(frame, classes.method(frame, atom, "__call__"), arguments)
    if special := WRAPPER_MODELS.get(atom.kind):
        return special(frame, atom, arguments)
    return call(frame, frame.peek(atom.rest), arguments)


def _construct(frame: Frame, cls: Class, arguments: Arguments) -> Value:
    frame.peek(cls.rest)
    kind = classes.record_kind(cls)
    fields = classes.record_fields(cls) if kind else ()
    values = [
        arguments.get(position, name)
        or arguments.more_keywords
        or classes.class_attribute(frame, cls.order, name)
        or ()
        for position, name in enumerate(fields)
    ]
    if kind == "namedtuple":
        record = containers.sequence(frame, "tuple", values, tag=cls)
        record.record = cls
        return (record,)
    instance = classes.instantiate(frame, cls)
    if instance.role in ("layer", "metric"):
        frame.note(Effect.CREATES_VARIABLE, _spelling(frame))
    if instance.role and cls.scope and not labels.is_valid(cls.scope.name):  # its default name
        frame.note(Effect.UNSURE_NAME)
    if fields and not classes.defines(cls, "__init__"):
        for name, value in zip(fields, values, strict=True):
            frame.fill(instance, name, value)
        if after := classes.own_method(frame, instance, "__post_init__"):
            call_with(frame, after)
    elif initialiser := classes.method(frame, instance, "__init__"):
        call(frame, initialiser, arguments)
    return (instance,)


def _call_closure(frame: Frame, closure: Closure, arguments: Arguments) -> Value:
    positional = arguments.positional
    if not (closure.scope.is_method and positional and closure.scope.receiver):
        return _enter(frame, closure, None, arguments)
    if len(positional[0]) == 1:
        return _enter(frame, closure, _as_receiver(positional[0][0]), arguments)
    return join_all(
        _enter(frame, closure, _as_receiver(atom), arguments.replace([(atom,), *positional[1:]]))
        for atom in positional[0]
    )


def _as_receiver(atom: Atom) -> Atom | None:
    # Instances are few for each class, and classes are made only by `class` statements.
    if isinstance(atom, Instance):
        return atom if atom.cls else None
    return atom if isinstance(atom, Class) else None


def _enter(frame: Frame, closure: Closure, receiver: Atom | None, arguments: Arguments) -> Value:
    """Record a call of one of the program's functions, and give what it is known to return."""
    scope, solver, caller = closure.scope, frame.solver, frame.context
    wraps = scope.has_inner_functions and any(
        atom.is_function or isinstance(atom, Class)
        for value in arguments.positional
        for atom in value
    )
    callee = solver.context_for(caller, frame.node, closure, receiver, wraps)
    supplied, complete = _bind(frame, closure, callee, arguments)
    parameters = callee.parameters
    for name, value in complete.items():
        old = parameters.get(name)
        new = value if old is None or old is value else join(old, value)
        if new is not old:
            parameters[name] = new
            solver.invalidate(callee)
    region = frame.region
    if scope.is_generator:  # its body runs whenever the rest of the caller advances it
        region = region._replace(loop=caller.scope.node)
    if not callee.repeats and (isinstance(region.loop, _LOOPS) or caller.repeats):
        callee.repeats = True
        solver.invalidate(callee)
    key = (frame.node, callee, region.via)
    if earlier := caller.calls.get(key):
        supplied |= {n: join(v, supplied.get(n, ())) for n, v in earlier.arguments.items()}
    through = frame.through or ("" if isinstance(frame.node, ast.Call) else "syntax")
    caller.calls[key] = Call(caller, callee, frame.node, region, supplied, through)
    if callee.stale:
        solver.update(callee)
    return frame.peek(callee.result)


def _bind(
    frame: Frame, closure: Closure, callee: Context, arguments: Arguments
) -> tuple[dict[str, Value], dict[str, Value]]:
    """The parameters that the caller supplies; and all of them, with the defaults."""
    scope, defaults = closure.scope, closure.defaults.cells
    spec: ast.arguments = scope.node.args
    supplied = dict(zip(scope.positional, arguments.positional))  # noqa: B905
    extra = {}
    for name, value in arguments.keywords.items():
        if name in scope.parameters:
            supplied[name] = join(supplied.get(name, ()), value)
        else:
            extra[name] = value
    complete = {}
    for name in scope.parameters:
        value = supplied.get(name, ())
        if not value and name not in supplied:
            more = arguments.more if name in scope.positional else ()
            if name not in defaults:
                more = join(more, arguments.fallback)
            if value := join(more, arguments.more_keywords):
                supplied[name] = value
            if name in defaults:
                value = join(value, frame.peek(defaults[name]))
        elif arguments.inexact and name in defaults:
            value = supplied[name] = join(value, frame.peek(defaults[name]))
        complete[name] = containers.mark_arrays(value, passed=True)
    if spec.vararg or spec.kwarg:
        inner = Frame(frame.solver, callee)
        if spec.vararg:
            rest = arguments.positional[len(scope.positional) :]
            packed = containers.sequence(inner, "tuple", rest)
            if more := arguments.more or (() if scope.positional[1:] else arguments.fallback):
                containers.collection(inner, "tuple", more)
            complete[spec.vararg.arg] = (packed,)
            if rest or arguments.more:
                supplied[spec.vararg.arg] = join(join_all(rest), arguments.more)
        if spec.kwarg:
            pairs: list[tuple[Value, Value]] = [((const(k),), v) for k, v in extra.items()]
            if arguments.more_keywords:
                pairs.append(((SETTING,), arguments.more_keywords))
            complete[spec.kwarg.arg] = (containers.mapping(inner, pairs, not arguments.inexact),)
            if pairs:
                supplied[spec.kwarg.arg] = join_all(value for _, value in pairs)
    return supplied, complete


def as_staged_result(value: Value) -> Value:
    """What a graph hands back in place of `value`."""
    return join_all((TENSOR if atom is not NONE and atom.plain else atom,) for atom in value)


def _spelling(frame: Frame) -> str:
    node = frame.node.func if isinstance(frame.node, ast.Call) else frame.node
    return dotted_name(node) or (f"....{node.attr}"[1:] if isinstance(node, ast.Attribute) else "")
