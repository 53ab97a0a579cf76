import functools
import math
import warnings

import keras
import numpy as np
import oracles
import pytest
import toys
from keras import optimizers

from date_tf import DATE, LARS, SOAP, TrustRatio
from date_tf.optimizers import fused

RULES = {
    "sgd": (optimizers.SGD, oracles.sgd),
    "momentum": (functools.partial(optimizers.SGD, momentum=0.9), oracles.momentum),
    "adagrad": (optimizers.Adagrad, oracles.adagrad),
    "rmsprop": (optimizers.RMSprop, oracles.rmsprop),
    "adam": (optimizers.Adam, oracles.adam),
    "adamw": (optimizers.AdamW, oracles.adam),
}
SHIPPED = sorted(
    name
    for name, kind in vars(optimizers).items()
    if isinstance(kind, type) and issubclass(kind, optimizers.Optimizer) and name != "Optimizer"
)
RUN = {"base_batch_size": 4, "batch_size": 16, "epochs": 3, "num_examples": 32}
each_rule = pytest.mark.parametrize("name", RULES)
on_tensorflow = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="It tests code for TensorFlow alone"
)


def pair(name, **settings):
    """DATE over the named optimizer, and the oracle's version of it."""
    make, rule = RULES[name]
    base = make(0.01, **settings)
    optimizer = DATE(base, **RUN, base_warmup_epochs=0.2, lower_limit=0.3, upper_limit=3)
    return optimizer, functools.partial(
        oracles.run,
        rule,
        rate=lambda t: oracles.date_rate(t, 0.01, 4, 6, 3, 0.2),
        limits=(0.3, 3),
        decay_scale=2,
        **{"weight_decay": base.weight_decay, **settings},
    )


@each_rule
@pytest.mark.parametrize(
    "settings",
    [{}, {"clipnorm": 2.0}, {"global_clipnorm": 5.0}, {"clipvalue": 0.5}, {"weight_decay": 0.3}],
    ids=str,
)
def test_matches_the_oracle(name, settings):
    optimizer, oracle = pair(name, **settings)
    toys.assert_close(toys.applied(optimizer, *toys.problem()), oracle(*toys.problem()))


@each_rule
@on_tensorflow
def test_repeated_sparse_rows_count_as_their_sum(name):
    import tensorflow as tf

    rows = [0, 3, 3, 3, 0]
    (weights,), steps = toys.problem(shapes=[(5, 3)])
    optimizer, oracle = pair(name, clipnorm=4.0)
    found = toys.applied(
        optimizer,
        [weights],
        steps,
        lambda g: tf.IndexedSlices(*map(tf.constant, (g, rows, [5, 3]))),
    )
    toys.assert_close(found, oracle([weights], [[np.eye(5)[rows].T @ g] for (g,) in steps]))


@each_rule
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-5), ("mixed_bfloat16", 3e-3), ("mixed_float16", 1e-3)]
)
def test_stock_fit_with_a_frozen_layer_matches_the_oracle(name, dtype, tolerance, policy):
    """The loss is linear in the second kernel, so its gradient is known for every batch."""
    policy(dtype)
    frozen = keras.layers.Dense(3, use_bias=False, kernel_initializer="identity", trainable=False)
    trained = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((3,)), frozen, trained])
    optimizer, oracle = pair(name, weight_decay=0.1)
    model.compile(optimizer, lambda _, output: keras.ops.mean(output, -1))
    x = np.random.default_rng(0).integers(1, 8, (32, 3)).astype("float32") / 8
    model.fit(x, x[:, 0], batch_size=16, epochs=3, shuffle=False, verbose=0)

    steps = [[batch.mean(0)[:, None]] for batch in np.split(x, 2)] * 3
    toys.assert_close(
        model.get_weights(), [np.eye(3), *oracle([np.ones((3, 1))], steps)], tolerance
    )
    assert isinstance(model.optimizer, optimizers.LossScaleOptimizer) == (dtype == "mixed_float16")


def test_a_zero_norm_gives_the_clamped_one():
    weights, steps = [np.zeros(2, "f"), np.ones(2, "f")], [[np.ones(2, "f"), np.zeros(2, "f")]]
    optimizer = TrustRatio(optimizers.SGD(1.0), lower_limit=3, upper_limit=math.inf)
    toys.assert_close(toys.applied(optimizer, weights, steps), [[-3, -3], [1, 1]])
    toys.assert_close([optimizer.ratios.numpy()], [[3, 3]])


def test_excluded_variables_keep_the_plain_rate():
    optimizer = TrustRatio(optimizers.SGD(1.0), lower_limit=2, upper_limit=2, exclude="w1")
    ones = [np.ones(1, "f")] * 2
    toys.assert_close(toys.applied(optimizer, ones, [ones]), [[-1], [0]])


