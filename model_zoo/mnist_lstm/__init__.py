"""One LSTM layer that reads an MNIST digit row by row."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from model_zoo.common import lstm_cell, mnist
from model_zoo.common.time_loop import over_time, with_own_gradients

_PIXEL_MEAN, _PIXEL_DEVIATION = 0.1307, 0.3081


class MnistLstm(mnist.Mnist):
    model_defaults = {"units": 128, "dropout": 0.2}

    def build_model(self) -> Any:
        return keras.Sequential(
            [
                keras.Input(mnist.SHAPE, dtype="uint8"),
                standardising(),
                layers.Reshape(mnist.SHAPE[:2]),
                ProjectedLstm(self.model_settings["units"]),
                layers.Dropout(self.model_settings["dropout"]),
                layers.Dense(10, dtype="float32"),
            ]
        )


def standardising() -> Any:
    return layers.Rescaling(1 / 255 / _PIXEL_DEVIATION, -_PIXEL_MEAN / _PIXEL_DEVIATION)


@keras.saving.register_keras_serializable(package="model_zoo")
class ProjectedLstm(layers.Layer):
    """A linear projection of each row to `units` values, and an LSTM's last output.

    The projection is multiplied into the LSTM's kernel once a call, so the rows never pay for it.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, input_shape: Any) -> None:
        units = self.units
        self.projection = self.add_weight((input_shape[-1], units), name="projection")
        self.kernel = self.add_weight((units, 4 * units), name="kernel")
        self.recurrent_kernel = self.add_weight(
            (units, 4 * units), "orthogonal", name="recurrent_kernel"
        )
        self.bias = self.add_weight((4 * units,), lstm_cell.open_forget_gate, name="bias")

    def call(self, rows: Any, training: bool = False) -> Any:
        # The bias is the weight of a constant input, which saves a pass over the gates each way.
        kernel = tf.concat(
            [tf.matmul(self.projection, self.kernel), self.bias[None], self.recurrent_kernel], 0
        )
        # With the batch last, each gate is one block of memory, and splitting them copies nothing.
        rows = tf.transpose(rows, [1, 2, 0])
        rows = tf.concat([rows, tf.ones_like(rows[:, :1])], 1)
        return tf.transpose(with_own_gradients(_read, training, rows, kernel))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}


def _read(rows: Any, kernel: Any) -> Any:
    """The last output, and a function for its gradients.

    `rows` is (time, width, batch). `kernel` takes a row stacked on the previous output.
    """
    (length, width, _), transposed = rows.shape, tf.transpose(kernel)
    zeros = tf.zeros([kernel.shape[0] - width, tf.shape(rows)[2]])

    def forward(time: Any, output: Any, cell: Any) -> Any:
        inputs = tf.concat([rows[time], output], 0)
        output, cell, kept = lstm_cell.advance(tf.matmul(transposed, inputs), cell, axis=0)
        return [output, cell], [inputs, *kept]

    first = [tf.cast(zeros, rows.dtype), zeros]
    (output, _), records = over_time(forward, length, first, [rows.dtype, *lstm_cell.KEPT_DTYPES])

    def gradients(of_output: Any) -> Any:
        for_rows, for_output = kernel[:width], kernel[width:]

        def backward(time: Any, of_output: Any, of_cell: Any, of_kernel: Any) -> Any:
            inputs, *kept = (each.read(time) for each in records)
            of_gates, of_cell = lstm_cell.retreat(kept, of_output, of_cell, axis=0)
            of_kernel += tf.cast(tf.matmul(inputs, of_gates, transpose_b=True), tf.float32)
            # The row's gradient is a product of its own, so that training can prune it.
            return [for_output @ of_gates, of_cell, of_kernel], [for_rows @ of_gates]

        of_last = [of_output, zeros, tf.zeros(kernel.shape)]
        (*_, of_kernel), (of_rows,) = over_time(
            backward, length, of_last, [rows.dtype], reverse=True
        )
        return of_rows.stack(), tf.cast(of_kernel, kernel.dtype)

    return output, gradients


WORKLOAD = MnistLstm
