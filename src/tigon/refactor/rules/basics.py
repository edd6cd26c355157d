"""Whether there is anything to gain, and whether we can see enough to say."""

import ast

from tigon.refactor.engine import classes
from tigon.refactor.engine.heap import Closure, Instance, Wrapper
from tigon.refactor.engine.iteration import is_dataset
from tigon.refactor.engine.record import Call, Event
from tigon.refactor.engine.values import Tensor
from tigon.refactor.facts.evidence import call_step, step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, rule, worded
from tigon.refactor.source.scopes import Scope, blocks

WORK = (Effect.WORK, Effect.TIGON_WORK, Effect.MODEL_WORK)

_FRAMEWORK_HOOKS = ("build", "compute_output_shape", "compute_mask", "get_config", "setUp")
_RESERVING_WRAPPERS = (
    "property",
    "custom_gradient",
    "unconverted",
    "fixture",
    "cases",
    "command",
    "cache",
)


@rule(Kind.PRECONDITION, 6)
def has_no_tensor_parameters(function: Function) -> Found | None:
    """No parameter receives a tensor.

    A function is still staged if it takes a dataset, or if it updates variables and is called in
    a loop.
    """
    if function.tensor_parameter or any(function.passed(is_dataset)):
        return None
    in_loop = any(call.region.loop for call in function.calls)
    if in_loop and function.find(Effect.UPDATES_VARIABLE) and function.find(*WORK):
        return None
    return Found("no parameter receives a tensor")


@rule(Kind.PRECONDITION, 12)
def has_primitive_parameters(function: Function) -> Found | None:
    """A Python argument varies, and each new value would be traced anew.

    Pass a changing number as a tensor. An argument that is the same at every call costs one trace,
    and is no obstacle; nor are booleans and None.
    """
    return function.varying_argument


@rule(Kind.PRECONDITION, 8, breaks=True, tigon=False)
def is_recursive(function: Function) -> Found | None:
    """The function calls itself, and a tensor decides when it stops.

    Tracing follows both sides of such a branch, so it never ends. Recursion that ends on a static
    shape or a Python number is fine, and `tigon.function` stages any recursion.
    """
    call = function.recursion
    if call is None or not (control := function.find(Effect.TENSOR_CONTROL)):
        return None
    on_the_way = (c for context in function.below for c in context.calls.values())
    decided = any(c.region.control and _returns_to(function, c) for c in on_the_way)
    if not decided:
        return None
    chain = (*control.chain, call_step(call))
    return Found("it calls itself until a tensor says to stop", chain, control.certain)


def _returns_to(function: Function, call: Call) -> bool:
    return call.callee in function.above


@rule(Kind.HAZARD, 14)
def no_tensor_computation(function: Function) -> Found | None:
    """Neither the function nor its callees run a tensor op, so a graph would gain nothing.

    Making constants, `tf.print`, `tf.io`, `tf.train` and work in NumPy do not count.
    """
    return None if function.find(*WORK, once=True) else Found("it runs no tensor op")


@rule(Kind.HAZARD, 23, breaks=True)
def has_keras_symbolic_arguments(function: Function) -> Found | None:
    """A caller passes a value that descends from `keras.Input`.

    Such a value describes a model under construction, and `tf.function` rejects it.
    """
    for name, call in function.passed(lambda a: isinstance(a, Tensor) and a.kind == "symbolic"):
        certain = all(getattr(a, "kind", "") == "symbolic" for a in function.arguments(call)[name])
        detail = f"`{name}` receives a symbolic Keras tensor"
        return Found(detail, function.graph.path_to(call), certain and not _graph_mode(function))
    return None


@rule(Kind.HAZARD)
def runs_in_graph_mode(function: Function) -> Found | None:
    """The program builds a TensorFlow 1 graph and runs it in a session: nothing in it is eager."""
    return _graph_mode(function)


def _graph_mode(function: Function) -> Found | None:
    graph = function.graph
    users: dict[object, Event] = graph.memo(
        "graph mode", lambda: {e.context.scope.module: e for e in graph.events[Effect.GRAPH_MODE]}
    )
    within = graph.under("graph mode", lambda call: call.caller.scope.module in users)
    for context in function.contexts:
        if context in within:
            event = users[within[context].caller.scope.module]
            return Found(
                "it runs in a TensorFlow 1 graph", (step(event.context, event.node, "here"),)
            )
    return None


