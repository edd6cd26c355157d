"""Classes: method resolution, and how many instances of each we tell apart."""

from collections.abc import Iterator, Sequence

from tigon.refactor import knowledge
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Class, Closure, Instance, Wrapper
from tigon.refactor.engine.solver import is_small
from tigon.refactor.engine.values import UNKNOWN, UNREADABLE, Atom, Library, Value, join, library
from tigon.refactor.knowledge.python import INERT_BASES

# Instances of a class beyond this many are merged with the last. A large program keeps only one.
MAX_INSTANCES = 4

UNKNOWN_BASE, UNREADABLE_BASE = library("<unknown>"), library("<unreadable>")

Order = Sequence[Class | Library]


def set_bases(frame: Frame, cls: Class, bases: Value) -> None:
    frame.solver.grow(cls.rest, bases)
    lines: list[Order] = []
    for base in cls.rest.value:
        if isinstance(base, Class):
            frame.peek(base.rest)
            lines.append([entry for entry in base.order if entry is not cls])
        elif isinstance(base, Library):
            lines.append([] if base.name in INERT_BASES else [base])
        else:
            lines.append([UNREADABLE_BASE if base is UNREADABLE else UNKNOWN_BASE])
    # Keeping each class's last place puts it after all its subclasses, as Python does.
    flat = [entry for line in lines for entry in line]
    order = (cls, *reversed(dict.fromkeys(reversed(flat))))
    if order != cls.order:
        cls.order = order
        frame.solver.wake(cls.rest)


def library_base(cls: Class) -> tuple[Library, knowledge.Api] | None:
    for entry in cls.order:
        if (
            isinstance(entry, Library)
            and (api := knowledge.lookup(entry.name))
            and api.model in ("make", "layer")
        ):
            return entry, api
    return None


def instantiate(frame: Frame, cls: Class) -> Instance:
    key = (frame.node, cls)
    instance = frame.context.objects.get(key)
    if not isinstance(instance, Instance):
        if len(cls.instances) < (MAX_INSTANCES if is_small(frame.scope) else 1):
            cls.instances.append(Instance(frame.site, frame.in_loop, cls, None))
        else:
            cls.instances[-1].traits.add("merged")
        instance = frame.context.objects[key] = cls.instances[-1]
    if instance.role is None and (base := library_base(cls)):
        instance.made_by, instance.role = base[0].name, base[1].result
        instance.traits |= base[1].traits
    return instance


def defines(cls: Class | None, name: str) -> bool:
    for entry in cls.order if cls else ():
        if isinstance(entry, Class) and _binds(entry, name):
            return True
    return False


def defined_names(cls: Class | None) -> list[str]:
    scopes = (entry.scope for entry in _users(cls.order if cls else ()))
    return list(dict.fromkeys(name for scope in scopes if scope for name in scope.bindings))


def stores(cls: Class | None, name: str) -> bool:
    """Whether some method assigns an attribute of that name."""
    for entry in cls.order if cls else ():
        if isinstance(entry, Class) and entry.scope and name in entry.scope.stored_attributes:
            return True
    return False


def record_kind(cls: Class) -> str | None:
    for entry in cls.order:
        if isinstance(entry, Class) and entry.record_kind:
            return entry.record_kind
    return None


def record_fields(cls: Class) -> tuple[str, ...]:
    fields: tuple[str, ...] = ()
    for entry in reversed(cls.order):
        if isinstance(entry, Class) and entry.record_kind:
            fields = tuple(dict.fromkeys(fields + entry.fields)) if fields else entry.fields
    return fields


def class_attribute(frame: Frame, order: Order, name: str) -> Value | None:
    """None when no class of the user's has it."""
    for entry in order:
        if isinstance(entry, Class):
            if _binds(entry, name):
                return frame.read(entry.cell(name))
            frame.peek(entry.rest)
    return None


def bind(frame: Frame, value: Value, receiver: Atom, cls: Atom | None) -> Value:
    """Class attributes as `receiver` sees them. Properties are left for the caller to run."""
    result: Value = ()
    for atom in value:
        kind = atom.kind if isinstance(atom, Wrapper) else None
        if kind == "classmethod" and cls is not None:
            atom = frame.bound(atom, cls)
        elif (
            isinstance(atom, (Closure, Wrapper))
            and receiver is not cls
            and kind not in ("staticmethod", "partial")
        ):
            atom = frame.bound(atom, receiver)
        result = join(result, (atom,)) if result else (atom,)
    return result


def own_method(frame: Frame, instance: Instance, name: str) -> Value:
    """A method that the user wrote."""
    found = instance.cls and class_attribute(frame, instance.cls.order, name)
    return bind(frame, found, instance, instance.cls) if found else ()


def method(frame: Frame, instance: Instance, name: str) -> Value:
    if defines(instance.cls, name):
        return own_method(frame, instance, name)
    return inherited(frame, instance, name)


def inherited(frame: Frame, instance: Instance, name: str) -> Value:
    """A member that comes from a library, not yet read or called."""
    member = f"<{instance.role}>.{name}"
    if instance.role and knowledge.lookup(member):
        return (frame.bound(library(member), instance),)
    order = instance.cls.order if instance.cls else ()
    if UNREADABLE_BASE in order:
        return (UNREADABLE,)
    foreign = instance.role or any(isinstance(entry, Library) for entry in order)
    return (UNKNOWN,) if foreign else ()


def _users(order: Order) -> Iterator[Class]:
    return (entry for entry in order if isinstance(entry, Class))


def _binds(cls: Class, name: str) -> bool:
    return name in cls.cells or (cls.scope is not None and name in cls.scope.bindings)
