"""Losses over very many classes, which score the true ones and a random few of the rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.tf._ops.arrays import gather
from tigon.tf._ops.conversion import convert_to_tensor, op
from tigon.tf._ops.random import log_uniform_candidate_sampler
from tigon.tf_semantics import networks


def _logits_and_targets(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_true: int,
    sampled_values: Any,
    remove_accidental_hits: bool,
) -> tuple[Tensor, Tensor]:
    """For each example, its true classes and then the sampled ones."""
    x, classes = convert_to_tensor(inputs), convert_to_tensor(labels)
    if classes.ndim != 2 or classes._shape[1] != num_true:
        raise ValueError(f"`labels` must have the shape (batch, {num_true}), got {classes.type}")
    sampled, *counts = tg.stop_gradient(list(map(convert_to_tensor, sampled_values)))
    true = tg.sum(gather(weights, classes) * x[:, None], -1) + gather(biases, classes)
    false = x @ gather(weights, sampled).T + gather(biases, sampled)
    if remove_accidental_hits:
        false = tg.where(tg.any(classes[..., None] == sampled, 1), tg.finfo(x.dtype).min, false)
    true, false = (y - tg.log(count) for y, count in zip((true, false), counts, strict=True))
    targets = [tg.ones_like(true) / num_true, tg.zeros_like(false)]
    return tg.concat([true, false], 1), tg.concat(targets, 1)


@op
def nce_loss(
    weights: ArrayLike,
    biases: ArrayLike,
    labels: ArrayLike,
    inputs: ArrayLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[ArrayLike] | None = None,
    remove_accidental_hits: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """Each example's loss in telling its classes from sampled ones, each by itself."""
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            labels, num_true, num_sampled, True, num_classes
        )
    scored = _logits_and_targets(
        weights, biases, labels, inputs, num_true, sampled_values, remove_accidental_hits
    )
    return tg.sum(networks.sigmoid_cross_entropy(*scored), 1)


@op
def sampled_softmax_loss(
    weights: ArrayLike,
    biases: ArrayLike,
    labels: ArrayLike,
    inputs: ArrayLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[ArrayLike] | None = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Each example's softmax cross entropy among its classes and sampled ones."""
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            labels, num_true, num_sampled, True, num_classes, seed
        )
    scored = _logits_and_targets(
        weights, biases, labels, inputs, num_true, sampled_values, remove_accidental_hits
    )
    return networks.softmax_cross_entropy(*scored, -1)
