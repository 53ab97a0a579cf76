"""Models that call `tf.random` themselves."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys

import date_tf
from date_tf.loop import splitting

X, Y = toys.data()


def uniform(rows):
    return tf.random.uniform([rows])


def in_a_loop(rows):
    return tf.map_fn(lambda _: uniform(1)[0], tf.zeros([rows]))


def noisy(draw, seen=None):
    class Noise(keras.layers.Layer):
        def call(self, inputs, training=False):
            if not training:
                return inputs
            noise = tf.cast(draw(tf.shape(inputs)[0]), tf.float32)
            if seen is not None:
                tf.numpy_function(seen.append, [noise], [])
            return inputs + noise[:, None]

    return toys.classifier(keras.optimizers.SGD(0.01), Noise)


def draws_in_a_run(draw, **cut):
    """Each piece's, in two steps of four pieces."""
    seen, (x, y) = [], toys.data(2048)
    model = noisy(draw, seen)
    date_tf.fit(model, x, y, batch_size=1024, micro_batch_size=256, verbose=0, **cut)
    return np.array(seen[-8:])


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda rows: tf.random.uniform([rows], 1, 3, tf.float64), 2, 3**-0.5),
        (lambda rows: tf.random.uniform([rows], 1, 3, tf.int64), 1.5, 0.5),
        (lambda rows: tf.random.normal([rows], 1, 2, seed=7), 1, 2),
        (lambda rows: tf.random.truncated_normal([rows], 1), 1, 0.88),
        (lambda rows: tf.random.categorical([[0.0, 0.0]], rows)[0], 0.5, 0.5),
        (lambda rows: tf.random.gamma([rows], [1.0, 4.0], 2.0)[:, 1], 2, 1),
        (lambda rows: tf.random.poisson([rows], [1.0, 4.0])[:, 1], 4, 2),
        (lambda rows: tf.random.shuffle(tf.range(rows) % 2), 0.5, 0.5),
        (lambda rows: tf.nn.dropout(tf.ones([rows]), 0.5), 1, 1),
        (in_a_loop, 0.5, 12**-0.5),
        (lambda rows: tf.vectorized_map(lambda _: uniform(1)[0], tf.zeros([rows])), 0.5, 12**-0.5),
        (tf.function(uniform), 0.5, 12**-0.5),
    ],
)
def test_overlapping_pieces_draw_numbers_of_their_own(draw, mean, deviation, monkeypatch):
    monkeypatch.setattr(splitting, "uses_onednn", lambda: True)  # Then each has its own kernels.
    pieces = draws_in_a_run(draw, micro_batches_at_once=2)
    assert len(np.unique(pieces, axis=0)) == 8
    assert pieces.mean() == pytest.approx(mean, abs=0.1 * deviation)
    assert pieces.std(1).mean() == pytest.approx(deviation, rel=0.1)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_resumed_run_goes_on_with_the_draws(jit_compile, tmp_path):
    def trained(folder, *callbacks):
        model = noisy(in_a_loop)
        run = {"checkpoint_dir": folder, "checkpoint_seconds": 0, "jit_compile": jit_compile}
        date_tf.fit(model, X, Y, epochs=2, callbacks=callbacks, verbose=0, **run)
        return model

    with pytest.raises(ZeroDivisionError):
        trained(tmp_path, keras.callbacks.LambdaCallback(on_epoch_begin=lambda e, _: 1 / (1 - e)))
    resumed = trained(tmp_path)
    assert resumed.history.resumed_from_step == 2
    toys.assert_close(resumed.get_weights(), trained(None).get_weights(), 0)


def test_curvature_is_not_swamped_by_new_noise_in_each_gradient():
    quiet = date_tf.curvature(noisy(lambda rows: 0 * uniform(rows)), X, Y)
    found = date_tf.curvature(noisy(lambda rows: 0.1 * tf.random.normal([rows])), X, Y)
    assert found == pytest.approx(quiet, rel=0.1)
