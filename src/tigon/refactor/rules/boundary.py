"""What goes into and out of a staged function, and what surrounds its calls."""

import ast
from collections.abc import Iterator

from tigon.refactor.engine import classes
from tigon.refactor.engine.heap import Class, Closure, Container, Instance
from tigon.refactor.engine.values import (
    MANY,
    MAYBE_NUMBER,
    UNKNOWN,
    UNREADABLE,
    Atom,
    Library,
    Opaque,
    Tensor,
)
from tigon.refactor.facts import results
from tigon.refactor.facts.callgraph import CallGraph
from tigon.refactor.facts.evidence import call_step, step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import inside
from tigon.refactor.knowledge import Effect, lookup
from tigon.refactor.knowledge.keras import UNFOLLOWED_HOOKS
from tigon.refactor.knowledge.python import FOLLOWED_METHODS
from tigon.refactor.rules.rule import Kind, found_at, found_use, rule, worded
from tigon.refactor.source.scopes import Scope, blocks, dotted_name

# The library objects that key a trace by their identity, or by their type.
_KEYING_ROLES = (
    *(None, "layer", "module", "optimizer", "metric", "function", "generator"),
    *("dataset", "dataset_iterator"),
)
# With these in it, a staged call is more to a tape than the sum of its ops.
_UNLIKE_UNDER_TAPE = (
    Effect.UPDATES_VARIABLE,
    Effect.TENSOR_CONTROL,
    Effect.USES_TAPE,
    Effect.GATHERS,
)


@rule(Kind.GUESS, tigon=False)
def assumes_plain_arguments(function: Function) -> Found | None:
    """An argument is not known to reach the staged function as it is.

    Known are dense tensors, variables, numbers, strings, functions, models and plain objects, in
    lists, tuples and dicts. A slice or a parsed option may not be hashable, a sparse or ragged
    tensor loses sizes, and `True` shares a trace with `1`. So do like variables, which an optimizer
    must tell apart.
    """
    for name, call in function.passed(_is_unusual):
        return Found(f"`{name}` is taken to arrive as it is", function.graph.path_to(call))
    if any(use.subject.role == "optimizer" for use in function.events(Effect.BUILDS_LAZILY)):
        for name, call in function.passed(lambda atom: getattr(atom, "kind", "") == "variable"):
            if _may_be_several(function, name):
                return Found(
                    f"`{name}` is taken to be the same variables", function.graph.path_to(call)
                )
    flags = {name for name, _ in function.passed(lambda atom: atom.plain == "bool")}
    for name, call in function.passed(lambda atom: atom.plain in ("int", "float")):
        given = (
            atom for other in function.calls for atom in function.arguments(other).get(name, ())
        )
        if name in flags and any(atom.plain == "bool" for atom in given):
            return Found(f"`{name}` is a bool and a number", function.graph.path_to(call))
    return None


def _may_be_several(function: Function, name: str) -> bool:
    given = {atom for call in function.calls for atom in function.arguments(call).get(name, ())}
    return len(given) > 1 or any(getattr(atom, "origin", None) is MANY for atom in given)


def _is_unusual(atom: Atom) -> bool:
    if isinstance(atom, Tensor):
        return atom.kind in ("sparse", "ragged") or atom.dtype == "object"
    if isinstance(atom, Container):
        return bool(atom.special) or atom.kind == "shape"
    if isinstance(atom, Instance):
        return atom.role not in _KEYING_ROLES
    if isinstance(atom, Library):
        return lookup(atom.name) is None
    return isinstance(atom, Opaque) and atom not in (UNKNOWN, UNREADABLE)  # those have a rule


@rule(Kind.GUESS, tigon=False)
def assumes_plain_operands(function: Function) -> Found | None:
    """An op is given a value of unknown origin, which may change or be of any kind."""
    if function.unknown_argument:
        return None  # that is a guess of its own
    found = function.find(Effect.UNKNOWN_OPERAND, once=True)
    return worded(found, "an operand is taken to be a tensor or a constant")


@rule(Kind.GUESS, tigon=False)
def assumes_plain_classes(function: Function) -> Found | None:
    """The function uses an object with a metaclass, or a special method that Tigon does not follow.

    Such are `__get__`, `__setattr__`, `__bool__` and `__contains__`. Python calls them unasked,
    as Keras does the `update_step` of an optimizer.
    """
    unusual = function.graph.memo("unusual classes", dict[Class, str])
    for cls in dict.fromkeys(_classes_used(function)):
        if cls not in unusual:
            unusual[cls] = _unfollowed_member(function.graph, cls)
        if unusual[cls]:
            here = step(*cls.site, "here")
            return Found(f"{unusual[cls]} is taken to do nothing that a trace would keep", (here,))
    return None


def _classes_used(function: Function) -> Iterator[Class]:
    for context in function.below:
        values = [*context.parameters.values(), *(cell.value for cell in context.reads)]
        for value in values:
            for atom in value:
                if isinstance(atom, Class):
                    yield atom
                elif isinstance(atom, Instance) and atom.cls:
                    yield atom.cls


def _is_uncalled_private(graph: CallGraph, cls: Class, name: str) -> bool:
    entries = (entry for entry in cls.order if isinstance(entry, Class) and name in entry.cells)
    methods = (a for entry in entries for a in entry.cells[name].value if isinstance(a, Closure))
    is_private = name.startswith("_") and not name.startswith("__")
    return is_private and any(method.scope not in graph.contexts for method in methods)