@rule(Kind.HAZARD)
def has_unknown_calls(function: Function) -> Found | None:
    """The function calls something that Tigon cannot see into, so it cannot be called safe.

    That is a library without an entry in Tigon's tables, or a value whose origin is not known.
    """
    found = function.find(Effect.UNKNOWN_CALL, once=True)
    return worded(found, "it calls `{}`, whose effects are not known")


@rule(Kind.UNKNOWN)
def depends_on_unreadable_file(function: Function) -> Found | None:
    """The function uses, or may be used by, a file that could not be read."""
    return function.unreadable_dependency


@rule(Kind.HAZARD)
def cannot_be_staged(function: Function) -> Found | None:
    """This kind of function must stay a plain one.

    Those are generators, coroutines, tests, properties, special methods other than `__call__`,
    Keras hooks such as `build`, and methods of objects that cannot be hashed or weakly referred
    to, or that nothing else holds, since `tf.function` keeps a weak reference to each object. So
    must the wrapper that a decorator returns.
    """
    scope, name = function.scope, function.scope.name
    if scope.is_generator or isinstance(scope.node, ast.AsyncFunctionDef):
        return Found("it is a generator or a coroutine")
    if scope.is_method and (
        name in _FRAMEWORK_HOOKS
        or (name.startswith("__") and name.endswith("__") and name != "__call__")
    ):
        return Found(f"`{name}` is called by Python or by a framework, which expect plain values")
    if any(call.node is scope.node for call in function.calls):
        return Found("it is a test")
    for node in scope.node.decorator_list:
        for atom in function.program.solver.decorators.get(node, ()):
            if isinstance(atom, Wrapper) and atom.kind in _RESERVING_WRAPPERS:
                return Found(f"`@{ast.unparse(node)}` needs a plain function")
    if scope in function.graph.memo("wrappers", lambda: _decorator_wrappers(function)):
        return Found("it is a decorator's wrapper, which stands for any function that it is put on")
    for context in function.contexts if scope.receiver else ():
        if not _can_key_a_trace(context.receiver):
            return Found("its object cannot be hashed or weakly referred to")
    if scope.receiver in scope.mentions and not function.is_tigon:
        for call in (c for c in function.calls if _is_on_temporary(c) or _is_unheld(c)):
            return Found("its object may be gone before it runs", (call_step(call),))
    return None


def _is_on_temporary(call: Call) -> bool:
    """Whether it may be called as in `Model().step(x)`, or through `step = Model().step`."""
    receiver = call.callee.receiver
    users = (call.caller, receiver.site[0]) if isinstance(receiver, Instance) else ()
    return any(call.callee.scope.name in user.scope.result_attributes for user in users)


def _is_unheld(call: Call) -> bool:
    """Whether it is called through a stored bound method, whose object no variable surely holds."""
    receiver, name = call.callee.receiver, call.callee.scope.name
    spelled = getattr(getattr(call.node, "func", None), "attr", None)
    if not isinstance(receiver, Instance) or call.through or name in (spelled, "__call__"):
        return False
    if any(receiver in value for value in call.caller.parameters.values()):
        return False
    home, made = receiver.site
    statements = (statement for block in blocks(home.scope.node) for statement in block)
    is_named = any(isinstance(s, ast.Assign) and s.value is made for s in statements)
    return not (is_named and (home is call.caller or home.scope.kind == "module"))


def _decorator_wrappers(function: Function) -> set[Scope]:
    return {
        atom.scope
        for node, value in function.program.solver.decorators.items()
        for atom in value
        if isinstance(atom, Closure) and node not in getattr(atom.scope.node, "decorator_list", ())
    }


def _can_key_a_trace(receiver: object) -> bool:
    if not isinstance(receiver, Instance) or receiver.cls is None:
        return receiver is not None
    cls = receiver.cls
    compares = classes.record_kind(cls) is not None or classes.defines(cls, "__eq__")
    return not compares and not classes.defines(cls, "__slots__")
