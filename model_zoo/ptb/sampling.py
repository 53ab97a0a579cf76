"""A training loss that scores each word against a sample of the vocabulary."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from model_zoo.common.products import flat

# Strata widen with the cube of their place, so the commonest words have one each.
_GROWTH = 4


class WordSample(keras.layers.Layer):
    """Sampled softmax (Bengio and Senécal, 2008), with one word from each stratum of ids.

    A label takes the place of its own stratum's word, and each logit is raised by the logarithm of
    its stratum's width. The loss then has the same optimum as the whole softmax's.
    """

    def __init__(self, words: int, sampled_words: int) -> None:
        super().__init__(autocast=False)
        places = np.arange(sampled_words + 1)
        spare = (words - sampled_words) * (places / sampled_words) ** _GROWTH
        edges = (places + spare.round()).astype("int32")
        self.starts, self.widths = edges[:-1], np.diff(edges)
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    def call(self, features: Any, labels: Any, kernel: Any, bias: Any) -> Any:
        """Each label's loss, in float32."""
        count, rows, chosen = len(self.starts), flat(features), tf.reshape(labels, [-1])
        drawn = self.starts + keras.random.randint([count], 0, 2**30, seed=self.seeds) % self.widths
        strata = tf.gather(np.repeat(np.arange(count, dtype="int32"), self.widths), chosen)

        # One gather, since the gradient of each is as large as the whole kernel.
        ids = tf.concat([drawn, chosen], 0)
        weights = tf.cast(tf.gather(kernel, ids), rows.dtype)
        log_widths = np.repeat(np.log(self.widths, dtype="float32"), self.widths)
        offsets = tf.gather(bias + log_widths, ids)
        sizes = [count, tf.size(chosen)]
        (rivals, own), (rival_offsets, own_offsets) = (
            tf.split(each, sizes) for each in (weights, offsets)
        )
        logits = tf.nn.bias_add(
            tf.cast(tf.matmul(rows, rivals, transpose_b=True), tf.float32), rival_offsets
        )
        wanted = tf.reduce_sum(tf.cast(rows * own, tf.float32), -1) + own_offsets
        places = tf.stack([tf.range(tf.size(chosen)), strata], 1)
        logits = tf.tensor_scatter_nd_update(logits, places, wanted)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(strata, logits)
        return tf.reshape(losses, tf.shape(labels))
