"""The zoo in bfloat16, which is the default wherever the hardware has it, against float32."""

import keras
import numpy as np
import pytest
import samples
import tensorflow as tf

from model_zoo.common.lstm import Lstm
from model_zoo.common.softmax import WordSoftmax
from model_zoo.lenet.spectral import pooled_convolution
from trainers.config import loading
from trainers.runs import models
from trainers.runs.workloads import make_workload


def gradients_of(workload, dtype):
    data, model = workload.training_data(), models.build(workload, dtype=dtype)
    if data.y is None:
        batch = next(iter(data.x(0, 0) if callable(data.x) else data.x))
    else:
        batch = data.x[: workload.batch_size], data.y[: workload.batch_size]
    x, y, _ = keras.utils.unpack_x_y_sample_weight(batch)

    @tf.function(autograph=False)
    def gradients():
        loss = model.compute_loss(x, y, model(x, training=True))
        weights = [weight.value for weight in model.trainable_weights]
        return list(map(tf.convert_to_tensor, tf.gradients(loss, weights)))

    return np.concatenate([np.ravel(gradient) for gradient in gradients()])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mnist_lstm", []),
        ("ptb_small", []),
        ("ptb_small", ["model.sampled_words=6"]),
        ("gnmt_small", ["data.subwords=40", "model.layers=3"]),
    ],
)
def test_the_gradient_is_that_of_float32(name, settings, tmp_path):
    flags = {"batch_size": 8, "data_dir": str(samples.TINY[name][0](tmp_path))}
    config = loading.load(name, ["model.units=16", "model.dropout=0", *settings], flags)
    workload = make_workload(config)
    workload.assets = workload.make_assets()
    narrow, wide = (gradients_of(workload, dtype) for dtype in ("bfloat16", "float32"))
    assert 0 < np.linalg.norm(narrow - wide) < 0.02 * np.linalg.norm(wide)


def test_the_spectral_convolution_is_that_of_float32():
    """By its outputs, since rounding moves the maxima that its gradient flows through."""
    rng = np.random.default_rng(0)
    inputs = rng.random((4, 12, 12, 16)), rng.normal(size=(5, 5, 16, 32))
    narrow, wide = (
        np.float32(pooled_convolution(*(tf.cast(each, dtype) for each in inputs)))
        for dtype in ("bfloat16", "float32")
    )
    assert 0 < np.linalg.norm(narrow - wide) < 0.02 * np.linalg.norm(wide)


def test_a_cell_adds_up_changes_that_bfloat16_would_round_away(policy):
    policy("mixed_bfloat16")
    lstm, steps, change = Lstm(1, 1, 0.0), 64, 2**-10
    lstm.bias.assign([30, 30, change, 0])  # It admits and remembers everything.
    _, state = lstm(tf.zeros([steps, 1, 1]), tf.ones([1, 2, 1], tf.bfloat16))
    assert float(state[0, 1, 0]) == pytest.approx(1 + steps * change, abs=0.005)


def test_a_sure_prediction_keeps_its_small_gradient(policy):
    policy("mixed_bfloat16")
    softmax, features = WordSoftmax(1, 2, 0.0), tf.ones([1, 1], tf.bfloat16)
    softmax.kernel.assign([[8], [0]])
    with tf.GradientTape() as tape:
        loss = softmax(features, tf.constant([0]), training=True)
    doubt = 1 / (1 + np.exp(8))
    np.testing.assert_allclose(tape.gradient(loss, softmax.kernel), [[-doubt], [doubt]], 0.02)
