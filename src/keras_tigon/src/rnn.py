"""The loop of Keras's recurrent layers. Staged, it is one loop whatever the number of steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras.src import tree

import tigon as tg
from keras_tigon.src.tensors import Op, convert_to_tensor, missing
from tigon import Tensor
from tigon.tf._ops.scanning import scan_rows


def _where(mask: Tensor, new: Tensor, old: Any) -> Tensor:
    return tg.where(tg.expand_dims(mask, range(mask.ndim, new.ndim)), new, old)


def _unmarked(structure: Any) -> list[Tensor]:
    """New tensors, to which Keras has tied no mask."""
    return [
        tg.positive(x) if x.dtype.kind == "f" else x
        for x in map(convert_to_tensor, tree.flatten(structure))
    ]


def rnn(
    step_function: Callable[..., Any],
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: Any = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> tuple[Any, Any, Any]:
    """The last output, all outputs in the order of the steps, and the last states.

    A masked step keeps the states, and repeats the last output or gives zeros.
    """
    time, output_nestings = int(not time_major), []
    sequences = [convert_to_tensor(x) for x in tree.flatten(inputs)]
    count = len(sequences)
    if mask is not None:
        sequences.append(convert_to_tensor(mask, "bool"))
    sequences = [tg.moveaxis(x, time, 0) for x in sequences]
    if go_backwards:
        sequences = [tg.flip(x, 0) for x in sequences]

    def step(carry: Any, row: list[Tensor]) -> tuple[Any, list[Tensor]]:
        states, previous = carry
        given = (*tree.pack_sequence_as(initial_states, states), *(constants or ()))
        output, new = step_function(tree.pack_sequence_as(inputs, row[:count]), given)
        output_nestings.append(output)
        outputs, new = _unmarked(output), _unmarked(new)
        if mask is not None:
            previous = [0] * len(outputs) if zero_output_for_mask or not previous else previous
            outputs = [_where(row[-1], *pair) for pair in zip(outputs, previous, strict=True)]
            new = [_where(row[-1], *pair) for pair in zip(new, states, strict=True)]
        return (new, outputs), outputs if return_all_outputs else []

    (states, last), stacks = scan_rows(
        step, (_unmarked(initial_states), []), sequences, unroll=unroll
    )
    stacks = [tg.moveaxis(x, 0, time) for x in stacks or [y[None] for y in last]]
    return (
        tree.pack_sequence_as(output_nestings[0], last),
        tree.pack_sequence_as(output_nestings[0], stacks),
        tree.pack_sequence_as(initial_states, states),
    )


def _projected(inputs: Any, kernel: Any, bias: Any, mask: Any) -> Tensor:
    """The inputs' part of the gates, for all steps in one product."""
    if mask is not None:  # Keras then runs the cell itself, and knows what a masked step gives.
        raise NotImplementedError
    gates = convert_to_tensor(inputs) @ convert_to_tensor(kernel)
    return gates if bias is None else gates + convert_to_tensor(bias)


def _gates(x: Tensor, count: int) -> list[Tensor]:
    width = x._shape[-1] // count
    return [x[..., n * width : (n + 1) * width] for n in range(count)]


def lstm(
    inputs: Any,
    initial_state_h: Any,
    initial_state_c: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Op,
    recurrent_activation: Op,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
) -> tuple[Any, Any, Any]:
    """`rnn` for an LSTM cell, with less work in each step."""
    projected, weights = _projected(inputs, kernel, bias, mask), convert_to_tensor(recurrent_kernel)

    def step(x: Tensor, states: Any) -> tuple[Tensor, list[Tensor]]:
        admit, keep, candidate, emit = _gates(x + states[0] @ weights, 4)
        cell = recurrent_activation(keep) * states[1] + recurrent_activation(admit) * activation(
            candidate
        )
        hidden = recurrent_activation(emit) * activation(cell)
        return hidden, [hidden, cell]

    states = [initial_state_h, initial_state_c]
    return rnn(
        step, projected, states, go_backwards, unroll=unroll, return_all_outputs=return_sequences
    )


def gru(
    inputs: Any,
    initial_state: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Op,
    recurrent_activation: Op,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
    reset_after: bool = True,
) -> tuple[Any, Any, Any]:
    """`rnn` for a GRU cell, with less work in each step."""
    if not reset_after:
        raise NotImplementedError
    outer, inner = (None, 0) if bias is None else convert_to_tensor(bias)
    projected, weights = (
        _projected(inputs, kernel, outer, mask),
        convert_to_tensor(recurrent_kernel),
    )

    def step(x: Tensor, states: Any) -> tuple[Tensor, list[Tensor]]:
        new, old = _gates(x, 3), _gates(states[0] @ weights + inner, 3)
        keep, reset = (recurrent_activation(new[n] + old[n]) for n in (0, 1))
        hidden = keep * states[0] + (1 - keep) * activation(new[2] + reset * old[2])
        return hidden, [hidden]

    return rnn(
        step,
        projected,
        [initial_state],
        go_backwards,
        unroll=unroll,
        return_all_outputs=return_sequences,
    )


def cudnn_ok(*args: Any, **kwargs: Any) -> bool:
    return False


# Keras falls back on running the two directions in turn.
bidirectional_lstm, bidirectional_gru = missing("bidirectional_lstm"), missing("bidirectional_gru")
