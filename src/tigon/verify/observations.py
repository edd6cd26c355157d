"""What the first run showed about one function, and what follows from that."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tigon.refactor.engine import values
from tigon.refactor.facts.signatures import Signature, Spec, TupleSignature
from tigon.refactor.knowledge.numpy import DTYPES
from tigon.refactor.source.scopes import Scope, dotted_name
from tigon.verify.records import Json, TrialRun

_MANY = 64  # forms of one argument, at which the probe stops counting


@dataclass(frozen=True)
class Observations:
    calls: int
    arguments: dict[str, list[Json]]  # the distinct forms of each, `self` aside
    always_passed: frozenset[str]
    always_tensors: bool  # whether each call passed a tensor
    returns_tensors: bool  # and nothing else but None
    framework: str | None
    changing: list[str]
    draws: bool
    foreign: list[str] | None  # calls of libraries whose effects are not known; None if not seen

    @property
    def has_few_python_values(self) -> bool:
        """Whether most calls would find a trace for their Python arguments."""
        counts = [
            len({repr(_python_values(form)) for form in forms}) for forms in self.arguments.values()
        ]
        return max(counts, default=0) < _MANY and 4 * math.prod(counts) <= self.calls

    def signature(self, scope: Scope) -> Signature | None:
        """One that covers all the calls, if their shapes vary and they pass nothing else."""
        names = [name for name in scope.positional if name != scope.receiver]
        passed = names[: len(self.arguments)]
        if set(passed) != self.arguments.keys() or set(passed) != self.always_passed:
            return None
        if scope.node.args.vararg or scope.node.args.kwarg or scope.node.args.kwonlyargs:
            return None
        if "classmethod" in map(dotted_name, scope.node.decorator_list):
            return None  # TensorFlow would count `cls`
        if scope.name == "call" and passed != names:
            return None  # Keras passes `training` and `mask` when it sees fit
        specs = [_spec(self.arguments[name]) for name in passed]
        varies = any(len(self.arguments[name]) > 1 for name in passed)
        found = [spec for spec in specs if spec is not None]
        return found if varies and len(found) == len(specs) else None

    def abstract_arguments(self) -> dict[str, values.Value]:
        """The arguments, as the analysis describes values."""
        flags = values.TIGON if self.framework == "tigon" else 0
        return {
            name: values.join_all((_atom(form, flags),) for form in forms)
            for name, forms in self.arguments.items()
        }

    def sentences(self) -> Iterator[str]:
        for name, forms in self.arguments.items():
            yield f"`{name}` is {_described(forms)}"
        if self.calls and self.returns_tensors:
            yield "it returns only tensors or None"
        if self.changing:
            yield f"{_listed(self.changing)} changed between calls"
        elif self.calls > 1:
            yield "no global, closure variable or attribute that it names changed between calls"
        if self.draws:
            yield "it draws from TensorFlow's global random stream"
        if self.foreign:
            yield f"it calls {_listed(self.foreign)}"
        elif self.foreign is not None:
            yield "it calls only the program's own code, and libraries that are known"


def observe(run: TrialRun, number: int, scope: Scope) -> Observations:
    sites = list(run.sites_of(number))
    calls = sum(site["calls"] for site in sites)
    arguments: dict[str, list[Json]] = {}
    passes: dict[str, int] = {}
    for site in sites:
        for name, seen in site["arguments"].items():
            if name != scope.receiver:
                forms = arguments.setdefault(name, [])
                forms += [form for form in seen["forms"] if form not in forms]
                passes[name] = passes.get(name, 0) + seen["calls"]
    frameworks = {name for site in sites for name in site["frameworks"]}
    results = {leaf[0] for site in sites for *_, call in site["results"] for leaf in call.values()}
    vetted = [site["foreign"] for site in sites if site["foreign"] is not None]
    return Observations(
        calls=calls,
        arguments=arguments,
        always_passed=frozenset(name for name, count in passes.items() if count == calls),
        always_tensors=number not in run.passed_over,
        returns_tensors=all(kind.startswith(("tensor", "NoneType")) for kind in results),
        framework=frameworks.pop() if len(frameworks) == 1 else None,
        changing=sorted({path for site in sites for path in site["changing"]}),
        draws=any(site["draws"] for site in sites),
        foreign=sorted({name for names in vetted for name in names}) if vetted else None,
    )


def _python_values(form: Json) -> object:
    return form.get("value") or [_python_values(item) for item in form.get("items", ())]


def _spec(forms: list[Json]) -> Spec | Signature | None:
    kinds = {form["kind"] for form in forms}
    if kinds in ({"list"}, {"tuple"}) and len({len(form["items"]) for form in forms}) == 1:
        columns = zip(*(form["items"] for form in forms), strict=True)
        specs = [_spec(list(column)) for column in columns]
        known = [spec for spec in specs if spec is not None]
        if len(known) < len(specs):
            return None
        return TupleSignature(known) if kinds == {"tuple"} else known
    if not kinds <= {"tensor", "array"}:
        return None
    types = {(form["dtype"], len(form["shape"])) for form in forms}
    if len(types) > 1 or forms[0]["dtype"] not in DTYPES:
        return None
    return Spec("dense", forms[0]["dtype"], _common_shape(forms))


def _common_shape(forms: list[Json]) -> tuple[int | None, ...]:
    axes = zip(*(form["shape"] for form in forms), strict=True)
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes)


def _atom(form: Json, flags: int) -> values.Atom:
    kinds: dict[str, values.TensorKind] = {"tensor": "dense", "array": "array"}
    if kind := kinds.get(form["kind"], "variable" if form["kind"] == "variable" else None):
        return values.tensor(kind, form["dtype"], tuple(form["shape"]), flags * (kind != "array"))
    if form.get("type") in ("bool", "int", "float", "str"):
        return values.scalar(form["type"])
    return values.NONE if form.get("type") == "NoneType" else values.UNKNOWN


def _described(forms: list[Json]) -> str:
    groups: dict[tuple[str, str, int], list[Json]] = {}
    for form in forms:
        key = form["kind"], form.get("dtype") or form.get("type", ""), len(form.get("shape", ()))
        groups.setdefault(key, []).append(form)
    parts = []
    for (kind, name, _), alike in groups.items():
        count = f"{len(alike)}{' or more' * (len(alike) >= _MANY)}"
        if "shape" in alike[0]:
            shapes = f", in {count} shapes" if len(alike) > 1 else ""
            parts.append(f"a {name} {kind} of shape {_common_shape(alike)}{shapes}")
        elif kind == "python" and name != "NoneType":
            parts.append(f"a Python {name} with {count} value{'s' * (len(alike) > 1)}")
        else:
            parts.append("None" if kind == "python" else f"a {name or kind}")
    return ", or ".join(parts)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(f"`{name}`" for name in names[:4]) + more
