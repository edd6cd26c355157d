"""`nuts`: checks what it is given, runs the chains, and gathers their draws."""

from __future__ import annotations

import functools
import math
import operator
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tigon import random
from tigon.core import tree
from tigon.core.authorship import claim_package
from tigon.core.dtypes import Array, int32
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.typing import ArrayLike, Nest
from tigon.mcmc.adaptation import start_tuning, warmup_schedule
from tigon.mcmc.chain import DRAWS_PER_CALL, Chain, CompiledChains, Layout, compile_chains
from tigon.mcmc.constraints import per_leaf
from tigon.mcmc.diagnostics import SamplingWarning, named_leaves, problems, summary_table
from tigon.mcmc.trajectory import Point
from tigon.ops.array.creation import full, ones_like
from tigon.ops.base.conversion import asarray
from tigon.ops.linalg.screening import failing_as_nan
from tigon.staging.api.batch_axes import is_list_of_numbers

_MAX_DEPTH = 30

# Sampling the same model again compiles nothing.
_recently_compiled = functools.lru_cache(maxsize=8)(compile_chains)
_recently_screened = functools.lru_cache(maxsize=8)(compile_chains)


@dataclass(frozen=True)
class Run:
    """What `nuts` gives, as NumPy arrays. Warm-up is left out."""

    draws: Nest
    """Nested like the initial values, with the axes (chain, draw, ...) that ArviZ reads."""
    stats: dict[str, Array]
    """For each chain and draw, by ArviZ's names: `acceptance_rate`, `diverging`, `energy`, `lp`,
    `n_steps`, `step_size` and `tree_depth`."""
    step_size: Array
    """Each chain's, after warm-up."""
    inverse_mass: Nest
    """Each chain's estimate of the variances of the free coordinates, nested like `draws`."""

    @property
    def divergences(self) -> Array:
        """The number of divergent transitions in each chain."""
        return np.asarray(self.stats["diverging"].sum(axis=1))

    def summary(self) -> str:
        """A table of each parameter's moments, quantiles, effective sample size and R-hat."""
        return summary_table(self.draws)


def nuts(
    log_density: Callable[[Nest], ArrayLike],
    initial: Nest,
    *,
    constraints: Nest = None,
    draws: int = 1000,
    warmup: int = 1000,
    step_size: float = 1.0,
    target_accept: float = 0.8,
    max_depth: int = 10,
    seed: int | None = None,
    progress: bool | None = None,
    backend: str = "native",
) -> Run:
    """Draw from a density with the No-U-Turn Sampler.

    `log_density` takes one chain's parameters, and may leave out a constant. `initial` is an
    array, or a nest of them, with the chains along axis 0. `constraints`, nested alike, makes
    parameters `Bounded` or a `Simplex`; the sampler then adds the log of the Jacobian.

    In `warmup` iterations each chain tunes its step size, from `step_size` and towards the mean
    acceptance rate `target_accept`, and a diagonal mass. A trajectory doubles at most `max_depth`
    times. Without a `seed`, the global generator gives one. A progress bar is shown on standard
    error if that is a terminal, unless `progress` says otherwise. A run that shows signs of
    trouble gives a `SamplingWarning`.
    """
    if not callable(log_density):
        raise TypeError(f"nuts: log_density must be a function, got {type(log_density).__name__}")
    _check_count("draws", draws, 1, math.inf)
    _check_count("warmup", warmup, 0, math.inf)
    _check_count("max_depth", max_depth, 1, _MAX_DEPTH)
    if not 0 < step_size < math.inf:
        raise ValueError(f"nuts: step_size must be positive and finite, got {step_size}")
    if not 0 < target_accept < 1:
        raise ValueError(f"nuts: target_accept must lie between 0 and 1, got {target_accept}")
    positions, layout = _packed(initial, constraints)
    claim_package(getattr(log_density, "__module__", None))
    evaluate, advance = _compiled(log_density, layout, backend)
    chains = _start(positions, evaluate, step_size, seed)
    schedule = np.concatenate([warmup_schedule(warmup), np.zeros(draws + DRAWS_PER_CALL, np.int32)])
    limits = asarray(max_depth, int32), asarray(target_accept, positions.dtype)
    kept: list[dict[str, Array]] = []
    with _progress_bar(warmup + draws, progress) as show:
        divergences = 0
        for start in range(0, warmup + draws, DRAWS_PER_CALL):
            count = min(DRAWS_PER_CALL, warmup + draws - start)
            chains, rows = advance(
                chains, schedule[start : start + DRAWS_PER_CALL], asarray(count), *limits
            )
            if (first := max(0, warmup - start)) < count:
                kept.append({name: x.numpy()[:, first:count] for name, x in rows.items()})
                divergences += int(kept[-1]["diverging"].sum())
            show(start + count, f"sampling, {divergences} divergent" if kept else "warming up")
    stats = {
        name: np.concatenate([rows[name] for rows in kept], axis=1) for name in sorted(kept[0])
    }
    sizes, masses = (np.array(x) for x in (chains.tuning.step_size, chains.tuning.inverse_mass))
    values = [
        x if type(x) is np.ndarray else np.array(x)
        for x in layout.parameters(stats.pop("position"))[0]
    ]
    nested = layout.structure.build
    run = Run(nested(values), stats, sizes, nested(layout.parts(masses)))
    for problem in problems(run.draws, stats, max_depth):
        warnings.warn(f"nuts: {problem}", SamplingWarning, stacklevel=2)
    return run


