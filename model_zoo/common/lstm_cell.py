"""The LSTM's arithmetic, with Keras's order of gates: input, forget, candidate, output."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf


def advance(gates: Any, cell: Any, axis: int = -1) -> tuple[Any, Any]:
    """The next output and cell state, from the gates before their activations."""
    admit, forget, candidate, emit = tf.split(gates, 4, axis)
    cell = tf.sigmoid(forget) * cell + tf.sigmoid(admit) * tf.tanh(candidate)
    return tf.sigmoid(emit) * tf.tanh(cell), cell


def open_forget_gate(shape: Any, dtype: Any = None) -> Any:
    """An initializer for the bias: 1 for the forget gate, and 0 for the others."""
    return keras.ops.convert_to_tensor(np.repeat([0, 1, 0, 0], shape[0] // 4), dtype or "float32")
