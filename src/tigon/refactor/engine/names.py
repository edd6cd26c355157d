"""Variables, and the modules that imports bring."""

import builtins
from pathlib import Path

from tigon.refactor import knowledge
from tigon.refactor.engine import calls, containers
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Arguments, Cell, ProjectModule
from tigon.refactor.engine.record import Call, Context, Via
from tigon.refactor.engine.values import UNKNOWN, UNREADABLE, Library, Value, join, library
from tigon.refactor.knowledge import Effect
from tigon.refactor.source.scopes import Scope

MAX_NAME_PARTS = 8
STAR_IMPORTS = "*"
COMPREHENSION = "for "  # a prefix that keeps a comprehension's variables apart

_BUILTINS = {*dir(builtins), "__file__", "get_ipython", "display", "exit", "quit"}


def load(frame: Frame, name: str) -> Value:
    """The value of a variable: a local, or one of an outer function, the module or `builtins`."""
    scope = frame.scope
    value = frame.locals.get(name)
    if frame.unmergeable and name in frame.unmergeable:
        control, problem = frame.unmergeable[name]
        frame.note(Effect.BAD_CONTROL, f"`{name}` {problem}", control.certainty)
    if value is not None and name not in scope.shared:
        return value
    if cell := frame.context.globals.get(name) if scope.kind == "function" else None:
        return containers.mark_arrays(frame.read(cell), passed=False)
    if scope.kind == "lambda" and (captured := _comprehension_variable(frame, name)):
        return frame.peek(captured)
    owner = _owner(scope, name)
    if owner is scope and value is None:
        frame.missed.add(name)
        if scope.kind == "module" and name in _BUILTINS and name not in scope.shared:
            return library_member(frame, "builtins", name)
        if scope.kind == "class" and scope.parent is not None:
            owner = _owner(scope.parent, name)
    context = _context_of(frame, owner)
    if owner.kind == "module":
        if scope.kind == "function" and name in owner.bindings:
            frame.context.globals[name] = context.variable(name)
        found = _global(frame, context, name, set())
        if found is None:
            found = library_member(frame, "builtins", name) if name in _BUILTINS else ()
    elif owner is scope and name not in scope.shared:
        return ()
    else:
        found = frame.read(context.variable(name))
    # A function around this one may be the one that is staged, and was passed the array.
    is_global = owner is not scope and owner.kind == "module"
    return containers.mark_arrays(found, passed=False) if is_global else found


def store(frame: Frame, name: str, value: Value) -> None:
    scope = frame.scope
    if frame.unmergeable:
        frame.unmergeable.pop(name, None)
    if scope.declared and name in scope.declared and scope.kind != "module":
        frame.write(_context_of(frame, _owner(scope, name)).variable(name), value)
        return
    frame.locals[name] = value
    if scope.kind == "module" or (scope.has_inner_functions and scope.kind != "class"):
        frame.write(frame.context.variable(name), value)


def import_module(frame: Frame, name: str, level: int = 0) -> Value:
    """The module that a dotted name ends at. The packages on the way run too."""
    project, importer = frame.solver.project, frame.scope.module
    parts = name.split(".") if name else []
    if not level and project.find(importer, parts[0]) is None:
        return (library(knowledge.fully_canonical(name)),)
    value: Value = ()
    for count in range(0 if level else 1, len(parts) + 1):
        place = project.find(importer, ".".join(parts[:count]), level)
        value = (UNKNOWN,) if place is None else _run_module(frame, place)
    return value


def library_member(frame: Frame, parent: str, name: str) -> Value:
    if known := frame.solver.library_members.get((parent, name)):
        return known
    dotted = knowledge.canonical(f"{parent}.{name}")
    api = knowledge.lookup(dotted)
    if api is not None and api.attribute:
        return calls.interpret_library(calls.LibraryCall(frame, dotted, api, Arguments([]), None))
    member = library(dotted) if dotted.count(".") < MAX_NAME_PARTS else UNKNOWN
    return frame.solver.library_members.setdefault((parent, name), (member,))


def module_member(frame: Frame, module: ProjectModule, name: str) -> Value:
    found = _member(frame, module, name, set())
    if not found and (place := frame.solver.project.child(module.place, name)):
        return _run_module(frame, place)
    return containers.mark_arrays(found or (), passed=False)


def module_variable(frame: Frame, module: ProjectModule, name: str) -> Cell | None:
    source = frame.solver.project.module_at(module.place)
    if source is None or source.scope is None:
        return None
    return frame.solver.module_context(source.scope).variable(name)


def _run_module(frame: Frame, place: Path) -> Value:
    source = frame.solver.project.module_at(place)
    if source is not None and source.scope is None:
        return (UNREADABLE,)
    if source is not None and source.scope is not None:
        callee, caller = frame.solver.module_context(source.scope), frame.context
        region = frame.region._replace(via=Via.IMPORT, loop=None)
        caller.calls[frame.node, callee] = Call(caller, callee, frame.node, region, {})
        frame.solver.update(callee)
    return (frame.solver.intern(ProjectModule, place),)


def _member(frame: Frame, module: ProjectModule, name: str, seen: set[Context]) -> Value | None:
    source = frame.solver.project.module_at(module.place)
    if source is None or source.scope is None:
        return None
    return _global(frame, frame.solver.module_context(source.scope), name, seen)


def _global(frame: Frame, context: Context, name: str, seen: set[Context]) -> Value | None:
    """None when the module has no such name."""
    cell = context.variable(name)
    if name in context.scope.bindings or name in context.scope.shared or cell.value:
        return frame.read(cell)
    if name not in _BUILTINS:
        frame.peek(cell)
    if STAR_IMPORTS not in context.scope.bindings or context in seen:
        return None
    seen.add(context)
    exact: Value | None = None
    guesses: Value = ()
    for source in frame.peek(context.variable(STAR_IMPORTS)):
        if isinstance(source, ProjectModule):
            if (found := _member(frame, source, name, seen)) is not None:
                exact = found
        elif name not in _BUILTINS:
            if isinstance(source, Library):
                guesses = join(guesses, library_member(frame, source.name, name))
            else:
                guesses = join(guesses, (UNREADABLE if source is UNREADABLE else UNKNOWN,))
    return exact if exact is not None else guesses or None


def _owner(scope: Scope, name: str) -> Scope:
    owner = scope.owners.get(name)
    if owner is None:
        owner = scope.owners[name] = scope.owner_of(name)
    return owner


def _context_of(frame: Frame, scope: Scope) -> Context:
    context = frame.context
    while context.scope is not scope and context.parent is not None:
        context = context.parent
    return context


def _comprehension_variable(frame: Frame, name: str) -> Cell | None:
    context = frame.context
    while context.scope.kind == "lambda" and context.parent is not None:
        context = context.parent
        if cell := context.variables.get(COMPREHENSION + name):
            return cell
    return None
