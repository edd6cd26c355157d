"""Copies a library node by node, making each node as simple as what is known so far allows.

Each node goes through common-subexpression elimination, constant folding and the local rewrites.
Calls are inlined, a branch on a constant is chosen, and a cheap branch becomes a `where`:

    y = cond(x > 0, [x * 1, -x])        =>      y = where(x > 0, -x, x)
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import bool_
from tigon.core.primitive import Attrs, Primitive
from tigon.graph import control
from tigon.graph.builder import Builder
from tigon.graph.ir import Function, Node, Value, const_p
from tigon.ops.base.checks import check_p
from tigon.ops.base.effects import effect_p
from tigon.ops.base.elementwise import where_p
from tigon.ops.base.linear import join_sizes
from tigon.ops.base.shaping import broadcast_p, loosen_p
from tigon.transforms.replay import chosen, compact, replay
from tigon.transforms.simplify import live_derivatives  # noqa: F401  (registers its rewrites)
from tigon.transforms.simplify.inlining import functions_to_inline
from tigon.transforms.simplify.rewrites import REWRITES
from tigon.transforms.speculation import is_cheap
from tigon.transforms.totals import starts_total

_MAX_FOLDED_SIZE = 256
_MAX_SELECTED_SIZE = 4  # The largest result of a branch that may become a `where`.


class Simplifier:
    """Makes the copy. There `call` nodes may share a function, but no other node does."""

    def __init__(self, entry: Function) -> None:
        self.inlined = functions_to_inline(entry)
        self._copies: dict[Function, Function] = {}

    def shared_copy(self, function: Function) -> Function:
        """The one copy that all calls of the function use."""
        if function not in self._copies:
            self._copies[function] = Function(
                function.name, function.param_types, function.result_types
            )
            self.copy(function, [None] * len(function.params), self._copies[function])
        return self._copies[function]

    def copy(
        self, function: Function, args: Sequence[Value | None], into: Function | None = None
    ) -> Function:
        """A copy for one node, specialised to its arguments, of which None is one that varies.

        A parameter whose argument is a constant, or is the same as an earlier one, is replaced.
        """
        body = _SimplifyingBuilder(self)
        same: dict[Value, Value] = {}
        params = []
        for type, arg in zip(function.param_types, args, strict=True):
            param = body.parameter(type).value
            if arg is not None and arg.constant is not None:
                param = body.make(const_p, value=arg.constant)
            params.append(param if arg is None else same.setdefault(arg, param))
        results = body.inline(function, params)
        return body.finish(into or Function(function.name, (), ()), results, ())


class _SimplifyingBuilder(Builder):
    """Builds one function, and simplifies each node as it is added."""

    def __init__(self, simplifier: Simplifier) -> None:
        super().__init__()
        self._simplifier = simplifier
        self._seen: dict[Hashable, Sequence[Value]] = {}

    def inline(self, function: Function, args: Sequence[Value]) -> list[Value]:
        return replay(function, args, self._step)

    def make(self, primitive: Primitive, /, *inputs: Value, **attrs: Any) -> Value:
        return self._primitive(primitive, inputs, attrs)[0]

    def _step(self, node: Node, inputs: list[Value]) -> Sequence[Value]:
        """Add what replaces one node of the original, with its functions copied or inlined."""
        if not node.functions:
            return self._primitive(node.primitive, inputs, node.attrs)
        if node.primitive is control.cond_p:
            return self._cond(node, inputs[0], inputs[1:])
        if node.primitive is control.while_p:
            return self._while(node, inputs[0], inputs[1:])
        (function,) = node.functions
        if node.primitive is not control.call_p:
            shared = zip(inputs, node.attrs["mapped"], strict=True)
            args = [None if mapped else value for value, mapped in shared]
            unknown = [None] * (len(function.params) - len(args))
            function = self._simplifier.copy(function, [*args, *unknown])
        elif function in self._simplifier.inlined:
            return self.inline(function, inputs)
        else:
            function = self._simplifier.shared_copy(function)
        return self.emit(node.primitive, inputs, {**node.attrs, "functions": (function,)})

    def _primitive(
        self, primitive: Primitive, inputs: Sequence[Value], attrs: Attrs
    ) -> Sequence[Value]:
        """Add an op, unless an equal one is there already or something simpler will do."""
        if starts_total(attrs):
            return self.emit(primitive, inputs, attrs)
        key = (primitive, *inputs, *map(_attribute_key, attrs.values()))
        if key in self._seen:
            return self._seen[key]
        outputs = self.emit(primitive, inputs, attrs)
        if (
            primitive is effect_p
            or primitive.foreign
            or any(output.type.linear for output in outputs)
        ):
            return outputs
        node = self.nodes.pop()
        if (simpler := self._simpler(node)) is None:
            self.nodes.append(node)
        self._seen[key] = outputs if simpler is None else simpler
        return self._seen[key]

    def _simpler(self, node: Node) -> Sequence[Value] | None:
        """What replaces the node's outputs, by folding or by a rewrite. None keeps it."""
        constants = [value.constant for value in node.inputs]
        if node.primitive is check_p:
            return () if constants[0] is not None and not constants[0].any() else None
        sizes = [output.type.size for output in node.outputs]
        small = all(size is not None and size <= _MAX_FOLDED_SIZE for size in sizes)
        # A broadcast constant stays a broadcast, which rewrites can see through.
        foldable = small and node.primitive.numpy and node.primitive not in (const_p, broadcast_p)
        if foldable and all(constant is not None for constant in constants):
            try:
                with np.errstate(all="ignore"):
                    values = node.compute(compact(constants))
            except (IndexError, ValueError):
                return None  # It raises when it is reached, which may be never.
            return [self.make(const_p, value=value) for value in values]
        for rewrite in REWRITES.get(node.primitive, ()):
            simpler = rewrite(node, self.make)
            if simpler is not None and simpler.type == node.outputs[0].type:
                return [simpler]
        return self._with_static_shapes(node)

    def _with_static_shapes(self, node: Node) -> Sequence[Value] | None:
        """The same op on the shapes that have turned out to be known, if there are any."""
        inputs = [loose.inputs[0] if (loose := x.made_by(loosen_p)) else x for x in node.inputs]
        attrs = dict(node.attrs)
        if None in attrs.get("sizes", ()):
            first = len(inputs) - attrs["sizes"].count(None)
            operands, known = inputs[first:], [x.constant for x in inputs[first:]]
            attrs["sizes"] = join_sizes(attrs["sizes"], [n if n is None else int(n) for n in known])
            inputs[first:] = chosen(operands, [n is None for n in known])
        if node.primitive is loosen_p:
            return None if node.attrs["axes"] else node.inputs
        if inputs == [*node.inputs]:
            return None
        try:
            node.primitive.infer([x.type for x in inputs], attrs)
        except (IndexError, TypeError, ValueError):
            return None  # It raises when it is reached.
        outputs = []
        for new, old in zip(
            self._primitive(node.primitive, inputs, attrs), node.outputs, strict=True
        ):
            pairs = enumerate(zip(new.type.shape, old.type.shape, strict=True))
            axes = tuple(axis for axis, (have, want) in pairs if have != want)
            outputs.append(self.make(loosen_p, new, axes=axes) if axes else new)
        return outputs

    def _cond(self, node: Node, index: Value, args: Sequence[Value]) -> Sequence[Value]:
        """Inline the branch if it is known, select between cheap ones, or else keep the node."""
        if index.constant is not None:
            return self.inline(control.branch_taken(node, int(index.constant)), args)
        branches = tuple(self._simplifier.copy(branch, args) for branch in node.functions)
        sizes = [output.type.size for output in node.outputs]
        selectable = all(size is not None and size <= _MAX_SELECTED_SIZE for size in sizes)
        if index.type.dtype == bool_ and selectable and all(map(is_cheap, branches)):
            if_false, if_true = (self.inline(branch, args) for branch in branches)
            return [self.make(where_p, index, a, b) for a, b in zip(if_true, if_false, strict=True)]
        outputs = list(self.emit(control.cond_p, [index, *args], {"functions": branches}))
        for position in range(len(outputs)):
            # If every branch returns the same argument, the output is that argument.
            sources = {_argument_returned(branch, position, args) for branch in branches}
            if len(sources) == 1 and (source := sources.pop()) is not None:
                outputs[position] = source
        return outputs

    def _while(self, node: Node, go: Value, args: Sequence[Value]) -> Sequence[Value]:
        """Drop a loop that makes no trip, and treat values that never change as fixed."""
        (body,), count = node.functions, len(node.outputs)
        if go.constant is not None and not go.constant:
            return args[:count]
        # A carried value that the body gives back as it came is as good as a fixed one.
        # But a loop takes a linear value that it carries, and later nodes must use its output.
        changes = [
            a is not b or (b.type.linear and any(b in inner.inputs for inner in body.nodes))
            for a, b in zip(body.results[1:], body.params, strict=False)
        ]
        known = [None if flag else arg for arg, flag in zip(args, changes, strict=False)]
        body = self._simplifier.copy(body, [*known, *args[count:]])
        outputs = self.emit(control.while_p, [go, *args], {"functions": (body,)})
        changed = iter(chosen(outputs, changes))
        return [arg or next(changed) for arg in known]


def _argument_returned(branch: Function, position: int, args: Sequence[Value]) -> Value | None:
    result = branch.results[position]
    return args[branch.params.index(result)] if result.producer is None else None


def _attribute_key(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        is_small = value.size <= _MAX_FOLDED_SIZE
        return (value.dtype, value.shape, value.tobytes()) if is_small else id(value)
    key: Hashable = value
    return key
