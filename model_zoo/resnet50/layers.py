"""Keras's convolution and batch normalisation, with the same weights and quicker training.

They keep Keras's class names, which a checkpoint's record of its model includes.
"""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from date_tf.distribute.hardware import has_accelerator
from model_zoo.common.products import project
from model_zoo.resnet50 import winograd


@keras.saving.register_keras_serializable(package="model_zoo")
class Conv2D(layers.Conv2D):
    """On a CPU it uses matrix products where they beat oneDNN's convolution."""

    def call(self, inputs: Any, training: bool = False) -> Any:
        # Only in training, since an export should stay plain.
        plain = (*self.kernel_size, *self.strides, self.padding, self.use_bias)
        if (
            training
            and plain == (3, 3, 1, 1, "same", False)
            and inputs.dtype == "float32"
            and winograd.pays_for(inputs.shape)
            and not has_accelerator()
        ):
            return self.activation(winograd.convolve(inputs, tf.convert_to_tensor(self.kernel)))
        return super().call(inputs)

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        if (*self.kernel_size, *self.strides) != (1, 1, 1, 1) or has_accelerator():
            return super().convolution_op(inputs, kernel)
        return project(inputs, tf.reshape(kernel, kernel.shape[2:]))


@keras.saving.register_keras_serializable(package="model_zoo")
class BatchNormalization(layers.BatchNormalization):
    """One operation in each direction, where Keras makes a dozen passes over the images."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not (training and self.trainable):
            return super().call(inputs, training, mask)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma, self.beta, epsilon=self.epsilon
        )
        # It gives the unbiased variance, and Keras keeps the biased one.
        count = tf.cast(tf.size(inputs) // inputs.shape[-1], variance.dtype)
        variance *= (count - 1) / count
        for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            average.assign(average * self.momentum + value * (1 - self.momentum))
        return outputs
