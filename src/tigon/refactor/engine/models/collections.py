"""Built-ins and methods that make, search, change or walk through containers."""

import ast
import math

from tigon.refactor.engine import (
    calls,
    classes,
    coercions,
    containers,
    iteration,
    operators,
    shapes,
)
from tigon.refactor.engine.calls import LibraryCall, model
from tigon.refactor.engine.frame import Frame, traced
from tigon.refactor.engine.heap import Class, Container, Instance
from tigon.refactor.engine.models import forms
from tigon.refactor.engine.record import Certainty
from tigon.refactor.engine.values import (
    BOOL,
    INT,
    MAYBE_NUMBER,
    NONE,
    SETTING,
    STR,
    UNKNOWN,
    VARIES,
    Const,
    Tensor,
    Value,
    const,
    join,
    join_all,
    only_constant,
    scalar,
    varies,
)
from tigon.refactor.knowledge import Effect, Openness

COUNTER: Value = (scalar("int", varies=True),)


def _receivers(request: LibraryCall) -> list[Container]:
    return [atom for atom in request.subject if isinstance(atom, Container)]


def _items(request: LibraryCall, position: int = 0) -> Value:
    return iteration.python_elements(request.frame, request.arguments.get(position))


def _iterator(frame: Frame, element: Value, sources: Value = ()) -> Value:
    made = containers.collection(frame, "iterator", element)
    return (containers.sized_like(frame, made, sources),)


def _each(frame: Frame, function: Value, *arguments: Value) -> Value:
    with frame.repeating():
        return calls.call_with(frame, function, *arguments)


@model("len")
def _len(request: LibraryCall) -> Value:
    frame = request.frame
    result: Value = ()
    for atom in request.subject:
        size: Value = (INT,)
        if isinstance(atom, Container):
            containers.read_keys(frame, atom)
            frame.item_counts.add(frame.node)
            size = (INT,) if atom.length is None else (const(atom.length),)
        elif isinstance(atom, Tensor):
            frame.note_if_traced(Effect.READS_SHAPE, (atom,), "")
            shapes.note_variables(frame, (atom,))
            shapes.require(frame, atom.flags, Openness.BATCH)
            size = (scalar("int", bool(atom.flags & VARIES)),)
        elif iteration.is_dataset(atom):
            frame.note(Effect.NEEDS_VALUE, "by `len`, of a dataset", Certainty.POSSIBLE)
        elif isinstance(atom, Instance) and (own := classes.own_method(frame, atom, "__len__")):
            size = calls.call_with(frame, own)
        result = join(result, size)
    return result


@model("range")
def _range(request: LibraryCall) -> Value:
    frame, bounds = request.frame, join_all(request.arguments.positional)
    if any(traced((atom,)) in (Certainty.CERTAIN, Certainty.IF_ARRAYS) for atom in bounds):
        if not forms.are_scalars(bounds):
            frame.note(Effect.UNTESTED_OP, "range of a tensor that may be a vector")
        return (iteration.STAGED_RANGE,)
    kind = "iterator" if "lazy" in request.api.traits else "tuple"
    made = containers.collection(frame, kind, COUNTER)
    made.trips, made.special = max(made.trips, _trips(request)), "range"
    start, stop = [(), (), *request.arguments.positional[:2]][-2:]
    if varies(start) != varies(stop):
        containers.make_uneven(frame, made)
    return (made,)


def _trips(request: LibraryCall) -> float:
    """The length of a range, at most. One over a list's length is as short as lists are."""
    frame, bounds = request.frame, request.arguments.positional
    if frame.item_counts and not frame.item_counts.isdisjoint(ast.walk(frame.node)):
        return 0
    numbers = [
        [a.value for a in value if isinstance(a, Const) and a.plain == "int"] for value in bounds
    ]
    if not bounds or "lazy" in request.api.traits:
        return math.inf
    if any(
        not known or len(known) < len(value) for known, value in zip(numbers, bounds, strict=True)
    ):
        return math.inf
    start, stop, step = ([[0]] * (len(numbers) == 1) + numbers + [[1]])[:3]
    return float(
        min(max(abs(b - a) for a in start for b in stop), 2**62) / max(1, min(abs(step[0]), 2**62))
    )


