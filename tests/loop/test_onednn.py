"""TensorFlow leaves oneDNN off on many processors, so these turn it on in a new process."""

import concurrent.futures
import multiprocessing

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import date_tf


def normalised(images):
    ones = tf.ones(images.shape[-1])
    return tf.compat.v1.nn.fused_batch_norm(images, ones, 0 * ones)[0]


def trained(at_once):
    keras.utils.set_random_seed(0)
    x = np.random.default_rng(0).random((4096, 6, 6, 8), "float32")
    inputs = features = keras.Input(x.shape[1:])
    for _ in range(3):  # oneDNN fuses the sum into the convolution.
        features = features + layers.Conv2D(8, 3, padding="same")(features)
    model = keras.Model(inputs, layers.Lambda(normalised)(features))
    model.compile("sgd", "mse")
    cut = {"micro_batch_size": 4, "micro_batches_at_once": at_once}
    history = date_tf.fit(model, x, x, batch_size=2048, epochs=3, verbose=0, **cut).history
    return history, model.get_weights()


def test_overlapping_pieces_do_not_share_a_kernels_buffers(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        consecutive, overlapping = pool.map(trained, (1, 2))
    np.testing.assert_equal(overlapping, consecutive)
