"""Decorators and other functions of functions, `tf.function` among them."""

from tigon.refactor.engine import calls, containers, iteration
from tigon.refactor.engine.calls import LibraryCall, model, wrapper_model
from tigon.refactor.engine.frame import Frame, traced
from tigon.refactor.engine.heap import Arguments, Class, Container, Wrapper
from tigon.refactor.engine.record import Via
from tigon.refactor.engine.values import (
    NEST,
    NONE,
    SETTING,
    Value,
    join,
    join_all,
    library,
    only_constant,
)
from tigon.refactor.knowledge import Effect, tensorflow, tigon


def _wrap(
    frame: Frame, kind: str, maker: str, target: Value | None, options: dict[str, Value]
) -> Value:
    """A wrapper of `target`; without one, a decorator that will make such a wrapper."""
    made = frame.wrapper("decorator" if target is None else kind, maker, target or (), tag=kind)
    made.makes = kind
    for name, value in options.items():
        frame.fill(made, name, value)
    return (made,)


def _options(frame: Frame, wrapper: Wrapper) -> dict[str, Value]:
    frame.peek(wrapper.rest)
    return {name: frame.peek(cell) for name, cell in wrapper.cells.items()}


def _target(value: Value, given: bool) -> Value | None:
    """None when a decorator is given its options, not yet its function."""
    is_option = any(atom is NONE or atom.plain for atom in value)
    return value if given and not is_option else None


@wrapper_model("decorator")
def _decorate(frame: Frame, decorator: Wrapper, arguments: Arguments) -> Value:
    options = _options(frame, decorator)
    return _wrap(frame, decorator.makes, decorator.maker, arguments.get(0), options)


@model("wrap")
def _wrap_model(request: LibraryCall) -> Value:
    arguments, kind = request.arguments, request.api.result
    target = _target(
        arguments.get(0, "fget"), bool(arguments.get(0, "fget") or arguments.positional)
    )
    options = {"setter": arguments.get(1, "fset")} if kind == "property" else {}
    return _wrap(request.frame, kind, request.name, target, options)


@model("stage")
def _stage(request: LibraryCall) -> Value:
    table = tigon if request.name == "tigon.function" else tensorflow
    arguments = request.arguments
    options = dict(zip(table.FUNCTION_PARAMETERS, arguments.positional, strict=False))
    options |= arguments.keywords
    if arguments.more_keywords:
        options["**"] = arguments.more_keywords
    function = options.get("func", options.get("f"))
    target = _target(function or (), function is not None)
    if target is not None:
        options.pop("func", None)
    return _wrap(request.frame, "staged", request.name, target, options)


