"""The cross-entropy over a large vocabulary, with few passes over the logits."""

from typing import Any

import keras
import tensorflow as tf

from model_zoo.common.lstm import uniform
from model_zoo.common.products import flat, project


class WordSoftmax(keras.layers.Layer):
    """A dense layer and its cross-entropy together. The kernel is (words, units)."""

    def __init__(self, units: int, words: int, scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel = self.add_weight((words, units), uniform(scale), name="kernel")
        self.bias = self.add_weight((words,), "zeros", autocast=False, name="bias")
        self.built = True

    def call(self, features: Any, labels: Any, smoothing: float = 0.0) -> Any:
        """Each label's loss, in float32."""
        rows, chosen = flat(features), tf.reshape(labels, [-1])
        kernel, bias = tf.convert_to_tensor(self.kernel), tf.convert_to_tensor(self.bias)
        wanted_kernel, wanted_bias = tf.gather(kernel, chosen), tf.gather(bias, chosen)
        if smoothing:  # A logit is linear in its weights, so the mean logit is the mean weights'.
            total = tf.ones_like(bias[None], kernel.dtype) @ kernel  # Far quicker than a reduction.
            wanted_kernel += smoothing * (total / bias.shape[0] - wanted_kernel)
            wanted_bias += smoothing * (tf.reduce_mean(bias) - wanted_bias)
        wanted = tf.reduce_sum(_single(rows) * _single(wanted_kernel), -1) + wanted_bias
        return tf.reshape(_log_partition(rows, kernel, bias) - wanted, tf.shape(labels))

    def logits(self, features: Any) -> Any:
        return _logits(features, self.kernel, self.bias)


def _single(tensor: Any) -> Any:
    return tf.cast(tensor, tf.float32)


def _logits(rows: Any, kernel: Any, bias: Any) -> Any:
    # The extra axis keeps the bias out of oneDNN's product, where adding it costs ten times more.
    return flat(_single(tf.matmul(rows, kernel, transpose_b=True))[None] + bias)


@tf.custom_gradient
def _log_partition(rows: Any, kernel: Any, bias: Any) -> Any:
    logits = _logits(rows, kernel, bias)
    highest = tf.reduce_max(logits, -1, keepdims=True)
    odds = tf.exp(logits - highest)
    total = tf.reduce_sum(odds, -1, keepdims=True)

    def gradients(upstream: Any) -> Any:
        # The probabilities are never formed: the small factors take the division instead.
        scale, unscaled = upstream[:, None] / total, tf.cast(odds, rows.dtype)
        of_rows = tf.cast(_single(project(unscaled, kernel)) * scale, rows.dtype)
        scaled = tf.cast(tf.concat([_single(rows) * scale, scale], 1), rows.dtype)
        of_both = tf.matmul(unscaled, scaled, transpose_a=True)
        return of_rows, of_both[:, :-1], _single(of_both[:, -1])

    return (highest + tf.math.log(total))[:, 0], gradients
