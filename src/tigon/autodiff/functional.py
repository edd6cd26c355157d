"""Derivatives of functions: `grad` and its kin."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, Self, TypeAlias, TypeVar, overload

from tigon.autodiff.accumulator import ForwardAccumulator
from tigon.autodiff.tape import GradientTape
from tigon.autodiff.two_way_tape import TwoWayTape
from tigon.autodiff.watching import Watcher, check_source
from tigon.core import tree
from tigon.core.dispatch import apply_one, is_staging
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.typing import Nest
from tigon.core.wrappers import FunctionWrapper
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.elementwise import identity_p, stop_gradient_p
from tigon.ops.base.followed_numbers import DroppedGradient

P = ParamSpec("P")
R = TypeVar("R")
Aux = TypeVar("Aux")
PullBack: TypeAlias = Callable[[Nest], tuple[Nest, ...]]
Argnums: TypeAlias = int | Sequence[int]


class TransformedCall(NamedTuple):
    transform: str
    f: Callable[..., Any]
    args: Sequence[Any]
    """With tensors in those that the transform works on."""
    kwargs: Mapping[str, Any]
    given: Sequence[Any]
    """The arguments as the caller gave them."""


callers: list[Callable[[TransformedCall], Any]] = []
"""Staging, which is written over this package, registers here how such a call is made. It sees to
`math`, and to the function's NumPy arrays."""


class TransformedFunction(FunctionWrapper, Generic[P, R]):
    """What `grad` and its kin return. It acts as a function, and unlike a closure it pickles."""

    def __init__(self, compute: Callable[P, R], f: Callable[..., Any], *recipe: Any) -> None:
        super().__init__(f, *recipe)
        self._compute = compute

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._compute(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # As with a function, what it refers to is shared.

    def __repr__(self) -> str:
        return f"<{self._remake.__name__} of {self._f!r}>"


def _map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    return tree.map_leaves(lambda leaf: None if leaf is None else function(asarray(leaf)), value)


def stop_gradient(x: Nest) -> Nest:
    """The same values, treated as constants by every derivative. `x` may be nested."""
    return _map_tensors(functools.partial(apply_one, stop_gradient_p), x)


def takes_arrays(function: Any) -> bool:
    """Whether it is one of these functions, which hand arrays on to the user's as arrays."""
    function = function.__func__ if type(function) is MethodType else function
    return type(function) is TransformedFunction or function is jvp or function is vjp


def _call(watcher: Watcher, call: TransformedCall) -> Any:
    """Call the function that is being differentiated."""
    try:
        return callers[0](call) if is_staging() else watcher._call_in_all_threads(callers[0], call)
    except ValueError as error:
        if isinstance(error.__cause__, DroppedGradient):  # NumPy's own message blames a sequence.
            raise error.__cause__.with_traceback(error.__traceback__) from None
        raise


def _followed(value: Any) -> Any:
    """With tensors for the floats that have derivatives. The watcher must see them made."""

    def is_number(leaf: Any) -> bool:
        return isinstance(leaf, Tensor) and leaf.weak and leaf.type.differentiable

    if type(value) is Tensor or not any(map(is_number, tree.flatten(value)[0])):
        return value
    return tree.map_leaves(lambda leaf: asarray(leaf) if is_number(leaf) else leaf, value)


def _as_sources(value: Any, caller: str) -> Any:
    """Distinct copies, so that other uses of the same tensor count as constants."""

    def own(tensor: Tensor) -> Tensor:
        check_source(tensor, caller)
        return apply_one(identity_p, tensor)

    return _map_tensors(own, value)


def _as_targets(value: Any, caller: str) -> Any:
    """The function's result, checked, with Python numbers as tensors."""
    for leaf in tree.flatten(value)[0]:
        if not (isinstance(leaf, ArrayMethods) or is_weak(leaf) or leaf is None):
            raise TypeError(
                f"{caller}: the function must return tensors, got {type(leaf).__name__}; "
                f"no derivative passes through what NumPy computes"
            )
    return tree.map_leaves(lambda x: asarray(x, float) if is_weak(x) else x, value)


def _record(
    caller: str,
    tape: GradientTape,
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    argnums: Argnums,
    has_aux: bool,
) -> tuple[Any, Any, Any]:
    """Call `f` under the tape. Gives the sources as `argnums` nests them, the value, and aux."""
    numbers = [argnums] if isinstance(argnums, int) else argnums
    if not all(-len(args) <= number < len(args) for number in numbers):
        raise TypeError(
            f"{caller}: argnums is {argnums}, but {len(args)} arguments came by position"
        )
    arguments = list(args)
    for number in numbers:
        arguments[number] = _as_sources(args[number], caller)
    # Copies of the containers, since `f` may change its own.
    sources = tree.map_leaves(lambda x: x, tuple(arguments[number] for number in numbers))
    with tape:
        tape.watch([leaf for leaf in tree.flatten(sources)[0] if leaf is not None])
        result = _call(tape, TransformedCall(caller, f, arguments, kwargs, args))
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                f"{caller}: with `has_aux`, the function must return a pair (value, aux)"
            )
        value, aux = _followed(result[0] if has_aux else result), result[1] if has_aux else None
    return sources[0] if isinstance(argnums, int) else sources, value, aux


def _check_arguments(caller: str, f: Any, argnums: Any) -> None:
    if not callable(f):
        raise TypeError(f"{caller}: expected a function, got {type(f).__name__}")
    numbers = argnums if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(number, int) for number in numbers):
        raise TypeError(f"{caller}: argnums must be an integer or a tuple of them, got {argnums!r}")


