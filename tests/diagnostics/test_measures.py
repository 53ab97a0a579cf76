import keras
import numpy as np
import processes
import pytest
import tensorflow as tf
import toys

import date_tf
from date_tf.diagnostics import trial

RNG = np.random.default_rng(0)


def regression(weights):
    model = keras.Sequential([keras.Input((len(weights),)), keras.layers.Dense(1, use_bias=False)])
    model.set_weights([np.array(weights, "float32")[:, None]])
    model.compile("sgd", "mse")
    return model


def test_curvature_of_least_squares():
    x, y, w = RNG.normal(size=(200, 3)) * [1, 2, 5], RNG.normal(size=200), np.array([1, -1, 0.1])
    gradient, hessian = 2 * x.T @ (x @ w - y) / 200, 2 * x.T @ x / 200
    expected = gradient @ hessian @ gradient / (gradient @ gradient)
    assert date_tf.curvature(regression(w), x, y) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("examples", "scale", "tolerance"),
    [(50, 1, 1e-2), (500, 1000, 2e-2)],
    ids=["plain", "saturated"],
)
def test_curvature_matches_an_exact_hessian_vector_product(examples, scale, tolerance):
    model, (x, y) = toys.classifier(), toys.data(examples)
    x *= scale
    weights = model.trainable_weights
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            loss = model.loss(y, model(x))
        gradients = inner.gradient(loss, weights)
    products = outer.gradient(gradients, weights, gradients)
    g, hg = (np.concatenate([np.ravel(each) for each in parts]) for parts in (gradients, products))
    assert date_tf.curvature(model, x, y) == pytest.approx(g @ hg / (g @ g), rel=tolerance)


@pytest.mark.parametrize(("whole_model", "vocabulary"), [(True, 30_000), (False, 20)])
def test_curvature_in_bfloat16_with_unused_rows_or_in_one_layer(whole_model, vocabulary, policy):
    words = np.random.default_rng(0).integers(20, size=(256, 5))

    def measure(dtype):
        keras.utils.set_random_seed(0)
        policy(dtype if whole_model else "float32")
        table = keras.layers.Embedding(vocabulary, 16, keras.initializers.RandomNormal(0, 1))
        hidden = keras.layers.Dense(8, "tanh", dtype=dtype)
        layers = [keras.Input((5,)), table, keras.layers.Flatten(), hidden, keras.layers.Dense(1)]
        model = keras.Sequential(layers)
        model.compile("adam", "mse")
        return date_tf.curvature(model, words, words[:, :1] / 10)

    assert measure("mixed_bfloat16") == pytest.approx(measure("float32"), rel=0.15)


def test_noise_scale_of_least_squares():
    """With x ~ N(0, I) in d dimensions and label noise s, it is d + 1 + d·s²/‖w‖²."""
    x, y = RNG.normal(size=(20_000, 30)), 2 * RNG.normal(size=20_000)
    found = date_tf.noise_scale(regression(np.eye(30)[0]), x[np.argsort(y)], np.sort(y))
    assert found == pytest.approx(31 + 30 * 4, rel=0.15)


def _with_and_without_loggers(replicas):
    strategy, (x, y), runs = date_tf.get_strategy(replicas=replicas), toys.data(48), []
    for fit in (date_tf.fit, keras.Model.fit):
        for logged in (False, True):
            with strategy.scope():
                model = toys.classifier(None, toys.dropout, keras.layers.BatchNormalization)
            loggers = [
                date_tf.CurvatureLogger(x, y),
                date_tf.NoiseScaleLogger(x, y),
                date_tf.TrustRatioLogger(),
            ]
            history = fit(
                model,
                x,
                y,
                batch_size=16,
                epochs=2,
                shuffle=False,
                verbose=0,
                callbacks=loggers * logged,
            )
            runs.append((model.get_weights(), history.history))
    return runs


def test_the_callbacks_log_without_changing_either_loop_under_a_strategy():
    runs = processes.call(_with_and_without_loggers, 2)
    for (plain, _), (logged, history) in (runs[:2], runs[2:]):
        toys.assert_close(logged, plain, 0)
        assert len(history["curvature"]) == 2 and min(history["noise_scale"]) > 0
        shares = {
            name.split("/", 1)[0] + name[-12:]: values[-1] for name, values in history.items()
        }
        assert (
            shares["at_upper_limit/head/kernel"] == 1 and shares["at_lower_limit/head/kernel"] == 0
        )
        assert shares["trust_ratio/head/kernel"] == pytest.approx(4**0.2)


def test_advice_is_cheap_and_leaves_the_model_alone(monkeypatch):
    from date_tf.diagnostics.gradients import Gradients
    from date_tf.loop.steps import Steps

    def rows(batch, start=0, stop=None):
        return len(batch["x"][start:stop])

    examples, at, run = [], Gradients.at, Steps.run
    monkeypatch.setattr(Gradients, "at", lambda *a: examples.append(rows(*a[2:])) or at(*a))
    monkeypatch.setattr(Steps, "run", lambda *a: examples.append(8 * a[-1]) or run(*a))
    model, (x, y) = toys.classifier(keras.optimizers.Adam(0.01)), toys.data(2000)
    before = model.get_weights()
    advice = date_tf.advise(model, x, y, base_batch_size=8, epochs=10)

    assert 0 < sum(examples) <= 10 * 2000 / 5
    toys.assert_close(model.get_weights(), before, 0)
    assert int(model.optimizer.iterations) == 0
    assert 8 <= advice.fastest_batch_size <= advice.largest_batch_size == 128
    assert f"batch_size={advice.fastest_batch_size}, epochs=10" in str(advice)


@pytest.mark.parametrize(
    "noise, fixed, example, largest, fastest",
    [
        (1e6, 1e-3, 1e-6, 128, 128),  # The fixed cost never becomes negligible.
        (1e6, 1e-3, 1e-3, 128, 64),
        (1e6, 0.0, 1e-3, 128, 8),
        (1e6, 1e-3, 0.0, 128, 128),  # The examples took too little time to measure.
        (2.5, 1e-3, 1e-6, 32, 32),
        (0.0, 1e-3, 1e-6, 8, 8),
        (float("inf"), 1e-3, 1e-6, 128, 128),
    ],
)
def test_advice_follows_the_findings(monkeypatch, noise, fixed, example, largest, fastest):
    monkeypatch.setattr(trial, "run", lambda *_: trial.Findings(noise, fixed, example))
    model = toys.classifier(keras.optimizers.Adam(0.01))
    advice = date_tf.advise(model, *toys.data(2000), base_batch_size=8, epochs=10)
    assert (advice.largest_batch_size, advice.fastest_batch_size) == (largest, fastest)


@pytest.mark.parametrize(
    "optimizer, largest",
    [(keras.optimizers.SGD, 32), (keras.optimizers.RMSprop, 128), (date_tf.SOAP, 256)],
)
def test_advice_leaves_each_optimizer_the_updates_it_needs(monkeypatch, optimizer, largest):
    monkeypatch.setattr(trial, "run", lambda *_: trial.Findings(1e6, 1e-3, 1e-6))
    model = toys.classifier(optimizer())
    advice = date_tf.advise(model, *toys.data(2000), base_batch_size=8, epochs=10)
    assert advice.largest_batch_size == largest
