"""Dropout for large activations, whose random numbers cost a CPU more than the masking does."""

from typing import Any

import keras
import tensorflow as tf

from date_tf.distribute.hardware import has_accelerator

_LEVELS = 2**16


class Dropout(keras.layers.Dropout):
    """Spends 16 random bits on a value, where Keras draws 32 and makes a float of them.

    It keeps Keras's class name, which a checkpoint's record of its model includes.
    """

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not (training and self.rate) or has_accelerator():
            return super().call(inputs, training)
        size, seed = tf.size(inputs), tf.cast(self.seed_generator.next(), tf.int32)
        pairs = tf.random.stateless_uniform([(size + 1) // 2], seed, None, None, tf.int32)
        draws = tf.reshape(tf.bitcast(pairs, tf.int16), [-1])[:size]
        kept = tf.reshape(draws >= int(self.rate * _LEVELS) - _LEVELS // 2, tf.shape(inputs))
        return inputs * (tf.cast(kept, inputs.dtype) * (1 / (1 - self.rate)))
