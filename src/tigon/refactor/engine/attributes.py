"""Reading and writing attributes."""

from tigon.refactor import knowledge
from tigon.refactor.engine import calls, classes, containers, names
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
    Super,
    Wrapper,
)
from tigon.refactor.engine.record import Certainty
from tigon.refactor.engine.values import (
    NONE,
    OBJECT,
    SETTING,
    STR,
    UNKNOWN,
    Atom,
    Library,
    Opaque,
    Tensor,
    Value,
    const,
    join,
    join_all,
    library,
    tensor,
)
from tigon.refactor.knowledge import Effect
from tigon.refactor.knowledge.keras import VARIABLE_ATTRIBUTES

MEMBERS = "<members>"  # the cell that stands for which variables and layers a module holds
_MODULES = ("layer", "module")
_NAMES = ("__name__", "__qualname__", "__doc__", "__module__")


def load(frame: Frame, value: Value, name: str) -> Value:
    if len(value) == 1:
        return _load(frame, value[0], name)
    return join_all([_load(frame, atom, name) for atom in value])


def store(frame: Frame, value: Value, name: str, new: Value) -> None:
    for atom in value:
        if isinstance(atom, Instance):
            _store_on_instance(frame, atom, name, new)
        elif isinstance(atom, (Class, Closure, Wrapper)):
            frame.fill(atom, name, ())
            frame.write(atom.cell(name), new)
        elif isinstance(atom, ProjectModule):
            if cell := names.module_variable(frame, atom, name):
                frame.write(cell, new)
        elif atom is not NONE:
            frame.write_opaque(atom, f".{name}", new)
            containers.may_change(frame, (atom,))
            if isinstance(atom, Library):
                frame.note(Effect.PATCHES, subject=name)
            elif name == "trainable":  # of a variable, or of a layer that we cannot see
                frame.write(frame.solver.library_state("trainable"), ())


def library_member(frame: Frame, role: str, receiver: Atom, name: str) -> Value:
    member = f"<{role}>.{name}"
    api = knowledge.lookup(member)
    if api is None:
        return ()
    if api.attribute:
        request = calls.LibraryCall(frame, member, api, Arguments([]), receiver)
        return calls.interpret_library(request)
    return (frame.bound(library(member), receiver),)


def _load(frame: Frame, atom: Atom, name: str) -> Value:
    """The attribute `name` of one thing that a value may be."""
    if type(atom) is Library:
        return names.library_member(frame, atom.name, name)
    if isinstance(atom, Instance):
        return _load_from_instance(frame, atom, name)
    if type(atom) is Opaque:
        frame.read(frame.solver.library_state(".*"))
        return join((atom,), frame.read(frame.solver.library_state(f".{name}")))
    if type(atom) is Tensor:
        if atom.kind == "nest" and f"<nest>.{name}" not in knowledge.TABLE:
            return (tensor("nest", flags=atom.flags & ~OBJECT),)
        role = atom.kind if atom.kind in ("array", "nest") else "tensor"
        if member := library_member(frame, role, atom, name):
            return member
        if atom.kind == "dense":  # an attribute that was put on a tensor does not enter a graph
            frame.note(Effect.TESTS_MODE, f".{name}", Certainty.POSSIBLE)
        return (UNKNOWN,)
    if name == "__dict__":
        calls.hand_over(frame, (atom,), Effect.REFLECTS)
    if type(atom) is ProjectModule:
        return names.module_member(frame, atom, name)
    if type(atom) is Container:
        return _load_from_container(frame, atom, name)
    if type(atom) is Super:
        return _load_from_super(frame, atom, name)
    if name in _NAMES and not (name == "__doc__" and atom.is_function):
        return (STR,)
    if isinstance(atom, Class):
        return _load_from_class(frame, atom, name)
    if isinstance(atom, (Bound, Closure, Wrapper)):
        return _load_from_function(frame, atom, name)
    return library_member(frame, "str", atom, name) if atom.plain else ()


def _load_from_instance(frame: Frame, instance: Instance, name: str) -> Value:
    cls = instance.cls
    if name == "__class__":
        return (cls or SETTING,)
    if name == "__dict__":
        return (instance_dict(frame, instance),)
    own = frame.read(instance.cell(name))
    if dynamic := frame.read(instance.rest):
        own = join(own, dynamic)
    if cls is not None:
        unmarked = containers.mark_arrays(own, passed=False)
        if unmarked is not own and not _may_hold_arguments(instance):
            own = unmarked
        shared = classes.class_attribute(frame, cls.order, name)
        if shared is not None:
            return join(own, _run_properties(frame, classes.bind(frame, shared, instance, cls)))
        if classes.stores(cls, name) and name != "built":
            return own
        if not own and (fallback := classes.own_method(frame, instance, "__getattr__")):
            return calls.call_with(frame, fallback, (const(name),))
    return join(own, _inherited(frame, instance, name, required=not own))


def _may_hold_arguments(instance: Instance) -> bool:
    """Whether it is made by a function that is passed arrays."""
    given = (atom for value in instance.site[0].parameters.values() for atom in value)
    return any(getattr(atom, "kind", "") in ("array", "tuple", "list", "dict") for atom in given)