@wrapper_model("staged")
def _call_staged(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    is_new = wrapper.site[0] is frame.context and wrapper.loop is frame.loop
    if is_new and (frame.loop or frame.context.repeats) and not frame.region.branch:
        frame.note(Effect.STAGES_ANEW, subject=wrapper)
    with frame.inside(via=Via.STAGED, stager=wrapper):
        result = calls.as_staged_result(calls.call(frame, frame.peek(wrapper.rest), arguments))
    if not wrapper.cells.keys() <= {"func", "autograph"} and wrapper.maker == "tf.function":
        frame.note(Effect.UNTESTED_OP, "a staged function with options")  # its shapes may be open
    return result


@model("concrete_function")
def _concrete_function(request: LibraryCall) -> Value:
    arguments = request.arguments
    given = arguments.replace([_as_traced(request.frame, value) for value in arguments.positional])
    given.keywords = {k: _as_traced(request.frame, v) for k, v in arguments.keywords.items()}
    given.fallback = (NEST,)
    calls.call(request.frame, request.subject, given)
    return (NEST,)


def _as_traced(frame: Frame, value: Value) -> Value:
    return tuple(NEST if getattr(atom, "role", None) == "spec" else atom for atom in value)


@model("transform")
def _transform(request: LibraryCall) -> Value:
    kind = "staged" if "stages" in request.api.traits else "transform"
    target = _target(request.arguments.get(0), bool(request.arguments.positional))
    return _wrap(request.frame, kind, request.name, target, {})


@wrapper_model("transform")
def _call_transformed(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    calls.call(frame, frame.peek(wrapper.rest), arguments)
    frame.note(Effect.TIGON_WORK)
    return (NEST,)


@wrapper_model("custom_gradient")
def _call_custom_gradient(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    pair = calls.call(frame, frame.peek(wrapper.rest), arguments)
    value, backward = iteration.unpack(frame, pair, 2, None)
    calls.call_back(frame, backward, (NEST,))
    return value


@wrapper_model("unconverted")
def _call_unconverted(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    with frame.inside(unconverted=True):
        return calls.call(frame, frame.peek(wrapper.rest), arguments)


@wrapper_model("opaque")
def _call_opaque(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    unreadable = wrapper.maker == "<unreadable>"
    frame.note(Effect.UNREADABLE if unreadable else Effect.UNKNOWN_DECORATOR)
    return calls.call(frame, frame.peek(wrapper.rest), arguments)


@wrapper_model("cache")
@wrapper_model("property")
def _call_cached(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    result = calls.call(frame, frame.peek(wrapper.rest), arguments)
    if "cache" in wrapper.maker and traced(containers.leaves(frame, result)):
        frame.write(frame.solver.library_state("cache"), (), counted=False)
    return result


@wrapper_model("command")
def _call_command(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    return calls.call_back(frame, frame.peek(wrapper.rest), (SETTING,))


@model("property_setter")
def _property_setter(request: LibraryCall) -> Value:
    if isinstance(request.receiver, Wrapper):
        request.frame.fill(request.receiver, request.last, request.arguments.get(0))
    return request.subject


@model("partial")
def _partial(request: LibraryCall) -> Value:
    function, *fixed = request.arguments.positional or [()]
    options = {str(index): value for index, value in enumerate(fixed)}
    return _wrap(
        request.frame, "partial", request.name, function, options | request.arguments.keywords
    )


@wrapper_model("partial")
def _call_partial(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    options = _options(frame, wrapper)
    fixed = [value for name, value in options.items() if name.isdigit()]
    keywords = {name: value for name, value in options.items() if not name.isdigit()}
    given = arguments.replace(fixed + arguments.positional, keywords | arguments.keywords)
    return calls.call(frame, frame.peek(wrapper.rest), given)


@model("parametrize")
def _parametrize(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    spelled = arguments.get(0, "argnames")
    if isinstance(text := only_constant(spelled), str):
        names = text.replace(",", " ").split()
    else:
        names = [only_constant((atom,)) for atom in containers.leaves(frame, spelled)]
    cases = iteration.elements(frame, arguments.get(1, "argvalues"))
    columns = [cases] if len(names) == 1 else iteration.unpack(frame, cases, len(names), None)
    options = {name: column for name, column in zip(names, columns, strict=True) if name}
    return _wrap(frame, "cases", request.name, None, options)


@model("parameters")
def _parameters(request: LibraryCall) -> Value:
    """absl's test cases: each is a tuple of arguments, a dict of them, or a lone one."""
    frame, arguments = request.frame, request.arguments
    cases = join_all(arguments.values())
    if (
        len(arguments.positional) == 1
        and any(getattr(a, "kind", "") != "dict" for a in cases)
        and (
            "listed" in request.api.traits or all(getattr(a, "kind", "") != "tuple" for a in cases)
        )
    ):
        cases = iteration.elements(frame, cases)
    options: dict[str, Value] = {}
    for case in cases:
        row: dict[str, Value] = {"0": (case,)}
        if isinstance(case, Container) and case.kind == "dict":
            row = {str(key): frame.read(cell) for key, cell in case.cells.items()}
        elif isinstance(case, Container):
            items = containers.positions(frame, case) or []
            row = {str(i): item for i, item in enumerate(items[request.last.startswith("named") :])}
        options |= {name: join(options.get(name, ()), value) for name, value in row.items()}
    options.pop("testcase_name", None)
    return _wrap(frame, "cases", request.name, None, options)


@wrapper_model("cases")
def _call_cases(frame: Frame, wrapper: Wrapper, arguments: Arguments) -> Value:
    options = _options(frame, wrapper)
    positional = [value for name, value in options.items() if name.isdigit()]
    keywords = {name: value for name, value in options.items() if not name.isdigit()}
    given = arguments.replace(arguments.positional + positional, arguments.keywords | keywords)
    with frame.repeating():
        return calls.call(frame, frame.peek(wrapper.rest), given)


@model("dataclass")
def _dataclass(request: LibraryCall) -> Value:
    if not request.arguments.positional:
        return (library(request.name),)
    for atom in request.subject:
        if isinstance(atom, Class):
            atom.record_kind = "dataclass"
    return request.subject


@model("field")
def _field(request: LibraryCall) -> Value:
    keywords = request.arguments.keywords
    if factory := keywords.get("default_factory"):
        return calls.call_with(request.frame, factory)
    return keywords.get("default", ())
