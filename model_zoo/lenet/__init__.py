"""LeNet on MNIST."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

from date_tf.distribute.hardware import has_accelerator
from model_zoo.common import mnist
from model_zoo.lenet import spectral


class LeNet(mnist.Mnist):
    model_defaults = {"filters": [16, 32], "units": 256, "dropout": 0.4}

    def build_model(self) -> Any:
        settings = self.model_settings
        return keras.Sequential(
            [
                keras.Input(mnist.SHAPE, dtype="uint8"),
                layers.Rescaling(1 / 255),
                *[PooledConvolution(filters, 5) for filters in settings["filters"]],
                layers.Flatten(),
                layers.Dense(settings["units"], activation="relu"),
                layers.Dropout(settings["dropout"]),
                layers.Dense(10, dtype="float32"),
            ]
        )


@keras.saving.register_keras_serializable(package="model_zoo")
class PooledConvolution(layers.Conv2D):
    """Convolution, bias, ReLU and 2x2 max pooling.

    A maximum commutes with the bias and the ReLU, so they come last, on a quarter of the values.
    """

    def call(self, images: Any, training: bool = False) -> Any:
        # Accelerators have quicker kernels of their own, and an export should stay plain.
        if training and images.shape[-1] > 1 and not has_accelerator():
            pooled = spectral.pooled_convolution(images, tf.convert_to_tensor(self.kernel))
        else:
            pooled = ops.max_pool(self.convolution_op(images, self.kernel), 2, 2)
        return ops.relu(pooled + self.bias)

    def compute_output_shape(self, input_shape: Any) -> Any:
        batch, height, width, channels = super().compute_output_shape(input_shape)
        return batch, height // 2, width // 2, channels


WORKLOAD = LeNet
