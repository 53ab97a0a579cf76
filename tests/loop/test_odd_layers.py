import keras
import numpy as np
import odd_layers
import pytest
import tensorflow as tf
import toys
from keras import layers, ops

import date_tf
from date_tf.distribute.cluster import Cluster
from date_tf.inputs import sources
from date_tf.loop import layout, probe

X, Y = toys.data(48)
QUIET = {"batch_size": 16, "epochs": 2, "shuffle": False, "verbose": 0}

INDEPENDENT = {
    "spectral": odd_layers.spectral,
    "flag": odd_layers.flag,
    "large integer": odd_layers.large_integer,
    "counting": odd_layers.Counting,
    "function": odd_layers.InFunction,
    "remat": odd_layers.in_remat,
    "saved model": odd_layers.saved,
    "mean penalty": lambda: odd_layers.Penalised(lambda x: ops.mean(x**2)),
}
COUPLED = {
    "mixing": lambda: layers.Lambda(lambda x: x - ops.mean(x, 0), output_shape=(8,)),
    "mixing in training": lambda: odd_layers.InTraining(lambda x: x + ops.roll(x, 1, 0)),
    "mixing behind a gate": odd_layers.GatedMixing,
    "scaled by the greatest": lambda: layers.Lambda(lambda x: x / ops.max(x[:, 0]), (8,)),
    "scaled by the least": lambda: layers.Lambda(lambda x: x / ops.min(x[:, 0]), (8,)),
    "centring": odd_layers.centring,
    "lowest": odd_layers.lowest,
    "saved batch norm": lambda: odd_layers.saved(layers.BatchNormalization),
    "spread penalty": lambda: odd_layers.Penalised(lambda x: ops.mean(ops.var(x, 0))),
}
LAYERS = INDEPENDENT | COUPLED


def classifier(*middle):
    return toys.classifier(keras.optimizers.SGD(0.1), *middle)


def weights_after_stock_fit(model):
    model.run_eagerly = True  # Traced, its results with `keras.remat` vary from run to run.
    model.fit(X, Y, **QUIET)
    return model.get_weights()


def may_split(model, x=X, y=Y, sample_weight=None):
    source = sources.make_source(x, y, sample_weight, batch_size=48)
    prober = probe.Probe(layout.build(model, source), source, True, False)
    return prober.most_rows() is not None


@pytest.mark.parametrize("name", LAYERS)
def test_trains_as_in_stock_fit_and_is_split_only_if_that_changes_nothing(name):
    model, stock = (classifier(LAYERS[name]) for _ in "ab")
    assert may_split(model) == (name in INDEPENDENT)
    np.testing.assert_equal(model.get_weights(), stock.get_weights())

    date_tf.fit(model, X, Y, micro_batch_size=6 if name in INDEPENDENT else None, **QUIET)
    toys.assert_close(model.get_weights(), weights_after_stock_fit(stock))


def test_dropout_and_batch_norm_do_not_prevent_splitting():
    assert may_split(classifier(toys.dropout, layers.BatchNormalization))


@pytest.mark.parametrize(
    "noise",
    [
        lambda x: tf.nn.dropout(x, 0.5),
        lambda x: x + keras.random.normal(ops.shape(x)),
        tf.function(lambda x: x + tf.random.normal(tf.shape(x))),
    ],
)
def test_a_layers_own_noise_is_not_taken_for_mixing(noise):
    assert may_split(classifier(lambda: odd_layers.InTraining(noise), layers.BatchNormalization))


def test_outputs_in_another_layout_are_not_taken_for_mixing():
    class Transposing(keras.Model):
        def call(self, inputs):
            return ops.transpose(self.dense(inputs))

    model = Transposing()
    model.dense = layers.Dense(8)
    model.compile("sgd", lambda _, outputs: ops.mean(outputs**2, 0))
    assert may_split(model)


@pytest.mark.parametrize("order", [slice(8), slice(7, None, -1)])
def test_a_maximum_between_stock_layers_is_found_in_either_half(order):
    inputs = keras.Input((6,))
    model = keras.Model(inputs, layers.Dense(1)(inputs / ops.max(inputs)))
    model.compile("sgd", "mse")
    assert not may_split(model, X[order], Y[order])


@pytest.mark.parametrize("longest", [0, 7])
def test_padding_to_the_batchs_longest_text_is_found_in_either_half(longest):
    texts = tf.constant(["a b " * (9 if row == longest else 1) for row in range(8)])
    stack = [layers.TextVectorization(vocabulary=["a", "b"]), layers.Embedding(4, 3, "he_normal")]
    model = keras.Sequential([keras.Input((), dtype="string"), *stack, layers.GlobalAvgPool1D()])
    model.compile("sgd", "mse")
    assert not may_split(model, texts, X[:8, :3])


def ranking(labels, outputs):
    pairs = ops.cast(labels[:, -1:] > labels[:, -1], "float32")
    return ops.sum(pairs * ops.softplus(outputs[:, 0] - outputs[:, :1])) / (ops.sum(pairs) + 1e-7)