@model("split")
def _split(request: LibraryCall) -> Value:
    made = containers.collection(request.frame, "list", (scalar("str", varies(request.subject)),))
    containers.make_uneven(request.frame, made)
    return (made,)


@model("collect")
def _collect(request: LibraryCall) -> Value:
    frame, source = request.frame, request.arguments.get(0)
    kind = {"tuple": "tuple", "set": "set", "frozenset": "set"}.get(request.last, "list")
    if request.last == "deque":
        frame.container(kind).special = "deque"
    if not request.arguments.positional:
        return (containers.sequence(frame, kind, []),)
    if (
        len(source) == 1
        and isinstance(source[0], Container)
        and kind != "set"
        and (items := containers.positions(frame, source[0])) is not None
    ):
        return (containers.sequence(frame, kind, items),)
    made = containers.collection(frame, kind, _items(request))
    return (containers.sized_like(frame, made, source),)


@model("reorder")
def _reorder(request: LibraryCall) -> Value:
    items = _items(request)
    if request.last == "sorted":
        _compare(request, items)
    made = containers.collection(request.frame, "list", items)
    is_sample = request.api.effect is Effect.RANDOM
    return (containers.sized_like(request.frame, made, () if is_sample else request.subject),)


@model("extreme")
def _extreme(request: LibraryCall) -> Value:
    given = request.arguments.positional
    items = _items(request) if len(given) == 1 else join_all(given)
    _compare(request, items)
    if len(given) > 1 and not traced(items) and "key" not in request.arguments.keywords:
        return operators.binary(request.frame, "add", given[0], given[1])
    return join(items, request.arguments.keywords.get("default", ()))


def _compare(request: LibraryCall, items: Value) -> None:
    frame, key = request.frame, request.arguments.keywords.get("key")
    compared = _each(frame, key, items) if key else items
    firsts = (
        containers.item(frame, atom, (const(0),)) if isinstance(atom, Container) else (atom,)
        for atom in compared
    )
    frame.note_if_traced(Effect.NEEDS_VALUE, join_all(firsts), f"by `{request.last}`")


@model("truth")
def _truth(request: LibraryCall) -> Value:
    request.frame.note_if_traced(Effect.NEEDS_VALUE, _items(request), f"by `{request.last}`")
    return (BOOL,)


@model("sum")
def _sum(request: LibraryCall) -> Value:
    items = _items(request)
    start = request.arguments.get(1, "start") or (INT,)
    coercions.note_coercion(request.frame, items, items, None)
    total = operators.binary(request.frame, "add", start, items) or start
    is_open = any(atom.plain for atom in start) and iteration.may_be_empty(request.subject)
    return shapes.flagged(total, MAYBE_NUMBER) if is_open else total


@model("reduce")
def _reduce(request: LibraryCall) -> Value:
    frame, items = request.frame, _items(request, 1)
    total = frame.container("tuple", "total").rest
    frame.solver.grow(total, request.arguments.get(2) or items)
    frame.solver.grow(total, _each(frame, request.arguments.get(0), frame.peek(total), items))
    return total.value


@model("choose")
def _choose(request: LibraryCall) -> Value:
    return _items(request)


@model("enumerate")
def _enumerate(request: LibraryCall) -> Value:
    pair = containers.sequence(request.frame, "tuple", [COUNTER, _items(request)])
    return _iterator(request.frame, (pair,), request.subject)