def _inherited(frame: Frame, instance: Instance, name: str, required: bool = True) -> Value:
    if instance.role == "namespace":
        return ()
    if instance.role and (member := library_member(frame, instance.role, instance, name)):
        return member
    return classes.inherited(frame, instance, name) if required else ()


def instance_dict(frame: Frame, instance: Instance) -> Container:
    """`vars(instance)`: what is stored through it may turn up as any attribute."""
    view = frame.container("dict", instance)
    instance.traits.add("reflected")
    containers.set_length(frame, view, None)
    view.rest, view.cells = instance.rest, instance.cells
    frame.solver.grow(view.keys, (STR,))
    return view


def _load_from_class(frame: Frame, cls: Class, name: str) -> Value:
    found = classes.class_attribute(frame, cls.order, name)
    if found is not None:
        return classes.bind(frame, found, cls, cls)
    if name in ("_fields", "__bases__", "__mro__"):
        return (SETTING,)
    return (UNKNOWN,) if any(isinstance(entry, Library) for entry in cls.order) else ()


def _load_from_super(frame: Frame, proxy: Super, name: str) -> Value:
    receiver = proxy.receiver
    cls = receiver.cls if isinstance(receiver, Instance) else receiver
    if not isinstance(cls, Class) or proxy.after not in cls.order:
        return (UNKNOWN,)
    later = cls.order[[*cls.order].index(proxy.after) + 1 :]
    found = classes.class_attribute(frame, later, name)
    if found is not None:
        return _run_properties(frame, classes.bind(frame, found, receiver, cls))
    if isinstance(receiver, Instance) and (member := _inherited(frame, receiver, name)):
        return member
    return (library(f"builtins.object.{name}"),)


def _load_from_container(frame: Frame, container: Container, name: str) -> Value:
    if (record := container.record) is not None:
        fields = classes.record_fields(record)
        if name in fields:
            found = containers.item(frame, container, (const(fields.index(name)),))
            return containers.mark_arrays(found, passed=True)
        if shared := classes.class_attribute(frame, record.order, name):
            return _run_properties(frame, classes.bind(frame, shared, container, record))
    return library_member(frame, container.kind, container, name)


def _load_from_function(frame: Frame, atom: Bound | Closure | Wrapper, name: str) -> Value:
    function = atom.function if isinstance(atom, Bound) else atom
    if not isinstance(function, Object):
        return (UNKNOWN,)
    if isinstance(function, Wrapper):
        if function.kind == "property" and name in ("setter", "deleter"):
            return (frame.bound(library(f"<property>.{name}"), function),)
        if function.kind == "staged":
            function.graph_use = frame.site
            if name == "get_concrete_function":
                return (frame.bound(library("<staged>.get_concrete_function"), atom),)
            return frame.peek(function.rest) if name == "python_function" else (SETTING,)
        if function.kind == "command":
            return (library(f"click.{name}"),)
    # A staged function has other attributes, unless the program itself has stored this one.
    if name.startswith("__") or name not in function.site[0].scope.module.stored_attributes:
        calls.hand_over(frame, (atom,))
    return frame.read(function.cell(name)) or (UNKNOWN,)


def _run_properties(frame: Frame, value: Value) -> Value:
    result: Value = ()
    for atom in value:
        if isinstance(atom, Bound) and _is_property(atom.function):
            result = join(result, calls.call_with(frame, (atom,)))
        else:
            result = join(result, (atom,))
    return result


def _is_property(atom: Atom) -> bool:
    return isinstance(atom, Wrapper) and atom.kind == "property"


def _is_tracked(atom: Atom) -> bool:
    return getattr(atom, "kind", "") == "variable" or getattr(atom, "role", "") in _MODULES


def _store_on_instance(frame: Frame, instance: Instance, name: str, new: Value) -> None:
    cls = instance.cls
    for shared in (cls and classes.class_attribute(frame, cls.order, name)) or ():
        if (
            isinstance(shared, Wrapper)
            and _is_property(shared)
            and (setter := frame.peek(shared.cell("setter")))
        ):
            calls.call_with(frame, setter, (instance,), new)
            return
    if instance.role == "optimizer" and name in VARIABLE_ATTRIBUTES:
        frame.note(Effect.UPDATES_VARIABLE)
        if any(atom is UNKNOWN or calls.is_followed_callable(atom) for atom in new):  # a schedule
            frame.write(frame.solver.library_state("optimizer"), ())
        return
    frame.write(instance.cell(name), new)
    if name in ("__class__", "__dict__"):
        calls.hand_over(frame, (instance,), Effect.ESCAPES)
    if instance.role in _MODULES and any(map(_is_tracked, new)):
        frame.write(instance.cell(MEMBERS), (), counted=False)
    if instance.role == "layer" and name == "trainable":
        frame.write(frame.solver.library_state("trainable"), ())
    elif instance.role and cls is None and name not in ("stop_training", "built"):
        frame.write(frame.solver.library_state(instance.role), ())
