"""One LSTM layer that reads an MNIST digit row by row."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from model_zoo.common import lstm_cell, mnist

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

    def call(self, rows: Any) -> Any:
        # The bias is the weight of a constant input, which saves a pass over the gates each way.
        kernel = tf.concat(
            [tf.matmul(self.projection, self.kernel), self.bias[None], self.recurrent_kernel], 0
        )
        # With the batch last, each gate is one block of memory, and splitting them copies nothing.
        kernel, rows = tf.transpose(kernel), tf.transpose(rows, [1, 2, 0])
        ones = tf.ones_like(rows[0, :1])
        output = cell = tf.zeros([self.units, tf.shape(rows)[2]], rows.dtype)
        for row in tf.unstack(rows):
            gates = tf.matmul(kernel, tf.concat([row, ones, output], 0))
            output, cell = lstm_cell.advance(gates, cell, axis=0)
        return tf.transpose(output)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0], self.units

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}


WORKLOAD = MnistLstm
