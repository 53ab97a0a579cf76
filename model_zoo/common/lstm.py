"""An LSTM layer whose time loop holds a single matrix product in each direction.

The inputs are projected for all steps at once, and so is the recurrent kernel's gradient, which
automatic differentiation would add up one step at a time.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from model_zoo.common import lstm_cell
from model_zoo.common.products import (
    Multiplier,
    flat,
    loop_multiplier,
    project,
    training_multiplier,
)
from model_zoo.common.time_loop import over_time, with_own_gradients


class Lstm(keras.layers.Layer):
    """Takes time-major inputs. Its weights are laid out as those of Keras's LSTM."""

    def __init__(self, inputs: int, units: int, scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.kernel = self.add_weight((inputs, 4 * units), uniform(scale), name="kernel")
        self.recurrent_kernel = self.add_weight(
            (units, 4 * units), uniform(scale), name="recurrent_kernel"
        )
        self.bias = self.add_weight((4 * units,), "zeros", name="bias")
        self.built = True

    def call(self, inputs: Any, state: Any = None, training: bool = False) -> tuple[Any, Any]:
        """The outputs, and the last state. A state is (batch, 2, units): output and cell."""
        if state is None:
            state = tf.zeros([tf.shape(inputs)[1], 2, self.units], inputs.dtype)
        projected = tf.nn.bias_add(project(inputs, self.kernel), self.bias)
        kernel = tf.convert_to_tensor(self.recurrent_kernel)
        prepare = training_multiplier if training else loop_multiplier
        given = projected, kernel, state[:, 0], tf.cast(state[:, 1], tf.float32)
        outputs, cell = with_own_gradients(lambda *each: _recur(prepare, *each), training, *given)
        return outputs, tf.stack([outputs[-1], tf.cast(cell, outputs.dtype)], 1)


def uniform(scale: float) -> Any:
    return keras.initializers.RandomUniform(-scale, scale)


def _recur(
    prepare: Callable[..., Multiplier],
    projected: Any,
    kernel: Any,
    first_output: Any,
    first_cell: Any,
) -> Any:
    length, rows = tf.shape(projected)[0], tf.shape(projected)[1]
    times_kernel = prepare(kernel, rows)

    def forward(time: Any, output: Any, cell: Any) -> Any:
        gates = projected[time] + times_kernel(output)
        output, cell, kept = lstm_cell.advance(gates, cell)
        return [output, cell], [output, *kept]

    (_, last_cell), (each_output, *kept) = over_time(
        forward, length, [first_output, first_cell], [kernel.dtype, *lstm_cell.KEPT_DTYPES]
    )
    outputs = tf.ensure_shape(each_output.stack(), [projected.shape[0], *first_output.shape])

    def gradients(of_outputs: Any, of_last_cell: Any) -> Any:
        of_outputs = tf.convert_to_tensor(of_outputs)
        times_transposed = prepare(kernel, rows, transposed=True)

        def backward(time: Any, of_output: Any, of_cell: Any) -> Any:
            of_gates, of_cell = lstm_cell.retreat(
                [each.read(time) for each in kept], of_output + of_outputs[time], of_cell
            )
            return [times_transposed(of_gates), of_cell], [of_gates]

        of_last = [tf.zeros_like(first_output), of_last_cell]
        of_first, (of_each,) = over_time(backward, length, of_last, [kernel.dtype], reverse=True)
        of_gates = tf.ensure_shape(of_each.stack(), projected.shape)
        earlier = tf.concat([first_output[None], outputs[:-1]], 0)
        return of_gates, tf.matmul(flat(earlier), flat(of_gates), transpose_a=True), *of_first

    return (outputs, last_cell), gradients