def _unfollowed_member(graph: CallGraph, cls: Class) -> str:
    for entry in cls.order:
        keywords = entry.scope.node.keywords if isinstance(entry, Class) and entry.scope else ()
        if any(k.arg == "metaclass" and "ABCMeta" not in ast.unparse(k.value) for k in keywords):
            return "a metaclass"
    if classes.library_base(cls):
        for name in classes.defined_names(cls):
            if name in UNFOLLOWED_HOOKS or _is_uncalled_private(graph, cls, name):
                return f"`{name}`"
    special = (name for name in classes.defined_names(cls) if name[:2] == "__" == name[-2:])
    return next((f"`{name}`" for name in special if name not in FOLLOWED_METHODS), "")


@rule(Kind.GUESS, tigon=False)
def assumes_identity_is_unused(function: Function) -> Found | None:
    """The program asks whether two tensors are one object. A staged function returns new ones."""
    for event in function.nearby(Effect.TESTS_MODE):
        is_identity = event.detail.rpartition(".")[2] in ("is", "id", "ref")
        if is_identity and any(isinstance(atom, Tensor) for atom in inside([function.result])):
            return found_at(event, "its results are taken not to be compared by identity")
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_tensor_results(function: Function) -> Found | None:
    """A result may be a Python value, as a total without terms is. Staged, it is a tensor."""

    def may_be_python(atom: Atom) -> bool:
        return isinstance(atom, Tensor) and bool(atom.flags & MAYBE_NUMBER)

    if any(map(may_be_python, inside([function.result]))):
        for atom, call in results.observed(function, function.all_calls):
            if may_be_python(atom):
                return found_use(
                    call, "a result that may be a Python value is taken to be a tensor"
                )
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_valid_names(function: Function) -> Found | None:
    """A layer, loss, optimizer or variable may have a name that a graph refuses as a scope.

    A graph takes letters, digits and `_.-/`, and no `_` at the start, where a class's name may
    put one.
    """
    if function.find(Effect.MODEL_WORK, Effect.CREATES_VARIABLE, once=True):
        for event in function.nearby(Effect.UNSURE_NAME):
            return found_at(event, "a name is taken to be valid in a graph")
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_plain_tape(function: Function) -> Found | None:
    """A tape around the function does more than take a plain gradient with respect to variables.

    To that tape the call is one op. It may then give zeros for None, a dense gradient for a sparse
    one, or None for a tensor that the graph holds as a constant. Stage the function that opens it.
    """
    call = function.outer_tape
    if call is None:
        return None
    if found := function.find(*_UNLIKE_UNDER_TAPE, once=True):
        return Found("a tape around it is taken to see this alike", (call_step(call), *found.chain))
    for event in function.nearby(Effect.USES_TAPE):
        if event.subject.site[0] not in function.above:
            continue
        is_plain = getattr(getattr(event.node, "func", None), "attr", "") == "gradient"
        if (Effect.DIFFERENTIATES_TENSOR, event.node, None) in event.context.events:
            return found_at(event, "a tape around it may differentiate with respect to a tensor")
        if event.region.taped or not is_plain:
            return found_at(event, "a tape around it is taken to need only a first derivative")
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_order_is_unused(function: Function) -> Found | None:
    """A trace sees keyword arguments in sorted order, and like dicts in the order of the first."""
    if not function.find(Effect.WALKS_DICT, once=True):
        return None
    detail = "the order of its keys is taken not to matter"
    for call in function.calls:
        keywords = [k.arg or "" for k in getattr(call.node, "keywords", ())]
        extra = [name for name in keywords if name not in function.scope.parameters]
        if extra != sorted(extra) or ("" in extra and function.scope.node.args.kwarg):
            return Found(detail, function.graph.path_to(call))
    orders: dict[frozenset[object], list[object]] = {}

    def may_be_reordered(atom: Atom) -> bool:
        if not isinstance(atom, Container) or atom.kind != "dict":
            return False
        keys = [key for key, cell in atom.cells.items() if cell.value]
        return atom.length is None or orders.setdefault(frozenset(keys), keys) != keys

    for _, call in function.passed(may_be_reordered):
        return Found(detail, function.graph.path_to(call))
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_distinct_arguments(function: Function) -> Found | None:
    """The function differentiates with respect to a tensor that it may also get by another name.

    Eagerly the gradient passes through both names. In a trace each is a tensor of its own.
    """
    if not function.find(Effect.DIFFERENTIATES_TENSOR, once=True):
        return None
    cells = (cell for context in function.below for cell in context.reads)
    outer = {cell.name for cell in cells if cell.owner not in function.below}
    for _, call in function.tensor_arguments:
        given = [
            *getattr(call.node, "args", ()),
            *(k.value for k in getattr(call.node, "keywords", ())),
        ]
        names = [name.rpartition(".")[2] for name in map(dotted_name, given) if name]
        aliases = {*outer, *_copied_names(call.caller.scope)}
        if len(set(names)) < len(names) or not aliases.isdisjoint(names):
            return Found("an argument is taken to have no other name", (call_step(call),))
    return None


def _copied_names(scope: Scope) -> Iterator[str]:
    """The names on either side of an assignment such as `a = b`."""
    for statement in (statement for block in blocks(scope.node) for statement in block):
        if isinstance(statement, ast.Assign):
            sources = getattr(statement.value, "elts", [statement.value])
            if len(statement.targets) > 1 or any(map(dotted_name, sources)):
                yield from (n.id for n in ast.walk(statement) if isinstance(n, ast.Name))