def _scalar(value: Any) -> Tensor:
    if is_weak(value):
        return asarray(value, float)
    if not isinstance(value, ArrayMethods) or value.ndim or value.dtype.kind != "f":
        got = value.type if isinstance(value, ArrayMethods) else type(value).__name__
        raise TypeError(f"grad: the function must return a float scalar, got {got}")
    return asarray(value)


def value_and_grad(
    f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[P, tuple[Nest, Nest]]:
    """Like `grad`, but the function returns `(value, gradient)`."""
    _check_arguments("grad", f, argnums)

    def with_gradient(*args: P.args, **kwargs: P.kwargs) -> tuple[Nest, Nest]:
        tape = GradientTape(watch_accessed_variables=False)
        sources, result, aux = _record("grad", tape, f, args, kwargs, argnums, has_aux)
        value = _scalar(result)
        gradient = tape.gradient(value, sources, unconnected_gradients="zero")
        return ((value, aux) if has_aux else value), gradient

    return TransformedFunction(with_gradient, f, value_and_grad, argnums, has_aux)


def grad(f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[P, Nest]:
    """The gradient of `f`, which returns a float scalar, as a function of the same arguments.

    `argnums` picks the argument to differentiate, or a tuple of them; each may be nested. With
    `has_aux`, `f` returns `(value, aux)` and the new function `(gradient, aux)`.
    """
    with_value = value_and_grad(f, argnums, has_aux)

    def gradient(*args: P.args, **kwargs: P.kwargs) -> Nest:
        value, result = with_value(*args, **kwargs)
        return (result, value[1]) if has_aux else result

    return TransformedFunction(gradient, f, grad, argnums, has_aux)


def jvp(f: Callable[..., R], primals: Sequence[Nest], tangents: Sequence[Nest]) -> tuple[R, Nest]:
    """`f(*primals)`, and its derivative along `tangents`, in forward mode."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: `primals` and `tangents` are tuples, with one item for each argument")
    sources = _as_sources(tuple(primals), "jvp")
    with ForwardAccumulator(sources, tuple(tangents)) as accumulator:
        call = TransformedCall("jvp", f, sources, {}, primals)
        result = _followed(_call(accumulator, call))
    return result, accumulator.jvp(_as_targets(result, "jvp"), unconnected_gradients="zero")


@overload
def vjp(
    f: Callable[..., R], *primals: Nest, has_aux: Literal[False] = False
) -> tuple[R, PullBack]: ...
@overload
def vjp(
    f: Callable[..., tuple[R, Aux]], *primals: Nest, has_aux: Literal[True]
) -> tuple[R, PullBack, Aux]: ...
@overload
def vjp(f: Callable[..., Any], *primals: Nest, has_aux: bool) -> tuple[Any, ...]: ...
def vjp(f: Callable[..., Any], *primals: Nest, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function from its cotangent to a tuple of one for each primal.

    That function may be called many times. With `has_aux`, `f` returns `(value, aux)`, and `aux`
    comes third.
    """
    tape = GradientTape(persistent=True, watch_accessed_variables=False)
    sources, value, aux = _record("vjp", tape, f, primals, {}, range(len(primals)), has_aux)
    targets, nesting = tree.flatten(_as_targets(value, "vjp"))
    tape._home = None  # The recording is complete, so `pull_back` may be called in any trace.

    def pull_back(cotangent: Any) -> Any:
        try:
            weights = nesting.leaves_of(cotangent)
        except ValueError as error:
            raise ValueError(f"vjp: the cotangent does not match the result: {error}") from None
        # To the tape, None would mean ones.
        given = [None if w is None else y for y, w in zip(targets, weights, strict=True)]
        return tape.gradient(given, sources, weights, unconnected_gradients="zero")

    return (value, pull_back, aux) if has_aux else (value, pull_back)


def _jacobian_by(
    maker: Callable[..., Any], f: Callable[P, Any], argnums: Argnums, has_aux: bool
) -> Callable[P, Nest]:
    """What `maker` gives, which is `jacobian`, `jacfwd` or `jacrev`."""
    name = maker.__name__
    _check_arguments(name, f, argnums)

    def with_jacobian(*args: P.args, **kwargs: P.kwargs) -> Nest:
        tape = GradientTape(watch_accessed_variables=False) if maker is jacrev else TwoWayTape()
        sources, value, aux = _record(name, tape, f, args, kwargs, argnums, has_aux)
        target = _as_targets(value, name)
        if isinstance(tape, TwoWayTape) and (
            maker is jacfwd or tape.is_cheaper_forwards(target, sources)
        ):
            blocks = tape.forward_jacobian(target, sources)
        else:
            blocks = tape.jacobian(target, sources, "zero")
        return (blocks, aux) if has_aux else blocks

    return TransformedFunction(with_jacobian, f, maker, argnums, has_aux)


def jacobian(f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[P, Nest]:
    """The Jacobian of `f`, in the mode that takes fewer passes, as a function of its arguments.

    For a result `y` and an argument `x` it has the shape `y.shape + x.shape`. If they are nested,
    the structure of the result is outermost. `argnums` and `has_aux` are as for `grad`.
    """
    return _jacobian_by(jacobian, f, argnums, has_aux)


def jacfwd(f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[P, Nest]:
    """`jacobian` in forward mode, with a pass for each element of the arguments, which are real."""
    return _jacobian_by(jacfwd, f, argnums, has_aux)


def jacrev(f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[P, Nest]:
    """`jacobian` in reverse mode, with a pass for each element of the result, which is real."""
    return _jacobian_by(jacrev, f, argnums, has_aux)


def hessian(f: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[P, Nest]:
    """The second derivatives of `f`: the `jacobian` of its `jacobian`.

    For a result `y` and an argument `x` it has the shape `y.shape + x.shape + x.shape`.
    """
    _check_arguments("hessian", f, argnums)
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)