@model("zip")
def _zip(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    columns = [iteration.python_elements(frame, value) for value in arguments.positional]
    if arguments.more:
        mixed = join(join_all(columns), iteration.python_elements(frame, arguments.more))
        return _iterator(frame, (containers.collection(frame, "tuple", mixed),))
    return _iterator(frame, (containers.sequence(frame, "tuple", columns),), request.subject)


@model("chain")
def _chain(request: LibraryCall) -> Value:
    sources = join_all(request.arguments.values())
    return _iterator(request.frame, iteration.python_elements(request.frame, sources))


@model("map")
def _map(request: LibraryCall) -> Value:
    columns = [_items(request, index) for index in range(1, len(request.arguments.positional))]
    return _iterator(request.frame, _each(request.frame, request.arguments.get(0), *columns))


@model("filter")
def _filter(request: LibraryCall) -> Value:
    items = _items(request, 1)
    kept = _each(request.frame, request.arguments.get(0), items) or items
    request.frame.note_if_traced(Effect.NEEDS_VALUE, kept, "by `filter`")
    return _iterator(request.frame, items)


@model("iter")
def _iter(request: LibraryCall) -> Value:
    frame, source = request.frame, request.arguments.get(0)
    if source and all(map(iteration.is_dataset, source)) and "first" not in request.api.traits:
        made = frame.instance("dataset_iterator")
        frame.solver.grow(made.cell(iteration.ELEMENT), iteration.elements(frame, source))
        return (made,)
    return _iterator(frame, _items(request))


@model("next")
def _next(request: LibraryCall) -> Value:
    frame, source = request.frame, request.subject
    if any(atom is UNKNOWN or atom is SETTING for atom in source):
        frame.note(Effect.UNKNOWN_CALL, "next")
    default = request.arguments.get(1) if request.receiver is None else ()
    element = iteration.elements(frame, source)
    if any(map(iteration.is_dataset, source)):
        element = shapes.of_any_batch(frame, element)
    return join(element, default)


@model("append")
def _append(request: LibraryCall) -> Value:
    for container in _receivers(request):
        if request.last != "append":
            containers.disorder(request.frame, container)
        value = join_all(request.arguments.positional[-1:])
        containers.add(request.frame, container, value, "uncounted" not in request.api.traits)
        if not _fills_evenly(request.frame, container):
            containers.make_uneven(request.frame, container)
    return (NONE,)


def _fills_evenly(frame: Frame, container: Container) -> bool:
    """Whether this adds to a new list on each trip of a `for` that nothing cuts short."""
    is_new = container.in_loop or container.site[0].repeats
    if not is_new or frame.region.branch or isinstance(frame.loop, ast.While):
        return False
    if not frame.loop or ast.Break not in frame.scope.syntax:
        return True
    return not any(isinstance(node, ast.Break) for node in ast.walk(frame.loop))


@model("extend")
def _extend(request: LibraryCall) -> Value:
    for container in _receivers(request):
        containers.add(request.frame, container, _items(request))
    return (NONE,)


@model("take")
def _take(request: LibraryCall) -> Value:
    frame = request.frame
    target = request.arguments.get(0) if request.last == "shuffle" else request.subject
    operators.overwrite(frame, target)
    taken = join_all(containers.disorder(frame, a) for a in target if isinstance(a, Container))
    if request.last == "sort":
        _compare(request, taken)
    if request.last == "popitem":
        return (containers.sequence(frame, "tuple", [(SETTING,), taken]),)
    return taken if request.last.startswith("pop") else (NONE,)


@model("search")
def _search(request: LibraryCall) -> Value:
    for value in (request.subject, request.arguments.get(0)):
        parts = containers.leaves(request.frame, value)
        request.frame.note_if_traced(Effect.NEEDS_VALUE, parts, f"by `{request.last}`")
    return (scalar(request.api.result),)


@model("copy")
def _copy(request: LibraryCall) -> Value:
    frame = request.frame
    result: Value = ()
    for atom in request.subject:
        if isinstance(atom, Container):
            kind = "list" if request.last == "as_list" else atom.kind
            others = join_all(request.arguments.positional) if request.receiver else ()
            if kind == "dict":
                atom = containers.mapping(frame, containers.entries(frame, atom))
            elif not others and (items := containers.positions(frame, atom)) is not None:
                atom = containers.sequence(frame, kind, items)
            else:
                both = join(containers.contents(frame, atom), iteration.elements(frame, others))
                atom = containers.collection(frame, kind, both)
        elif isinstance(atom, Instance) or traced((atom,)):
            frame.note(Effect.UNKNOWN_CALL, request.name)
            calls.hand_over(frame, (atom,), Effect.ESCAPES)
        result = join(result, (atom,))
    return result


def _pairs(request: LibraryCall) -> list[tuple[Value, Value]]:
    """The entries in the arguments of `dict` or `update`."""
    frame, arguments = request.frame, request.arguments
    pairs: list[tuple[Value, Value]] = [((const(k),), v) for k, v in arguments.keywords.items()]
    if arguments.more_keywords:
        pairs.append(((STR,), arguments.more_keywords))
    for atom in arguments.get(0):
        if isinstance(atom, Container) and atom.kind == "dict":
            pairs += containers.entries(frame, atom)
        else:
            key, value = iteration.unpack(frame, iteration.elements(frame, (atom,)), 2, None)
            pairs.append((key, value))
    return pairs


@model("dict")
def _dict(request: LibraryCall) -> Value:
    if request.last == "Counter":
        return (containers.mapping(request.frame, [((SETTING,), COUNTER)]),)
    return (containers.mapping(request.frame, _pairs(request)),)


@model("defaultdict")
def _defaultdict(request: LibraryCall) -> Value:
    factory = request.arguments.get(0)
    request.frame.container("dict").special = "defaultdict"
    default = _each(request.frame, factory) if factory else ()
    return (containers.mapping(request.frame, [((SETTING,), default)]),)


@model("update")
def _update(request: LibraryCall) -> Value:
    for container in _receivers(request):
        for key, value in _pairs(request):
            containers.store(request.frame, container, key, value, counted=False)
    return (NONE,)


@model("get")
def _get(request: LibraryCall) -> Value:
    frame, key = request.frame, request.arguments.get(0)
    default = request.arguments.get(1) or (() if request.last == "pop" else (NONE,))
    for container in _receivers(request):
        if "changes" in request.api.traits:
            stored = default if request.last == "setdefault" else ()
            containers.store(frame, container, key, stored, counted=False)
    return join(operators.subscript(frame, request.subject, key), default)


@model("view")
def _view(request: LibraryCall) -> Value:
    frame = request.frame
    keys = iteration.elements(frame, request.subject)
    frame.container("tuple").special = "view of a dict"
    values = join_all(containers.contents(frame, atom) for atom in _receivers(request))
    if request.last == "items":
        values = (containers.sequence(frame, "tuple", [keys, values], tag="item"),)
    return (containers.collection(frame, "tuple", keys if request.last == "keys" else values),)


@model("namedtuple")
def _namedtuple(request: LibraryCall) -> Value:
    frame = request.frame
    spelled = request.arguments.get(1, "field_names")
    if isinstance(text := only_constant(spelled), str):
        fields = text.replace(",", " ").split()
    else:
        lists = (containers.positions(frame, a) for a in spelled if isinstance(a, Container))
        fields = [only_constant(item) for item in next(lists, None) or [()]]
    if None in fields:
        return (UNKNOWN,)
    cls = frame.context.objects.get(frame.node)
    if not isinstance(cls, Class):
        cls = frame.context.objects[frame.node] = Class(frame.site, None)
    cls.fields, cls.record_kind = tuple(fields), "namedtuple"
    return (cls,)


@model("replace")
def _replace(request: LibraryCall) -> Value:
    frame, result = request.frame, list[Container]()
    for source in _receivers(request):
        fields = classes.record_fields(source.record) if source.record else ()
        items = [
            request.arguments.keywords.get(name) or frame.read(source.cell(index))
            for index, name in enumerate(fields)
        ]
        result.append(containers.sequence(frame, "tuple", items, tag=source.record))
        result[-1].record = source.record
    return tuple(result)


@model("as_dict")
def _as_dict(request: LibraryCall) -> Value:
    values = join_all(containers.contents(request.frame, atom) for atom in _receivers(request))
    return (containers.mapping(request.frame, [((STR,), values)]),)
