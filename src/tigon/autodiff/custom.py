"""One call of a function that has a custom gradient, and the use of that gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tigon.autodiff.watching import gradient_term
from tigon.core import tree
from tigon.core.dispatch import Handler, chain, handled_by
from tigon.core.observers import Observer
from tigon.core.parameters import signature_of
from tigon.core.primitive import Attrs, Op, Primitive
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.variable import Variable
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.custom_gradient import without_gradient
from tigon.ops.base.elementwise import identity_p


class _DependencyFinder(Observer):
    """Finds the variables and the outside tensors that a function uses."""

    def __init__(self, args: Sequence[Tensor]) -> None:
        super().__init__()
        self.variables: dict[int, Variable] = {}
        self.others: dict[int, Tensor] = {}
        self.follows_args = {id(arg) for arg in args}
        self._known = {id(arg): arg for arg in args}

    def note(self, x: Tensor) -> None:
        if id(x) not in self._known and x.type.differentiable:
            self.others[id(x)] = x

    def _stands_in_for(self, tensor: Tensor) -> bool:
        return id(tensor) in self.follows_args

    def _read(self, outer: Handler, variable: Variable) -> Tensor:
        value = outer.read(variable)
        if variable.trainable and variable.type.differentiable:
            self.variables[id(variable)] = variable
            self._known[id(value)] = value
        return value

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        outputs = outer.apply(primitive, inputs, attrs)
        op = Op(primitive, inputs, outputs, attrs)
        for x in inputs:
            if id(x) not in self._known and any(primitive.varying(op, [y is x for y in inputs])):
                self.note(x)
        varying = primitive.varying(op, [id(x) in self.follows_args for x in inputs])
        self.follows_args.update(id(y) for y, flag in zip(outputs, varying, strict=True) if flag)
        self._known.update({id(y): y for y in outputs})
        return outputs


class Substitution(Observer):
    """Gives ops other tensors, with the same values, in place of some that they are handed."""

    def __init__(self, replacement: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._replacement = replacement

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        with handled_by(outer):
            inputs = list(map(self._replacement, inputs))
        return outer.apply(primitive, inputs, attrs)


def with_custom_derivatives(
    name: str, values: Sequence[Tensor], outputs: Sequence[Tensor], inputs: Sequence[Tensor]
) -> Callable[[Tensor], Tensor]:
    """For a `Substitution`: a rule that uses a value gets the output, which has the rule too."""
    replacements = dict(zip(map(id, values), outputs, strict=True))

    def replacement(x: Tensor) -> Tensor:
        if id(x) not in replacements or not x.type.differentiable:
            return x
        if not any(x is other for other in inputs):
            return replacements[id(x)]
        cause = "that uses a tensor which is both an input and the value"
        return without_gradient(name, [x], (), cause)[0]

    return replacement


def is_numeric(value: Any) -> bool:
    return isinstance(value, ArrayMethods | np.ndarray | np.generic) or is_weak(value)


class CustomCall:
    """One call of the user's function, which making this object runs.

    Its value depends on the `sources`, for which the user's rule gives gradients, and on the
    `others`, for which it gives none.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        bound: int,
        is_true_derivative: bool = False,
    ) -> None:
        """The first `bound` arguments are an instance, and get no gradient.

        A rule that `is_true_derivative` is linear, and uses only the arguments and the value.
        """
        self.is_true_derivative = is_true_derivative
        self.name = getattr(f, "__name__", type(f).__name__)
        leaves, self._arguments = tree.flatten(tuple(args[bound:]))
        leaves = [self._own(leaf) for leaf in leaves]
        self._positions = [i for i, leaf in enumerate(leaves) if self._has_gradient(leaf)]
        self._leaf_count = len(leaves)
        self.sources: list[Tensor] = [leaves[i] for i in self._positions]
        with _DependencyFinder(self.sources) as finder:
            arguments = (*args[:bound], *self._arguments.build(leaves))
            result = chain.get().base.call(f, arguments, kwargs)
            if not (isinstance(result, tuple | list) and len(result) == 2 and callable(result[1])):
                raise TypeError(
                    f"custom_gradient: `{self.name}` must return a pair (value, grad_fn), "
                    f"got {type(result).__name__}"
                )
            self._results, self._nesting = tree.flatten(result[0])
            self.values = [asarray(leaf) for leaf in self._results if is_numeric(leaf)]
        for value in self.values:
            finder.note(value)
        self.grad_fn = result[1]
        self._replacement: Callable[[Tensor], Tensor] = lambda x: x
        self._variables = list(finder.variables.values())
        self._takes_variables = bool(self._variables) and _takes_variables(self.grad_fn)
        reads = [Variable.value(variable) for variable in self._variables]
        self.sources += reads if self._takes_variables else []
        self.others = [*finder.others.values(), *([] if self._takes_variables else reads)]
        self._value_follows_args = is_true_derivative or all(
            id(value) in finder.follows_args for value in self.values if value.type.differentiable
        )

    @staticmethod
    def _own(leaf: Any) -> Any:
        """A distinct copy, so that an argument is told from the same tensor in a closure."""
        if isinstance(leaf, ArrayMethods | np.ndarray) and not is_weak(leaf):
            return identity_p(asarray(leaf))
        return leaf

    @staticmethod
    def _has_gradient(leaf: Any) -> bool:
        return isinstance(leaf, Tensor) and not leaf.weak and leaf.type.differentiable

    def result(self, outputs: Sequence[Tensor]) -> Any:
        """The function's result, with `outputs` in place of its `values`."""
        inputs = [*self.sources, *self.others]
        self._replacement = with_custom_derivatives(self.name, self.values, outputs, inputs)
        remaining = iter(outputs)
        return self._nesting.build(next(remaining) if is_numeric(x) else x for x in self._results)

    def refuse_others(self, wanted: Sequence[bool]) -> None:
        """Raise if a gradient is wanted for something that the user's rule does not cover."""
        if not any(wanted[len(self.sources) : len(self.sources) + len(self.others)]):
            return
        problem = (
            f"`{self.name}` uses a tensor or variable that is being differentiated, and that its "
            f"gradient does not cover; pass it as a positional argument"
        )
        if self.is_true_derivative:
            raise TypeError(problem)
        raise TypeError(
            f"custom_gradient: {problem} or, for trainable variables, give `grad_fn` a "
            f"`variables` parameter"
        )

    def gradients(self, weights: Sequence[Tensor]) -> list[Tensor | None]:
        """What the user's gradient gives for each source."""
        remaining = iter(weights)
        upstream = [next(remaining) if is_numeric(x) else None for x in self._results]
        options = {"variables": list(self._variables)} if self._takes_variables else {}
        with Substitution(self._replacement):
            returned = chain.get().base.call(self.grad_fn, upstream, options)
        of_variables: list[Any] = []
        if self._takes_variables:
            returned, of_variables = self._split_variables(returned)
        leaves = self._per_leaf(returned)
        terms = [*[leaves[i] for i in self._positions], *of_variables]
        role = f"the custom gradient of `{self.name}`"
        found = [
            None if term is None else gradient_term(x, term, role)
            for x, term in zip(self.sources, terms, strict=True)
        ]
        if self._value_follows_args:
            return found
        # The rule may use values that came from the arguments by way of NumPy, say. A second
        # derivative would miss that path, so it must raise.
        cause = "its value does not come from its arguments by differentiable ops"

        def guarded(term: Tensor) -> Tensor:
            one = asarray(1, term.dtype)
            return term * without_gradient(self.name, [one], self.sources, cause)[0]

        return [None if term is None else guarded(term) for term in found]

    def _split_variables(self, returned: Any) -> tuple[Any, list[Any]]:
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2
        count = len(self._variables)
        if not (is_pair and isinstance(returned[1], tuple | list) and len(returned[1]) == count):
            raise ValueError(
                f"the custom gradient of `{self.name}` takes `variables`, so it must return a "
                f"pair: the gradients of the arguments, and a list of {count} for the variables"
            )
        return returned[0], list(returned[1])

    def _per_leaf(self, returned: Any) -> list[Any]:
        """One gradient for each leaf of the arguments. None may stand for a whole argument."""
        arguments = self._arguments.children
        is_listed = type(returned) in (tuple, list)
        spellings = []
        if len(arguments) == 1:
            spellings.append([returned])  # The one argument's gradient, by itself.
        if is_listed:
            spellings.append(returned)
        for each in spellings:
            try:
                parts = [_spread(*pair) for pair in zip(arguments, each, strict=True)]
            except ValueError:
                continue
            return [leaf for part in parts for leaf in part]
        if is_listed and len(returned) == self._leaf_count:
            return list(returned)
        raise ValueError(
            f"the custom gradient of `{self.name}` must give a gradient or None for each "
            f"positional argument, {self._arguments}, got {tree.flatten(returned)[1]}"
        )


def _spread(structure: tree.Structure, gradient: Any) -> list[Any]:
    if gradient is None:
        return [None] * _leaf_count(structure)
    leaves = structure.leaves_of(gradient)
    if any(tree.split(x) is not None and not hasattr(x, "__tigon_tensor__") for x in leaves):
        raise ValueError("a container in place of a gradient")
    return leaves


def _leaf_count(structure: tree.Structure) -> int:
    return 1 if structure.kind is None else sum(map(_leaf_count, structure.children))


def _takes_variables(grad_fn: Callable[..., Any]) -> bool:
    parameters = signature_of(grad_fn).parameters
    return "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
