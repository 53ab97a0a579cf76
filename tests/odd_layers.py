"""Layers of width 8 that use their variables in ways that a dense layer does not."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops


def spectral():
    return layers.SpectralNormalization(layers.Dense(8))


class Storing(layers.Layer):
    """In training it stores `update(old, inputs)`, and then shifts its inputs by `shift(new)`."""

    def __init__(self, first, update, shift=lambda _: 0.0):
        super().__init__()
        self.update, self.shift = update, shift
        self.stored = keras.Variable(np.asarray(first), trainable=False)

    def call(self, inputs, training=False):
        if training:
            self.stored.assign(self.update(self.stored.value, inputs))
        return inputs + self.shift(self.stored.value)


def centring():
    return Storing(np.zeros(8, "float32"), lambda old, x: (old + ops.mean(x, 0)) / 2, ops.negative)


def lowest():
    return Storing(np.float32("inf"), lambda old, x: ops.minimum(old, ops.min(x)))


def flag():
    return Storing(False, lambda old, _: ops.logical_not(old))


def large_integer():
    """Negative and past 2^32. Its last digits reach the outputs."""
    return Storing(
        np.int64(1),
        lambda old, _: -(old * 48271 % 2**40),
        lambda new: ops.cast(new % 7, "float32"),
    )


class Counting(layers.Layer):
    """Counts outside, in a loop and in a branch of the loop. Each count reaches the outputs."""

    def __init__(self, **settings):
        super().__init__()
        self.count = self.add_weight((), "zeros", **({"trainable": False} | settings))

    def call(self, inputs):
        def turn(index, x):
            x = x * 0.9 + tf.sin(self.count)
            self.count.assign_add(1.0)
            return index + 1, tf.cond(index == 1, lambda: self.bump(x), lambda: x)

        return self.bump(tf.while_loop(lambda i, _: i < 3, turn, (0, self.bump(inputs)))[1])

    def bump(self, x):
        self.count.assign_add(0.25)
        return x + tf.cos(self.count)

    def compute_output_shape(self, shape):
        return shape


def recurrent(make):
    """An RNN whose cell ends in `make()`."""

    class Cell(layers.Layer):
        state_size = 8

        def build(self, shape):
            self.inner = keras.Sequential([keras.Input((8,)), layers.Dense(8, "tanh"), make()])

        def call(self, inputs, states, training=False):
            outputs = self.inner(inputs + states[0], training=training)
            return outputs, [outputs]

    return keras.Sequential([keras.Input((8,)), layers.RepeatVector(3), layers.RNN(Cell())])


class InTraining(layers.Layer):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def call(self, inputs, training=False):
        return self.change(inputs) if training else inputs


class GatedMixing(layers.Layer):
    def build(self, shape):
        self.gate = self.add_weight((), "zeros")

    def call(self, inputs):
        return inputs + self.gate * ops.mean(inputs, 0)


class Wrapped(layers.Layer):
    """Runs a regularised dense layer, and then `after`, inside `wrap`."""

    def __init__(self, wrap, after=layers.Identity):
        super().__init__()
        self.dense, self.after = layers.Dense(8, kernel_regularizer="l2"), after()
        self.run = {
            training: wrap(lambda x, t=training: self.after(self.dense(x), training=t))
            for training in (False, True)
        }

    def build(self, shape):
        self.dense.build(shape)
        self.after.build(shape)

    def call(self, inputs, training=False):
        return self.run[bool(training)](inputs)


class InFunction(layers.Dense):
    def __init__(self):
        super().__init__(8, kernel_regularizer="l2")

    @tf.function
    def call(self, inputs):
        return tf.matmul(inputs, self.kernel) + self.bias

    compute_output_shape = layers.Layer.compute_output_shape  # So that building traces `call`.


def in_remat():
    return Wrapped(keras.remat)


def saved(last=layers.Identity):
    inner = keras.Sequential([keras.Input((8,)), layers.Dense(8), last()])
    archive, signature = keras.export.ExportArchive(), [tf.TensorSpec([None, 8])]
    archive.track(inner)
    archive.add_endpoint("serve", lambda x: inner(x), signature)
    archive.add_endpoint("train", lambda x: inner(x, training=True), signature)
    with tempfile.TemporaryDirectory() as folder:
        archive.write_out(folder, verbose=False)
        return layers.TFSMLayer(folder, call_training_endpoint="train")


class Penalised(layers.Layer):
    def __init__(self, penalty):
        super().__init__()
        self.penalty = penalty

    def call(self, inputs, training=False):
        if training:
            self.add_loss(self.penalty(inputs))
        return inputs
