"""The cross-entropy over a large vocabulary, with few passes over the logits."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from model_zoo.common.lstm import uniform
from model_zoo.common.products import flat, loop_multiplier, project


class WordSoftmax(keras.layers.Layer):
    """A dense layer and its cross-entropy together. The kernel is (words, units)."""

    def __init__(self, units: int, words: int, scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel = self.add_weight((words, units), uniform(scale), name="kernel")
        self.bias = self.add_weight((words,), "zeros", autocast=False, name="bias")
        self.built = True

    def call(
        self, features: Any, labels: Any, smoothing: float = 0.0, training: bool = False
    ) -> Any:
        """Each label's loss, in float32."""
        # XLA merges the passes over the logits. Only training repays a compile for each shape.
        compare = _compiled_compare if training else _compare

        @tf.custom_gradient
        def losses_of(rows: Any, kernel: Any, bias: Any) -> Any:
            products = tf.matmul(rows, kernel, transpose_b=True)
            losses, errors, total = compare(products, bias, tf.reshape(labels, [-1]), smoothing)

            def gradients(upstream: Any) -> Any:
                # The probabilities are never formed: the small factors take the division instead.
                scale = upstream[:, None] / total
                of_rows = tf.cast(_single(project(errors, kernel)) * scale, rows.dtype)
                scaled = tf.cast(tf.concat([_single(rows) * scale, scale], 1), rows.dtype)
                of_both = tf.matmul(errors, scaled, transpose_a=True)
                return of_rows, of_both[:, :-1], _single(of_both[:, -1])

            return losses, gradients

        weights = map(tf.convert_to_tensor, (self.kernel, self.bias))
        return tf.reshape(losses_of(flat(features), *weights), tf.shape(labels))

    def predictor(self, rows: Any) -> Callable[[Any], Any]:
        """A function from features to logits, prepared once for a loop over about `rows` rows."""
        # Without oneDNN, a few rows take over ten times longer with `transpose_b`.
        times_kernel = loop_multiplier(tf.convert_to_tensor(self.kernel), rows, transposed=True)
        return lambda features: _logits(times_kernel(features), self.bias)


def _single(tensor: Any) -> Any:
    return tf.cast(tensor, tf.float32)


def _logits(products: Any, bias: Any) -> Any:
    # The extra axis keeps the bias out of oneDNN's product, where adding it costs ten times more.
    return flat(_single(products)[None] + bias)


def _compare(products: Any, bias: Any, labels: Any, smoothing: float) -> tuple[Any, Any, Any]:
    """The losses, and the logits' gradients as a numerator and each row's denominator."""
    logits, words = _logits(products, bias), bias.shape[0]
    wanted = _single(tf.gather(products, labels, batch_dims=1)) + tf.gather(bias, labels)
    if smoothing:
        wanted += smoothing * (tf.reduce_mean(logits, -1) - wanted)
    highest = tf.reduce_max(logits, -1, keepdims=True)
    odds = tf.exp(logits - highest)
    total = tf.reduce_sum(odds, -1, keepdims=True)
    # The labels are subtracted in float32, since a sure prediction leaves very little.
    targets = tf.one_hot(labels, words, 1 - smoothing + smoothing / words, smoothing / words)
    errors = tf.cast(odds - total * targets, products.dtype)
    return (highest + tf.math.log(total))[:, 0] - wanted, errors, total


_compiled_compare = tf.function(_compare, autograph=False, jit_compile=True)
