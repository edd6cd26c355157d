"""Makes every dimension of a function static, for the shapes of its actual arguments.

The function is copied while sizes, and the small values computed from them, are folded to
constants. A branch on such a value is chosen, a callee is copied once for each set of shapes, and
a loop whose shapes change is unrolled. Any other dimension depends on data, and is refused.

    def f(x: float64[?]):                   def f(x: float64[4]):
        if x.shape[0] > 2:          =>          return slice(x, start=1, count=3)
            return x[1:]
        return x

Specialise before gradients are expanded, since a backward pass pops its sizes from a stack. The
length of a stack is the one dimension that stays open.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tigon.core.dispatch import handled_by
from tigon.core.dtypes import Array
from tigon.core.errors import StagingError, staging_error
from tigon.core.primitive import Attrs, Derivatives, Op
from tigon.core.types import Shape, TensorType
from tigon.graph import control
from tigon.graph.builder import Builder
from tigon.graph.ir import Function, Node, Value, const_p, reachable
from tigon.graph.placeholders import makes_placeholder, placeholder
from tigon.graph.stacks import new_stack_p
from tigon.ops.array.nonzero import nonzero_p
from tigon.ops.base.checks import check_p
from tigon.ops.base.custom_gradient import Rule, custom_p
from tigon.ops.base.effects import effect_p
from tigon.ops.base.shaping import broadcast_p, conform, dim_p, loosen_p
from tigon.transforms.effects import is_raise, without_effects
from tigon.transforms.replay import compact, replay

MAX_UNROLLED_TRIPS = 256
MAX_NESTED_SHAPES = 40
"""How many calls of one function, each on other shapes, may be under way at once."""
_MAX_FOLDED_SIZE = 64


def has_open_dimensions(function: Function) -> bool:
    """Whether any dimension, in it or in what it runs, is known only at run time."""
    return any(
        value.type.size is None
        for each in reachable([function])
        for value in (*each.params, *[y for node in each.nodes for y in node.outputs])
    )


def specialise(function: Function, shapes: Sequence[Shape]) -> Function:
    """The function for arguments of these shapes. Raises StagingError if a size depends on data."""
    if not has_open_dimensions(function):
        return function
    pairs = zip(function.param_types, shapes, strict=True)
    body = _Specialiser().trace(function, [_Fact(type.with_shape(shape)) for type, shape in pairs])
    return body.close(Function(function.name, (), ()), body.facts or _unreached(function))


def result_shapes(
    function: Function, types: Sequence[TensorType], values: Sequence[Array | None]
) -> list[Shape]:
    """The shapes of the results, for arguments of these types and those values that are not None.

    If any size depends on data, all the run-time dimensions are given as 0.
    """
    known = [None if value is None else value.tobytes() for value in values]
    return [fact.type.shape for fact in _likely_results(function, list(map(_Fact, types, known)))]


class _Fact(NamedTuple):
    """What is known of a value."""

    type: TensorType
    data: bytes | None = None
    """Its elements, if it is a small constant."""
    is_placeholder: bool = False
    """Whether nothing reads it, so that it may take any shape."""

    @property
    def constant(self) -> Array | None:
        dtype, shape, _ = self.type
        return None if self.data is None else np.ndarray(shape, dtype, self.data)  # type: ignore[arg-type]


Facts = Sequence[_Fact]


class _Unreachable(Exception):
    """The path does not go on: it has raised, or made a call that is not yet known to return."""


class _ShapesDiffer(Exception):
    """Two paths that join give one value different shapes."""


def _join(a: Facts | None, b: Facts | None) -> Facts | None:
    """What holds on both of two paths. None stands for a path that does not end."""
    if a is None or b is None:
        return b if a is None else a
    joined = []
    for first, second in zip(a, b, strict=True):
        if first.is_placeholder or second.is_placeholder:
            joined.append(first if second.is_placeholder else second)
        elif first.type != second.type:
            raise _ShapesDiffer(f"{first.type} on one path, and {second.type} on another")
        else:
            joined.append(first if first == second else _Fact(first.type))
    return joined


def _unreached(function: Function) -> Facts:
    """Stands for the results of a function that never gives any."""
    return [_Fact(_emptied(type), is_placeholder=True) for type in function.result_types]


def _likely_results(function: Function, params: Facts) -> Facts:
    """The results of a function that is not going to run. This never refuses it."""
    try:
        return _Specialiser().trace(function, params).facts or _unreached(function)
    except StagingError:
        return _unreached(function)


def _emptied(type: TensorType) -> TensorType:
    """The type with 0 for each run-time dimension, except the length of a stack."""
    dims = [dim or 0 for dim in type.shape]
    return type.with_shape([None, *dims[1:]] if type.linear else dims)


def data_dependent(node: Node, detail: str) -> StagingError:
    return staging_error(
        f"a dimension depends on the values of tensors: {detail}",
        cause="this back end compiles for shapes that follow from the shapes of the arguments",
        fix='keep the shape fixed and mask with `where`, or use `backend="native"`',
        location=node.location,
    )


class _Specialisation:
    """The copy of a callee for one set of facts about its parameters."""

    def __init__(self, function: Function, params: Facts) -> None:
        self.source, self.params = function, params
        self.copy = Function(function.name, [fact.type for fact in params], ())
        self.results: Facts | None = None
        self.reentered = False


class _Specialiser:
    """Keeps the instances of callees, so that each is made once and recursion closes."""

    def __init__(self) -> None:
        self._callees: dict[Hashable, _Specialisation] = {}
        self._active: list[_Specialisation] = []

    def trace(self, function: Function, params: Facts) -> _SpecialisingBuilder:
        body = _SpecialisingBuilder(self)
        args = [body.known(body.parameter(fact.type).value, fact) for fact in params]
        try:
            body.results = body.inline(function, args)
        except _Unreachable:
            body.results = None
        return body

    def attempt(self, function: Function, params: Facts) -> _SpecialisingBuilder:
        """Like `trace`, but a refusal leaves no half-made instance, so the caller can go on."""
        known, depth = len(self._callees), len(self._active)
        try:
            return self.trace(function, params)
        except StagingError:
            self._forget(known)
            del self._active[depth:]
            raise

    def _forget(self, kept: int) -> None:
        for key in list(self._callees)[kept:]:
            del self._callees[key]

    def callee(self, node: Node, function: Function, params: Facts) -> _Specialisation:
        """The instance of `function` for these facts. It is made on the first request."""
        callers = [callee for callee in self._active if callee.source is function]
        for caller in callers:
            # Forget constants that differ from an enclosing call's. Otherwise `f(n - 1)` would
            # make a new instance at each depth.
            if [fact.type for fact in caller.params] == [fact.type for fact in params]:
                pairs = zip(params, caller.params, strict=True)
                params = [a if a == b else _Fact(a.type) for a, b in pairs]
        key = (function, *params)
        if key in self._callees:
            self._callees[key].reentered = True
            return self._callees[key]
        if len(callers) >= MAX_NESTED_SHAPES:
            detail = f"`{function.name}` calls itself on over {MAX_NESTED_SHAPES} different shapes"
            raise data_dependent(node, detail)
        callee = self._callees[key] = _Specialisation(function, params)
        self._active.append(callee)
        self._settle(node, callee)
        self._active.pop()
        return callee

    def _settle(self, node: Node, callee: _Specialisation) -> None:
        """Find a callee's results, base case first.

        A recursive call ends its path until there is a guess at what it gives. The body is traced
        again until its results agree with the guess.
        """
        known = len(self._callees)
        while True:
            body, guess = self.trace(callee.source, callee.params), callee.results
            try:
                callee.results = _join(guess, body.facts)
            except _ShapesDiffer as conflict:
                raise data_dependent(node, f"this call gives {conflict}") from None
            results = _unreached(callee.source) if callee.results is None else callee.results
            declared = callee.copy.result_types
            callee.copy.result_types = [fact.type for fact in results]
            is_settled = callee.results == guess and declared == callee.copy.result_types
            if is_settled or not callee.reentered:
                body.close(callee.copy, results)
                return
            self._forget(known)  # They rest on the wrong guess.


class _SpecialisingBuilder(Builder):
    """Builds one specialised function."""

    results: Sequence[Value] | None
    """None if no path through it returns."""

    def __init__(self, specialiser: _Specialiser) -> None:
        super().__init__()
        self._specialiser = specialiser
        self._placeholders: set[Value] = set()

    @property
    def facts(self) -> Facts | None:
        return None if self.results is None else list(map(self._fact, self.results))

    def _fact(self, value: Value) -> _Fact:
        if value in self._placeholders:
            return _Fact(value.type, is_placeholder=True)
        if value.constant is None or value.constant.size > _MAX_FOLDED_SIZE:
            return _Fact(value.type)
        return _Fact(value.type, value.constant.tobytes())

    def known(self, value: Value, fact: _Fact) -> Value:
        """The value, or the constant that the fact says it is."""
        if fact.is_placeholder:
            self._placeholders.add(value)
        return value if fact.constant is None else self._constant(fact.constant)

    def _constant(self, array: Array) -> Value:
        return self.emit(const_p, (), {"value": array})[0]

    def _placeholder(self, type: TensorType) -> Value:
        if type.linear:
            return self.emit(new_stack_p, (), {"sizes": type.shape[1:], "dtype": type.dtype})[0]
        with handled_by(self):
            return self.value_of(placeholder(type))

    def _fitted(self, values: Sequence[Value], facts: Facts) -> list[Value]:
        """The values, with each placeholder given the shape that it has to have."""
        pairs = zip(values, facts, strict=True)
        return [x if x.type == fact.type else self._placeholder(fact.type) for x, fact in pairs]

    def close(self, function: Function, facts: Facts) -> Function:
        """Define `function` as what has been built, with results of the types in `facts`."""
        if self.results is None:
            return self.finish(function, [self._placeholder(fact.type) for fact in facts], ())
        return self.finish(function, self._fitted(self.results, facts), ())

    def inline(self, function: Function, args: Sequence[Value]) -> list[Value]:
        return replay(function, args, self._step)

    def _step(self, node: Node, inputs: list[Value]) -> Sequence[Value]:
        """Specialise one node. What is computed from a placeholder is a placeholder too."""
        if not node.functions:
            outputs = self._primitive(node, inputs)
            is_placeholder = makes_placeholder(node) or not self._placeholders.isdisjoint(inputs)
            self._placeholders.update(
                outputs if is_placeholder and node.primitive is not custom_p else ()
            )
            return outputs
        rules = {
            control.call_p: self._call,
            control.cond_p: self._cond,
            control.while_p: self._while,
            control.batch_p: self._batch,
            control.gradient_p: self._gradient,
        }
        return rules[node.primitive](node, inputs)

    def _fail(self, error: Exception) -> _Unreachable:
        """Emit a check that raises. Wrong shapes are an error only if the program gets here."""
        self.emit(check_p, [self._constant(np.array(True))], {"error": error.with_traceback(None)})
        return _Unreachable()

    def _primitive(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        """Add an op with its sizes made static, or the constant that it folds to.

        Raises `_Unreachable` if it is sure to fail, and StagingError if a size depends on data.
        """
        primitive, attrs = node.primitive, node.attrs
        if primitive is loosen_p and not makes_placeholder(node):
            return inputs
        if primitive is loosen_p:  # A new value, since `_step` marks it as a placeholder.
            return [self._placeholder(inputs[0].type)]
        if primitive is dim_p and (size := inputs[0].type.shape[attrs["axis"]]) is not None:
            return [self._constant(np.array(size, np.int64))]
        if primitive is custom_p:
            attrs = {**attrs, "rule": _ForOpenTypes(node)}
        elif "sizes" in attrs and not primitive.foreign:
            inputs, attrs = _with_sizes(node, inputs)
        constants = [value.constant for value in inputs]
        try:
            outputs = self.emit(primitive, inputs, attrs)
        except (ValueError, IndexError) as error:
            raise self._fail(error) from None
        if primitive in (check_p, effect_p):
            raises = primitive is check_p or is_raise(node)
            if raises and constants[0] is not None and constants[0].any():
                raise _Unreachable
            return outputs
        if primitive is not const_p and _is_foldable(self.nodes[-1]):
            try:
                with np.errstate(all="ignore"):
                    folded = self.nodes[-1].compute(compact(constants))
            except (ValueError, IndexError):
                raise _Unreachable from None  # The node stays, and raises the same.
            self.nodes.pop()
            return list(map(self._constant, folded))
        is_stack = primitive is new_stack_p or any(value.type.linear for value in inputs)
        if not is_stack and any(value.type.size is None for value in outputs):
            raise data_dependent(node, f"`{primitive}` gives {outputs[0].type}")
        return outputs

    def _run(
        self,
        node: Node,
        inputs: Sequence[Value],
        functions: Sequence[Function],
        facts: Facts | None,
    ) -> Sequence[Value]:
        """Add a control node over specialised functions, whose results have these facts."""
        outputs = self.emit(node.primitive, inputs, {**node.attrs, "functions": tuple(functions)})
        if facts is None:
            raise _Unreachable
        return list(map(self.known, outputs, facts))

    def _call(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        callee = self._specialiser.callee(node, node.functions[0], list(map(self._fact, inputs)))
        return self._run(node, inputs, [callee.copy], callee.results)

    def _cond(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        """Inline the branch if it is known. Otherwise all must give the same shapes."""
        (index, *args), branches = inputs, node.functions
        if index.constant is not None:
            return self.inline(control.branch_taken(node, int(index.constant)), args)
        params = list(map(self._fact, args))
        bodies, facts = [self._specialiser.trace(branch, params) for branch in branches], None
        try:
            for body in bodies:
                facts = _join(facts, body.facts)
        except _ShapesDiffer as conflict:
            raise data_dependent(node, f"this branch gives {conflict}") from None
        results = _unreached(branches[0]) if facts is None else facts
        pairs = zip(bodies, branches, strict=True)
        copies = [body.close(Function(branch.name, (), ()), results) for body, branch in pairs]
        return self._run(node, inputs, copies, facts)

    def _while(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        """Keep the loop if its shapes are steady, and otherwise peel trips off until they are.

        A trip can be peeled only while the condition is a constant. Attempts to keep the rest as a
        loop come at doubling intervals, since each traces the body.
        """
        go, *args = inputs
        carried, fixed = args[: len(node.outputs)], args[len(node.outputs) :]
        next_attempt, problem = 0, ""
        for trip in range(MAX_UNROLLED_TRIPS + 1):
            if go.constant is not None and not go.constant:
                return carried
            if go.constant is None or trip >= next_attempt:
                try:
                    return self._rolled_loop(node, go, carried, fixed)
                except _ShapesDiffer as conflict:
                    problem, failure = f"this loop carries {conflict}", None
                except StagingError as error:  # A size may follow from the loop's counter.
                    failure = error
                next_attempt = 2 * trip + 1
                if go.constant is None:
                    break
            go, *carried = self.inline(node.functions[0], [*carried, *fixed])
        raise failure or data_dependent(node, problem)

    def _rolled_loop(
        self, node: Node, go: Value, carried: Sequence[Value], fixed: Sequence[Value]
    ) -> Sequence[Value]:
        """The loop as a loop, which it can be if its shapes are the same on every trip."""
        (function,), others = node.functions, list(map(self._fact, fixed))
        facts: Facts = list(map(self._fact, carried))
        while True:
            body = self._specialiser.attempt(function, [*facts, *others])
            joined = _join(facts, body.facts and body.facts[1:])
            assert joined is not None
            if joined == facts:
                break
            facts = joined
        copy = body.close(Function(function.name, (), ()), [_Fact(go.type), *facts])
        return self._run(node, [go, *self._fitted(carried, facts), *fixed], [copy], facts)

    def _batch(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        """Specialise the body for one member. An empty batch becomes placeholders."""
        pairs = list(zip(inputs, node.attrs["mapped"], strict=True))
        sizes = sorted({x.type.shape[0] or 0 for x, mapped in pairs if mapped})
        if len(sizes) > 1:
            raise self._fail(ValueError(f"batch: the mapped arguments differ in size: {sizes}"))
        params = [
            _Fact(x.type.with_shape(x.type.shape[1:])) if mapped else self._fact(x)
            for x, mapped in pairs
        ]
        if sizes == [0]:
            results = _likely_results(node.functions[0], params)
            return [
                self._placeholder(type if summed else type.with_shape((0, *type.shape)))
                for (type, *_), summed in zip(results, node.attrs["summed"], strict=True)
            ]
        body = self._specialiser.trace(node.functions[0], params)
        facts = _unreached(node.functions[0]) if body.facts is None else body.facts
        copy = body.close(Function(node.functions[0].name, (), ()), facts)
        outputs = self.emit(node.primitive, inputs, {**node.attrs, "functions": (copy,)})
        if body.facts is None:
            raise _Unreachable
        return outputs

    def _gradient(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        (function,) = node.functions
        args, cotangents = inputs[: len(function.params)], inputs[len(function.params) :]
        # A constant in place of a parameter would have no derivative.
        params = [self._fact(x) for x in args]
        params = [p._replace(data=None) if p.type.differentiable else p for p in params]
        body = self._specialiser.trace(function, params)
        facts = _unreached(function) if body.facts is None else body.facts
        copy = body.close(Function(function.name, (), ()), facts)
        if body.facts is None:
            self.emit(control.call_p, args, {"functions": (without_effects(copy),)})
            raise _Unreachable
        cotangents = self._fitted(cotangents, [facts[i] for i in node.attrs["of"]])
        return self._run(node, [*args, *cotangents], [copy], [params[i] for i in node.attrs["wrt"]])


def _with_sizes(node: Node, inputs: Sequence[Value]) -> tuple[Sequence[Value], Attrs]:
    """Move the sizes of an op from its last operands to its attributes."""
    count = len(inputs) - node.attrs["sizes"].count(None)
    given = [value.constant for value in inputs[count:]]
    if any(size is None for size in given):
        raise data_dependent(node, f"it is a size or a position that `{node.primitive}` takes")
    remaining = map(int, compact(given))
    sizes = tuple(next(remaining) if size is None else size for size in node.attrs["sizes"])
    return inputs[:count], {**node.attrs, "sizes": sizes}


def _is_foldable(node: Node) -> bool:
    sizes = [output.type.size for output in node.outputs]
    is_pure = node.primitive.numpy is not None and not node.primitive.foreign
    is_small = node.primitive is nonzero_p or all(
        size is not None and size <= _MAX_FOLDED_SIZE for size in sizes
    )
    # Transforms recognise zeros by their broadcast.
    stays = node.primitive is broadcast_p and node.outputs[0].type.differentiable
    return is_pure and is_small and not stays and all(x.constant is not None for x in node.inputs)


class _ForOpenTypes(Rule):
    """A custom gradient's rule was staged for the types that its node had then."""

    def __init__(self, node: Node) -> None:
        self._rule: Rule = node.attrs["rule"]
        self._shapes = [value.type.shape for value in node.inputs]

    def _loosened(self, op: Op) -> Op:
        """A value that the rule captures stays the same tensor as that dependency."""
        keys = list(zip(map(id, op.inputs), self._shapes, strict=True))
        inputs = dict(zip(keys, map(conform, op.inputs, self._shapes), strict=True))
        outputs = list(map(conform, op.outputs, self._shapes))
        return op._replace(inputs=[inputs[key] for key in keys], outputs=outputs)

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        shapes = self._shapes[len(op.outputs) :]
        return self._rule.jvp(self._loosened(op), _conformed(tangents, shapes))

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        return self._rule.vjp(self._loosened(op), _conformed(cotangents, self._shapes), wanted)


def _conformed(derivatives: Derivatives, shapes: Sequence[Shape]) -> Derivatives:
    pairs = zip(derivatives, shapes, strict=False)
    return [None if x is None else conform(x, shape) for x, shape in pairs]
