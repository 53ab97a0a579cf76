"""Counts what an eager forward pass makes."""

import contextlib
import functools
from collections.abc import Callable, Generator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from date_tf.patching import patched

# Tracing a recurrence takes about as long as this many of its steps take eagerly.
_MOST_EAGER_STEPS = 48


@contextlib.contextmanager
def counting(model: Any) -> Generator[np.ndarray, None, None]:
    """Gives the running totals of floating-point bytes, and of the operations that made them."""
    totals = np.zeros(2, np.int64)

    def count(kind: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
        # A function that the model traces just now has tensors of unknown size.
        floats = [tensor for tensor in outputs if tensor.dtype.is_floating]
        if floats:
            totals[:] += sum((t.shape.num_elements() or 0) * t.dtype.size for t in floats), 1

    with contextlib.ExitStack() as stack:
        for layer in model._flatten_layers():
            if _is_plain_recurrence(layer) and not model.run_eagerly:
                quicker = functools.partial(_recur, layer.inner_loop, totals)
                stack.enter_context(patched(layer, "inner_loop", quicker))
        op_callbacks.add_op_callback(count)
        stack.callback(op_callbacks.remove_op_callback, count)
        yield totals


def _is_plain_recurrence(layer: Any) -> bool:
    """Whether its steps are all alike, and change nothing but its states."""
    if not isinstance(layer, keras.layers.RNN) or layer.unroll:
        return False
    modules = (type(part).__module__ for part in layer._flatten_layers())
    return all(module.startswith("keras.src.layers.rnn.") for module in modules)


def _recur(
    loop: Callable[..., Any],
    totals: np.ndarray,
    sequences: Any,
    initial_state: Any,
    mask: Any,
    training: bool,
) -> Any:
    """Runs a long recurrence as a graph, and works out its counts from its first steps."""

    def whole() -> Any:
        return loop(sequences, initial_state, mask, training)

    def made_by(steps: int) -> np.ndarray:
        inputs, masks = tf.nest.map_structure(
            lambda part: None if part is None else part[:, :steps], (sequences, mask)
        )
        before = totals.copy()
        loop(inputs, initial_state, masks, training)
        return totals - before

    if not tf.executing_eagerly() or sequences.shape[1] <= _MOST_EAGER_STEPS:
        return whole()
    at_first, two, three = totals.copy(), made_by(2), made_by(3)
    results = tf.function(whole, autograph=False).get_concrete_function()()
    totals[:] = at_first + two + (sequences.shape[1] - 2) * (three - two)
    return results