@pytest.mark.parametrize("is_one_hot", [False, True])
@pytest.mark.parametrize("positives", [[30], range(300, 480)], ids=["rare", "sorted last"])
def test_a_ranking_loss_is_found_though_the_first_labels_are_alike(positives, is_one_hot):
    labels = np.isin(np.arange(480), positives)[:, None]
    labels = np.hstack([~labels, labels] if is_one_hot else [labels]).astype("float32")
    assert not may_split(toys.classifier(loss=ranking), toys.data(480)[0], labels)


def test_a_loss_over_its_own_weights_is_found_though_few_differ():
    class Weighted(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight, training=True):
            return ops.sum(sample_weight * ops.square(y_pred[:, 0])) / ops.sum(sample_weight)

    model = Weighted([keras.Input((6,)), layers.Dense(1)])
    model.compile("sgd")
    assert not may_split(model, X, np.zeros(48), np.where(np.arange(48) == 30, 9.0, 1.0))


def test_a_last_layer_of_zeros_hides_no_tie():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(1, kernel_initializer="zeros")])
    model.compile("sgd", lambda y, outputs: ops.mean((y - outputs) ** 2) + ops.var(outputs))
    assert not may_split(model)


def test_a_masked_sum_does_not_prevent_splitting():
    model = keras.Sequential([keras.Input((6,)), layers.Embedding(2, 3, mask_zero=True)])
    model.compile("sgd", keras.losses.MeanSquaredError(reduction="sum"))
    assert may_split(model, np.int32(X > 0), np.ones((48, 6, 3)))


def test_a_function_keeps_no_weights_from_the_loop():
    model = classifier(odd_layers.InFunction)
    assert may_split(model)
    date_tf.fit(model, X, Y, batch_size=48, verbose=0)
    twin = classifier(lambda: layers.Dense(8))
    twin.set_weights(model.get_weights())
    for rows in (8, 48):  # The probe's and the step's.
        toys.assert_close([model(X[:rows])], [twin(X[:rows])])


def test_layers_that_remat_runs_again_act_as_in_stock_fit():
    model, stock = (
        classifier(lambda: odd_layers.Wrapped(keras.remat, layers.BatchNormalization)) for _ in "ab"
    )
    date_tf.fit(model, X, Y, **QUIET)
    toys.assert_close(model.get_weights(), weights_after_stock_fit(stock))


def test_an_assignment_inside_a_function_is_refused():
    model = classifier(lambda: odd_layers.Wrapped(tf.function, toys.dropout))
    with pytest.raises(ValueError, match=r"seed_generator_state inside a `tf\.function`"):
        date_tf.fit(model, X, Y, **QUIET)


def test_an_assignment_to_a_trainable_weight_inside_a_loop_is_refused():
    with pytest.raises(ValueError, match="inside a branch or loop"):
        date_tf.fit(classifier(lambda: odd_layers.Counting(trainable=True)), X, Y, **QUIET)


@pytest.mark.parametrize(
    ("make", "jit_compile"), [(toys.dropout, False), (layers.BatchNormalization, True)]
)
def test_a_recurrent_cell_with_state_trains_as_in_stock_fit(make, jit_compile):
    model, stock = (classifier(lambda: odd_layers.recurrent(make)) for _ in "ab")
    date_tf.fit(model, X, Y, jit_compile=jit_compile, **QUIET)
    stock.fit(X, Y, **QUIET)
    toys.assert_close(model.get_weights(), stock.get_weights(), 1e-4)


def test_diagnostics_refuse_weights_that_they_cannot_move():
    with pytest.raises(ValueError, match="kernel is read inside"):
        date_tf.noise_scale(classifier(odd_layers.in_remat), X, Y)


def test_float8_is_refused_when_it_would_be_split():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(1, dtype="float8_from_float32")])
    model.compile("sgd", "mse")
    assert date_tf.fit(model, X, Y, batch_size=48, verbose=0).micro_batch_size is None
    with pytest.raises(ValueError, match="float8"):
        date_tf.fit(model, X, Y, micro_batch_size=6, **QUIET)

    source, cluster = sources.make_source(X, Y, batch_size=48), Cluster(model.distribute_strategy)
    state = layout.build(model, source)
    resumed = layout.choose_layout(state, source, cluster, True, None, "auto", earlier_size=6)
    assert not resumed.is_split


@pytest.mark.parametrize(
    ("loss", "is_mean"),
    [
        ("dice", False),
        (keras.losses.Dice(axis=1), True),
        (lambda labels, outputs: ops.sqrt(ops.mean((labels - outputs) ** 2)), False),
        (lambda labels, outputs: ops.mean((labels - outputs) ** 2), True),
    ],
)
def test_bfloat16_does_not_hide_a_loss_that_pools_examples(loss, is_mean, policy):
    policy("mixed_bfloat16")
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((6,)), layers.Dense(64, "sigmoid")])
    model.compile("sgd", loss)
    labels = np.random.default_rng(0).random((48, 64)) > 0.5
    assert may_split(model, y=labels.astype("float32")) == is_mean
