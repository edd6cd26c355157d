"""The state that a function can reach: variables and Python values, each by its path."""

import functools
import io
import itertools
import os
import sys
import types
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .frameworks import kind_of
from .values import PLAIN

MAX_OBJECTS = 20_000
MAX_ITEMS = 512  # of one container; half from each end

_SAMPLE = 65_536  # elements of an array that are checked for a change
_MISSING = object()


class ReachableState:
    """A walk from a function and its arguments, through the names that the user's code mentions.

    Of a library's objects, only the variables and layers are entered.
    """

    def __init__(self, root: str, function: Any, arguments: Mapping[str, Any]) -> None:
        self._root = root
        self._names = {"__call__", "__enter__", "__exit__", "__getitem__", "call", "build"}
        known = -1
        while known != len(self._names):  # code found late may name an attribute passed over
            known = len(self._names)
            self.variables: dict[str, Any] = {}
            self.values: dict[str, Any] = {}
            self.files: list[Any] = []
            self._bindings: list[tuple[str, Callable[[], Any], Any]] = []
            self._seen: dict[int, Any] = {}
            self._pending = deque([*arguments.items(), ("", function)])
            while self._pending and len(self._seen) < MAX_OBJECTS:
                self._visit(*self._pending.popleft())
        self._seen.clear()
        self._pending.clear()
        self._marks = {path: _mark(value) for path, value in self.values.items()}

    def changes_since(self, earlier: "ReachableState") -> dict[str, Any]:
        """The Python values that are new or not as they were."""
        return {
            path: self.values[path]
            for path, mark in self._marks.items()
            if not _same(mark, earlier._marks.get(path, _MISSING))
        }

    def watcher(self) -> Callable[[], list[str]]:
        """A quick test for globals, closure variables and attributes that have new values."""
        bindings = self._bindings
        return lambda: [path for path, read, value in bindings if not _same(read(), value)]

    def _visit(self, path: str, value: Any) -> None:
        kind = kind_of(value)
        if type(value) in PLAIN or kind in ("tf", "tigon", "array", "composite"):
            self.values[path] = value
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            if kind == "variable":
                self.variables[path] = value
            else:
                self._enter(path, value)

    def _enter(self, path: str, value: Any) -> None:
        if isinstance(value, types.FunctionType):
            self._function(value)
        elif isinstance(value, types.MethodType):
            self._pending += [(path, value.__self__), (path, value.__func__)]
        elif isinstance(value, staticmethod | classmethod):
            self._pending.append((path, value.__func__))
        elif isinstance(value, property):
            self._pending += [(path, part) for part in (value.fget, value.fset) if part]
        elif isinstance(value, functools.partial):
            self._pending += [(path, value.func), (f"{path}.args", value.args)]
            self._pending.append((f"{path}.keywords", value.keywords))
        elif isinstance(value, list | tuple | deque | dict | set):
            self._items(path, value)
        elif isinstance(value, io.IOBase):
            self.files.append(value)
        elif isinstance(value, types.ModuleType):
            if self._is_users(vars(value).get("__file__")):
                self._attributes(f"{path}.", vars(value), self._names)
        elif isinstance(value, type):
            for base in filter(self._is_users_class, value.__mro__):
                self._attributes(f"{base.__name__}.", vars(base), self._names)
        else:
            self._object(path, value)

    def _function(self, function: types.FunctionType) -> None:
        code, own = function.__code__, vars(function)
        if "__wrapped__" in own:
            self._pending.append(("", own["__wrapped__"]))
        self._attributes(f"{function.__name__}.", own, self._names)
        if not self._is_users(code.co_filename):
            return
        names = _names_in(code)
        self._names |= names
        self._attributes("", function.__globals__, names)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._bind(f"{code.co_name}:{name}", functools.partial(_contents, cell))
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._pending += [(f"{code.co_name}:default {i}", d) for i, d in enumerate(defaults)]

    def _items(self, path: str, container: Any) -> None:
        self._bind(f"len({path})", container.__len__)
        if isinstance(container, set):
            return
        items: Any = container.items() if isinstance(container, dict) else container
        head = list(itertools.islice(enumerate(items), MAX_ITEMS // 2))
        tail = zip(range(len(container) - 1, len(head) - 1, -1), reversed(items), strict=False)
        for index, item in (*head, *itertools.islice(tail, MAX_ITEMS // 2)):
            if isinstance(container, dict):
                label = repr(item[0]) if type(item[0]) in PLAIN else f"item {index}"
                self._bind(f"{path}[{label}]", functools.partial(container.get, item[0], _MISSING))
            else:
                self._pending.append((f"{path}[{index}]", item))

    def _object(self, path: str, value: Any) -> None:
        cls = type(value)
        self._pending.append((path, cls))
        own = getattr(value, "__dict__", None)
        if not isinstance(own, dict):
            own = {
                name: getattr(value, name)
                for base in filter(self._is_users_class, cls.__mro__)
                for name, slot in vars(base).items()
                if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name)
            }
        if "__wrapped__" in own:  # a staged function
            self._pending.append((path, own["__wrapped__"]))
            return
        self._attributes(f"{path}.", own, self._names)
        for name in ("variables", "layers", "state", "trainable"):
            base = next((base for base in cls.__mro__ if name in vars(base)), None)
            if base and not self._is_users_class(base) and _is_framework(base):
                try:
                    self._pending.append((f"{path}.{name}", getattr(value, name)))
                except Exception:  # a model that is not built yet
                    continue

    def _attributes(self, prefix: str, owner: Mapping[str, Any], names: Iterable[str]) -> None:
        for name in sorted(owner.keys() & names):
            self._bind(prefix + name, functools.partial(owner.get, name, _MISSING))

    def _bind(self, path: str, read: Callable[[], Any]) -> None:
        value = read()
        self._pending.append((path, value))
        if type(value) in PLAIN or kind_of(value) in ("tf", "tigon", "array"):
            self._bindings.append((path, read, value))

    def _is_users_class(self, cls: type) -> bool:
        return self._is_users(getattr(sys.modules.get(cls.__module__), "__file__", None))

    def _is_users(self, file: object) -> bool:
        return isinstance(file, str) and is_users_file(self._root, file)


def position(file: Any) -> int | None:
    try:
        file.flush()
        return int(file.tell())
    except Exception:  # closed, or a pipe
        return None


@functools.cache
def is_users_file(root: str, file: str) -> bool:
    inside = os.path.realpath(file).startswith(os.path.join(root, ""))
    is_library = "site-packages" in file or os.path.dirname(file) == os.path.dirname(__file__)
    return inside and not is_library and not file.startswith("<")


def _is_framework(cls: type) -> bool:
    return cls.__module__.startswith(("tensorflow.", "keras.", "tf_keras.", "tigon."))


def _names_in(code: types.CodeType) -> set[str]:
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= _names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():  # for `getattr`
            names.add(constant)
    return names


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _mark(value: Any) -> Any:
    """Something that is no longer the same once the value has changed."""
    if kind_of(value) == "array" and value.ndim:
        return zlib.crc32(value.flat[:: value.size // _SAMPLE + 1].tobytes())
    return value


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in PLAIN and a == b)