@pytest.mark.parametrize("name", SHIPPED)
def test_limits_of_one_leave_each_shipped_optimizer_as_it_is(name):
    kind = getattr(optimizers, name)
    if name in ("LossScaleOptimizer", "MultiOptimizer"):
        with pytest.raises(ValueError, match=name):
            inner = optimizers.SGD()
            TrustRatio(kind(optimizers.OptimizerMap(inner) if name == "MultiOptimizer" else inner))
        return
    settings = {"learning_rate": 0.02, "weight_decay": 0.1, "clipnorm": 3.0}
    wrapped = TrustRatio(kind(**settings), lower_limit=1, upper_limit=1)
    toys.assert_close(
        toys.applied(wrapped, *toys.problem()),
        toys.applied(kind(**settings), *toys.problem()),
        1e-6,
    )


class _Halved(optimizers.Adam):
    def update_step(self, gradient, variable, learning_rate):
        super().update_step(gradient, variable, learning_rate / 2)


@pytest.mark.parametrize(
    "make",
    [
        functools.partial(optimizers.SGD, momentum=0.8, nesterov=True),
        functools.partial(optimizers.Adam, beta_1=0.5, beta_2=0.7, epsilon=0.1),
        functools.partial(optimizers.Adam, beta_2=0.5, amsgrad=True),
        _Halved,
    ],
)
def test_fused_kernels_keep_each_variant_of_their_optimizer(make):
    wrapped = TrustRatio(make(0.1), lower_limit=1, upper_limit=1)
    toys.assert_close(
        toys.applied(wrapped, *toys.problem()), toys.applied(make(0.1), *toys.problem())
    )


@on_tensorflow
@pytest.mark.parametrize("kind", fused._KERNELS)
def test_a_large_weights_compiled_update_is_keras_own(kind, monkeypatch):
    import tensorflow as tf

    monkeypatch.setattr(fused, "_WORTH_COMPILING_VALUES", 16)
    weights, gradient_steps = toys.problem()
    variables = [keras.Variable(weight) for weight in weights]
    wrapped = TrustRatio(kind(0.1, weight_decay=0.1), lower_limit=1, upper_limit=1)
    wrapped.build(variables)
    step = tf.function(lambda gradients: wrapped.apply(gradients, variables), autograph=False)
    for gradients in gradient_steps:
        step(list(map(tf.constant, gradients)))
    expected = toys.applied(kind(0.1, weight_decay=0.1), weights, gradient_steps)
    toys.assert_close([variable.numpy() for variable in variables], expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 2},
        {"gradient_accumulation_steps": 2},
        {"loss_scale_factor": 8.0, "clipvalue": 0.1},
    ],
    ids=str,
)
def test_other_settings_keep_their_meaning(settings):
    wrapped = TrustRatio(optimizers.Adam(0.1, **settings), lower_limit=1, upper_limit=1)
    bare = optimizers.Adam(0.1, **settings)
    toys.assert_close(toys.applied(wrapped, *toys.problem()), toys.applied(bare, *toys.problem()))


def test_the_averaged_weights_can_be_swapped_in():
    def run(optimizer):
        model, swap = toys.classifier(optimizer), keras.callbacks.SwapEMAWeights()
        data = toys.data()
        return model.fit(*data, validation_data=data, shuffle=False, callbacks=[swap], verbose=0)

    averaging = functools.partial(optimizers.SGD, 0.5, use_ema=True)
    found, expected = run(TrustRatio(averaging(), lower_limit=1, upper_limit=1)), run(averaging())
    toys.assert_close(found.history["val_loss"], expected.history["val_loss"])


def test_what_an_optimizer_assigns_when_built_is_assigned_once():
    def run(**how):
        model = toys.classifier(toys.date(optimizers.ScheduleFreeAdamW(0.1)), **how)
        model.fit(*toys.data(), batch_size=16, shuffle=False, verbose=0)
        return model.get_weights()

    toys.assert_close(run(), run(run_eagerly=True))


def test_a_state_tree_holds_all_of_the_optimizer():
    model = toys.classifier(toys.date(SOAP()))
    model.fit(*toys.data(), batch_size=16, verbose=0)
    saved = model.get_state_tree()["optimizer_variables"]
    assert len(keras.tree.flatten(saved)) == len(model.optimizer.variables)


def test_a_tensorflow_checkpoint_holds_all_of_the_optimizer(tmp_path):
    if keras.backend.backend() != "tensorflow":
        pytest.skip("needs the TensorFlow backend")
    import tensorflow as tf

    trained, fresh = toys.classifier(), toys.classifier()
    trained.fit(*toys.data(), batch_size=16, verbose=0)
    fresh.optimizer.build(fresh.trainable_variables)
    path = tf.train.Checkpoint(optimizer=trained.optimizer).save(tmp_path / "saved")
    tf.train.Checkpoint(optimizer=fresh.optimizer).restore(path)
    toys.assert_close(*([v.numpy() for v in m.optimizer.variables] for m in (fresh, trained)), 0)


