"""One LSTM step each way, with Keras's order of gates: input, forget, candidate, output.

The cell and its arithmetic are float32 whatever the products' type. A bfloat16 cell would round
small changes away, and a CPU has to widen each bfloat16 operand anyway.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

KEPT_DTYPES = [tf.float32] * 6


def advance(gates: Any, cell: Any, axis: int = -1) -> tuple[Any, Any, list[Any]]:
    """From the gates before their activations: the output, the cell, and what `retreat` needs."""
    admit, forget, candidate, emit = tf.split(tf.cast(gates, tf.float32), 4, axis)
    admit, forget, emit = map(tf.sigmoid, (admit, forget, emit))
    candidate = tf.tanh(candidate)
    next_cell = forget * cell + admit * candidate
    squashed = tf.tanh(next_cell)
    output = tf.cast(emit * squashed, gates.dtype)
    return output, next_cell, [admit, forget, candidate, emit, cell, squashed]


def retreat(kept: Sequence[Any], of_output: Any, of_cell: Any, axis: int = -1) -> tuple[Any, Any]:
    """The gradients of `advance`'s gates and cell, from those of its output and cell."""
    admit, forget, candidate, emit, cell, squashed = kept
    dtype, of_output = of_output.dtype, tf.cast(of_output, tf.float32)
    through_sigmoid, through_tanh = tf.raw_ops.SigmoidGrad, tf.raw_ops.TanhGrad
    of_cell += through_tanh(y=squashed, dy=of_output * emit)
    of_gates = [
        through_sigmoid(y=admit, dy=of_cell * candidate),
        through_sigmoid(y=forget, dy=of_cell * cell),
        through_tanh(y=candidate, dy=of_cell * admit),
        through_sigmoid(y=emit, dy=of_output * squashed),
    ]
    return tf.cast(tf.concat(of_gates, axis), dtype), of_cell * forget


def open_forget_gate(shape: Any, dtype: Any = None) -> Any:
    """An initializer for the bias: 1 for the forget gate, and 0 for the others."""
    return keras.ops.convert_to_tensor(np.repeat([0, 1, 0, 0], shape[0] // 4), dtype or "float32")
