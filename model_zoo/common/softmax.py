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
        chosen = tf.reshape(labels, [-1])
        loss = tf.custom_gradient(lambda *tensors: _cross_entropy(chosen, smoothing, *tensors))
        weights = map(tf.convert_to_tensor, (self.kernel, self.bias))
        return tf.reshape(loss(flat(features), *weights), tf.shape(labels))

    def logits(self, features: Any) -> Any:
        return _logits(features, self.kernel, self.bias)


def _single(tensor: Any) -> Any:
    return tf.cast(tensor, tf.float32)


def _logits(rows: Any, kernel: Any, bias: Any) -> Any:
    # The extra axis keeps the bias out of oneDNN's product, where adding it costs ten times more.
    return flat(_single(tf.matmul(rows, kernel, transpose_b=True))[None] + bias)


def _cross_entropy(labels: Any, smoothing: float, rows: Any, kernel: Any, bias: Any) -> Any:
    """The losses, and a function for their gradients."""
    logits, words = _logits(rows, kernel, bias), kernel.shape[0]
    places = tf.stack([tf.range(tf.size(labels)), tf.cast(labels, tf.int32)], 1)
    highest, wanted = tf.reduce_max(logits, -1), tf.gather_nd(logits, places)
    if smoothing:
        wanted += smoothing * (tf.reduce_mean(logits, -1) - wanted)
    with tf.control_dependencies([wanted]):  # The logits' last reader may overwrite them.
        odds = tf.exp(logits - highest[:, None])
    total = tf.reduce_sum(odds, -1)

    def gradients(upstream: Any) -> Any:
        # The probabilities are never formed: the small factors take the division instead.
        # The labels are subtracted in float32, since a sure prediction leaves very little.
        errors = tf.tensor_scatter_nd_sub(odds, places, (1 - smoothing) * total)
        if smoothing:
            errors -= (smoothing / words * total)[:, None]
        errors, scale = tf.cast(errors, rows.dtype), (upstream / total)[:, None]
        of_rows = tf.cast(_single(project(errors, kernel)) * scale, rows.dtype)
        scaled = tf.cast(_single(rows) * scale, rows.dtype)
        of_bias = tf.matmul(tf.cast(scale, rows.dtype), errors, transpose_a=True)[0]
        return of_rows, tf.matmul(errors, scaled, transpose_a=True), _single(of_bias)

    return highest + tf.math.log(total) - wanted, gradients