def _compiled(log_density: Callable[[Any], Any], layout: Layout, backend: str) -> CompiledChains:
    """The compiled chains, in which a proposal whose factorisation fails is a divergence.

    Screening the matrices costs time, so it begins only with the first call that fails.
    """
    is_kept, model = isinstance(log_density, Hashable), (log_density, layout, backend)
    plain, screened = (_recently_compiled if is_kept else compile_chains)(*model), None

    def advance(*args: Any) -> tuple[Chain, dict[str, Tensor]]:
        nonlocal screened
        if screened is None:
            with suppress(np.linalg.LinAlgError):
                return plain.advance(*args)
            screened = (_recently_screened if is_kept else compile_chains)(*model)
        with failing_as_nan():
            return screened.advance(*args)

    return CompiledChains(plain.evaluate, advance)


def _check_count(name: str, value: Any, least: int, most: float) -> None:
    try:
        operator.index(value)
    except TypeError:
        raise TypeError(f"nuts: {name} must be an integer, got {value!r}") from None
    if not least <= value <= most:
        allowed = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"nuts: {name} must be {allowed}, got {value}")


def _packed(initial: Any, constraints: Any) -> tuple[Tensor, Layout]:
    """The initial values as one vector for each chain: float32 if all are, else float64."""
    leaves, structure = tree.flatten(initial, is_list_of_numbers)
    arrays = [asarray(leaf).numpy() for leaf in leaves]
    if any(x.dtype.kind not in "iuf" for x in arrays):
        raise TypeError("nuts: the initial values must be real numbers")
    if len({x.shape[:1] for x in arrays}) != 1 or not arrays[0].ndim:
        shapes = ", ".join(str(x.shape) for x in arrays) or "nothing"
        raise ValueError(f"nuts: each initial value needs the chains along axis 0, got {shapes}")
    dtype = np.float32 if all(x.dtype == np.float32 for x in arrays) else np.float64
    sets = tuple(per_leaf(constraints, structure))
    for position, (name, values) in enumerate(named_leaves(structure.build(arrays))):
        try:
            arrays[position] = sets[position]._freed(values)
        except ValueError as error:
            raise ValueError(f"nuts: the initial value of {name} {error}") from None
    if not any(x.size for x in arrays):
        raise ValueError("nuts: there must be at least one chain and one parameter")
    vectors = np.concatenate([x.reshape(len(x), -1) for x in arrays], axis=1, dtype=dtype)
    are_numpy = tuple(not isinstance(leaf, ArrayMethods) for leaf in leaves)
    return asarray(vectors), Layout(structure, tuple(x.shape[1:] for x in arrays), sets, are_numpy)


def _start(
    positions: Tensor, evaluate: Callable[..., Any], step_size: float, seed: int | None
) -> Chain:
    """The state of the chains before warm-up. Each must start at a finite density and gradient."""
    point = Point(positions, *evaluate(positions))
    is_sound = np.isfinite(point.log_density.numpy()) & np.isfinite(point.gradient.numpy()).all(1)
    if not is_sound.all():
        chain = int(np.argmin(is_sound))
        raise ValueError(
            f"nuts: the log density or its gradient is not finite where chain {chain} starts"
        )
    steps = full(len(positions), step_size, positions.dtype)
    keys = random.split(None if seed is None else random.key(seed), len(positions))
    return Chain(point, start_tuning(steps, ones_like(positions)), keys)


@contextmanager
def _progress_bar(total: int, wanted: bool | None) -> Iterator[Callable[[int, str], None]]:
    """Gives a function of the iterations done and a description, which updates the bar."""
    if not (wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty())):
        yield lambda done, phase: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("compiling", total=total)
        yield lambda done, phase: bar.update(task, completed=done, description=phase)