def test_accumulated_steps_equal_the_whole_batch():
    weights, steps = toys.problem()
    halves = [[g * share for g in gradients] for gradients in steps for share in (0.5, 1.5)]
    accumulating = DATE(optimizers.Adam(0.01, gradient_accumulation_steps=2), **RUN)
    whole = DATE(optimizers.Adam(0.01), **RUN)
    toys.assert_close(
        toys.applied(accumulating, weights, halves), toys.applied(whole, weights, steps)
    )


def test_the_default_limits_widen_with_the_batch():
    def limits(k, **given):
        optimizer = DATE("adam", base_batch_size=4, batch_size=4 * k, base_steps=10_000, **given)
        return optimizer.lower_limit, optimizer.upper_limit

    assert limits(1) == (1, 1)
    assert limits(8) == pytest.approx((8**-0.2, 8**0.2))
    assert limits(256) == (0.5, 2)
    assert limits(256, upper_limit=0.1) == (0.1, 0.1)
    assert limits(1, lower_limit=4) == (4, 4)


@pytest.mark.parametrize(
    ("gradient", "step"),
    [(0.01, 0.04 * 16**0.2), (0.2, 0.05 * 10), (3.0, 3.0)],
    ids=["upper limit", "a twentieth of the norm", "the baseline's rate"],
)
def test_the_dynamic_limit_holds_sgd_back(gradient, step):
    optimizer = DATE(optimizers.SGD(1.0), base_batch_size=1, batch_size=16, base_steps=16)
    found = toys.applied(optimizer, [np.array([10], "f")], [[np.array([gradient], "f")]])
    toys.assert_close(found, [[10 - step]])
    assert DATE.from_config(optimizer.get_config()).max_relative_step == 0.05


def test_one_optimizer_can_be_wrapped_again_and_again():
    base = optimizers.Adam(0.01)
    first = toys.applied(DATE(base, **RUN), *toys.problem())
    toys.applied(base, *toys.problem())
    toys.assert_close(toys.applied(DATE(base, **RUN), *toys.problem()), first, 0)


@pytest.mark.parametrize(
    ("optimizer", "settings", "words"),
    [
        (optimizers.SGD(optimizers.schedules.CosineDecay(0.1, 9)), {}, "learning_rate=CosineDecay"),
        (optimizers.SGD(0.0), {}, "learning_rate=0.0"),
        (optimizers.SGD, {}, "optimizer=<class"),
        ("sgd", {"lower_limit": 3, "upper_limit": 2}, "lower_limit=3, upper_limit=2"),
        ("sgd", {"lower_limit": -1}, "lower_limit=-1"),
        ("sgd", {"upper_limit": 0}, "upper_limit=0"),
        ("sgd", {"exclude": "("}, r"exclude='\('"),
    ],
)
def test_impossible_arguments_are_named(optimizer, settings, words):
    with pytest.raises(ValueError, match=words):
        DATE(optimizer, **RUN, **settings)


def _with_exclusions():
    base = optimizers.AdamW(0.01, weight_decay=0.5, global_clipnorm=0.5)
    base.exclude_from_weight_decay(var_names=["bias"])
    return toys.date(base, epochs=4, exclude="sequential.*/head")


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (_with_exclusions, "float32"),
        (lambda: toys.date(optimizers.Nadam(0.01), epochs=4), "mixed_float16"),
        (lambda: toys.date(SOAP(), epochs=4), "float32"),
        (
            lambda: TrustRatio(LARS(weight_decay=0.1, exclude="head"), upper_limit=math.inf),
            "float32",
        ),
    ],
)
@toys.needs_numpy_2
def test_a_model_saved_in_mid_run_goes_on_exactly(make, dtype, tmp_path, policy):
    policy(dtype)
    model, (x, y) = toys.classifier(make()), toys.data()
    model.fit(x, y, batch_size=16, epochs=2, shuffle=False, verbose=0)
    model.save(tmp_path / "half.keras")
    loaded = keras.saving.load_model(tmp_path / "half.keras")
    for each in (model, loaded):
        each.fit(x, y, batch_size=16, initial_epoch=2, epochs=4, shuffle=False, verbose=0)
    toys.assert_close(loaded.get_weights(), model.get_weights(), 0)


def test_running_past_the_plan_warns_once():
    model, (x, y) = toys.classifier(), toys.data()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        counts = []
        for epochs in (3, 1, 1):
            model.fit(x, y, batch_size=16, epochs=epochs, verbose=0)
            counts.append(sum("planned 12 steps" in str(each.message) for each in caught))
    assert counts == [0, 1, 1]
