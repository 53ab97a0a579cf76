"""A loop over time that, unlike `tf.scan`, copies neither its inputs nor what it records."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def with_own_gradients(function: Callable[..., Any], training: bool, *inputs: Any) -> Any:
    """`function` returns its outputs and their gradient function, which an export cannot hold."""
    return tf.custom_gradient(function)(*inputs) if training else function(*inputs)[0]


def over_time(
    step: Callable[..., tuple[list[Any], list[Any]]],
    length: Any,
    state: list[Any],
    dtypes: list[Any],
    reverse: bool = False,
) -> tuple[list[Any], list[Any]]:
    """Runs `state, recorded = step(time, *state)`.

    Returns the last state, and a `TensorArray` for each tensor in `recorded`, of these `dtypes`.
    """

    def advance(index: Any, state: list[Any], arrays: list[Any]) -> tuple[Any, ...]:
        time = length - 1 - index if reverse else index
        after, recorded = step(time, *state)
        return (
            index + 1,
            [tf.ensure_shape(new, old.shape) for new, old in zip(after, state, strict=True)],
            [array.write(time, each) for array, each in zip(arrays, recorded, strict=True)],
        )

    arrays = [tf.TensorArray(dtype, length, clear_after_read=False) for dtype in dtypes]
    return tf.while_loop(lambda index, *_: index < length, advance, (0, state, arrays))[1:]
