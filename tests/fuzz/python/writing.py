"""Fills the holes of templates with other templates, chosen at random."""

import dataclasses
import itertools
import re
import textwrap

from .grammar import KINDS, topics

_HOLE = re.compile(rf"\$(=?(?:{KINDS})|real|digit|result|mixed)\b")
_BLOCK = re.compile(r"\$(block|staged)")
_CHOICE = re.compile(r"<<(.*?)>>(?!>)")
_DECLARATION = re.compile(rf"\b(\w+):({KINDS})\b")
_NEW_NAME = re.compile(r"\b([a-z]+)_\b")

_SELDOM = 0.015  # The weight of a template that the manual says is refused.
_TOPICAL = 0.7  # How often a hole is filled from the program's own topics, if they can fill it.
_MAX_NESTING = 2
# What stands in a hole when no name does.
_LEAVES = {
    "scalar": "tg.asarray($real)",
    "index": "tg.asarray($digit)",
    "float": "$setting",
    "int": "$count",
    "setting": "$real",
    "count": "$digit",
    "text": "<<'fast'|'slow'>>",
    "test": "$scalar <<<|>|<=|>=>> $real",
    "flag": "$setting > $real",
}
_ASSIGNABLE = ("vector", "scalar", "float", "int")


@dataclasses.dataclass
class Scope:
    """What the code at one point of a program may use."""

    names: dict[str, str] = dataclasses.field(default_factory=dict)  # The kind of each.
    assignable: tuple[str, ...] = ()
    result: str | None = None
    is_staged: bool = False  # Whether tensors may decide that this code runs.
    in_loop: bool = False
    nesting: int = 0

    def inner(self, **changes):
        return dataclasses.replace(self, names=dict(self.names), **changes)

    def declare(self, name, kind, is_assignable):
        self.names[name] = kind
        if is_assignable and kind in _ASSIGNABLE:
            self.assignable += (name,)

    def offers(self):
        found = {*self.names.values(), *[f"={self.names[name]}" for name in self.assignable]}
        if self.result:
            found |= {"result", "mixed"}
        return found | {"loop"} if self.in_loop else found


class Writer:
    """Writes the parts of one program, and gathers the setup that they need."""

    def __init__(self, random, chosen):
        self.random, self.setups = random, {}
        self._open = list(chosen)  # A topic is closed to its own setup, or that might never end.
        self._numbers = itertools.count(1)

    def lines(self, text, scope):
        """Fill a template of whole lines. What it declares without indentation joins `scope`."""
        written, scopes = [], [(0, scope)]
        for line in filter(str.strip, self._instance(text).splitlines()):
            code = line.lstrip()
            indent = len(line) - len(code)
            while indent < scopes[-1][0]:
                scopes.pop()
            here = scopes[-1][1]
            if block := _BLOCK.fullmatch(code):
                inner = here.inner(nesting=here.nesting + 1)
                inner.is_staged |= block[1] == "staged"
                filled = self.statements(inner, self.random.choice([1, 1, 1, 2]))
            else:
                filled = self._fill(
                    _DECLARATION.sub(r"\1", code), here, self.random.choice([1, 1, 2])
                )
                if code.endswith(":"):
                    scopes.append((indent + 1, _scope_under(code, here)))
                for name, kind in _DECLARATION.findall(code):
                    scopes[-1][1].declare(name, kind, is_assignable=not code.startswith("for "))
            written.append(textwrap.indent(filled, " " * indent))
        return "\n".join(written)

    def statements(self, scope, number):
        written = []
        for _ in range(number):
            template = self._choose("statement", scope)
            was_staged = scope.is_staged
            scope.is_staged |= template.is_branching
            written.append(self.lines(template.text, scope))
            # What follows a jump runs only if that was not taken.
            may_jump = re.search(r"\b(return|break|continue)\b", written[-1])
            scope.is_staged = was_staged or (bool(may_jump) and "def " not in template.text)
        return "\n".join(written)

    def _instance(self, text):
        number = next(self._numbers)
        text = _CHOICE.sub(lambda found: self.random.choice(found[1].split("|")), text)
        return _NEW_NAME.sub(rf"\g<1>{number}", text)

    def _fill(self, text, scope, depth):
        targets = {}  # Within a line, `$=scalar` is one name.

        def filling(found):
            hole = found[1]
            if hole == "real":
                return (
                    f"({self.random.choice([-1, 1, 1]) * self.random.randrange(1, 150) / 101:.2})"
                )
            if hole == "digit":
                return str(self.random.randrange(1, 5))
            if hole == "result":
                return scope.result
            if hole == "mixed":
                return hole
            if hole.startswith("="):
                names = [name for name in scope.assignable if scope.names[name] == hole[1:]]
                return targets.setdefault(hole, self.random.choice(names))
            return f"({self._expression(hole, scope, depth)})"

        return _HOLE.sub(filling, text)

    def _expression(self, kind, scope, depth):
        if depth > 0 and self.random.random() < 0.8:
            template = self._choose(kind, scope)
            inner = scope.inner(is_staged=True) if template.is_branching else scope
            return self._fill(self._instance(template.text), inner, depth - 1)
        names = [name for name, its_kind in scope.names.items() if its_kind == kind]
        if names:
            return self.random.choice(names)
        return self._fill(self._instance(_LEAVES[kind]), scope, 0)

    def _choose(self, kind, scope):
        offers = scope.offers()

        def usable(names):
            found = [t for name in names for t in topics()[name].templates.get(kind, ())]
            if scope.nesting >= _MAX_NESTING:
                found = [t for t in found if not _BLOCK.search(t.text)]
            return [t for t in found if t.needs <= offers]

        def weight(template):
            is_misplaced = template.group == "unconditional" and scope.is_staged
            return _SELDOM if is_misplaced or template.group == "rare" else 1

        own = usable(self._open)
        is_topical = self.random.random() < _TOPICAL * min(1, sum(map(weight, own)))
        candidates = own if is_topical else usable(["core"])
        (template,) = self.random.choices(candidates, list(map(weight, candidates)))
        self._set_up(template.topic)
        return template

    def _set_up(self, name):
        if name in self._open and name not in self.setups:
            self._open.remove(name)
            # Its functions may be called from anywhere.
            scope = Scope(is_staged=True, nesting=_MAX_NESTING - 1)
            self.setups[name] = self.lines(topics()[name].setup, scope)
            self._open.append(name)


def _scope_under(header, scope):
    if header.startswith("def "):
        return scope.inner(assignable=(), result=None, in_loop=False)
    return scope.inner(in_loop=scope.in_loop or header.startswith(("for ", "while ")))
