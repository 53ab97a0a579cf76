from unittest import mock

import keras
import numpy as np
import processes
import pytest
import tensorflow as tf
import toys
import tpu_form
from keras import layers, losses, ops

import date_tf
from date_tf.inputs import sources
from date_tf.loop import layout, probe, tally
from date_tf.loop.steps import Steps

RNG = np.random.default_rng(0)
TOKENS = RNG.integers(1, 9, (23, 5)) * (np.arange(5) < RNG.integers(1, 6, (23, 1)))
QUIET = {"batch_size": 12, "epochs": 2, "shuffle": False, "verbose": 0}


def tagger(loss, mask_zero=False, *middle):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((5,), dtype="int32"),
            layers.Embedding(9, 4, mask_zero=mask_zero, embeddings_regularizer="l2"),
            *middle,
            layers.Dense(9, "softmax", activity_regularizer="l2"),
        ]
    )
    model.compile(keras.optimizers.SGD(0.1), loss)
    return model


@pytest.mark.parametrize(
    ("settings", "mask_zero"),
    [
        ({"reduction": "sum"}, False),
        ({"reduction": "mean_with_sample_weight"}, True),
        ({"ignore_class": 0}, False),
        ({}, True),
    ],
    ids=str,
)
def test_each_reduction_gives_the_whole_batchs_update(settings, mask_zero):
    model, stock = (
        tagger(losses.SparseCategoricalCrossentropy(**settings), mask_zero) for _ in "ab"
    )
    weights = RNG.random((23, 5), "float32")
    found = date_tf.fit(model, TOKENS, TOKENS, sample_weight=weights, micro_batch_size=5, **QUIET)
    expected = stock.fit(TOKENS, TOKENS, sample_weight=weights, **QUIET)
    toys.assert_close(model.get_weights(), stock.get_weights())
    toys.assert_close(found.history["loss"], expected.history["loss"])


def test_several_inputs_and_outputs():
    def make():
        keras.utils.set_random_seed(0)
        inputs = [keras.Input((6,)), keras.Input((1,))]
        hidden = layers.Dense(4)(layers.Concatenate()(inputs))
        model = keras.Model(inputs, {n: layers.Dense(1, name=n)(hidden) for n in ("a", "b")})
        model.compile("sgd", {"a": "mse", "b": losses.Huber(reduction="sum")}, {"a": 1, "b": 0.1})
        return model

    (x, _), model, stock = toys.data(24), make(), make()
    data = [x, x[:, :1]], {"a": x[:, 1], "b": x[:, 2]}
    found = date_tf.fit(model, *data, micro_batch_size=5, **QUIET).history
    expected = stock.fit(*data, **QUIET).history
    toys.assert_close(model.get_weights(), stock.get_weights())
    toys.assert_close([found[name] for name in expected], expected.values())


@pytest.mark.parametrize(("examples", "recurrent"), [(23, False), (23, True), (12, False)], ids=str)
def test_the_tpus_static_shapes_give_the_same_update(examples, recurrent):
    """23 examples make uneven pieces, and 12 equal ones."""

    def make():
        middle = [layers.GRU(3, return_sequences=True)] * recurrent
        return tagger("sparse_categorical_crossentropy", not recurrent, *middle)

    model, stock = make(), make()
    stock.set_weights(model.get_weights())
    tokens = TOKENS[:examples]
    with tpu_form.compiled_whole():
        date_tf.fit(model, tokens, tokens, micro_batch_size=5, **QUIET)
    stock.fit(tokens, tokens, **QUIET)
    toys.assert_close(model.get_weights(), stock.get_weights())


def test_micro_batches_draw_their_own_dropout():
    model = keras.Sequential(
        [keras.Input((256,)), toys.dropout(), layers.Dense(1, kernel_initializer="zeros")]
    )
    model.compile(keras.optimizers.SGD(1.0), lambda _, output: output)
    date_tf.fit(model, np.ones((2, 256)), np.ones(2), batch_size=2, micro_batch_size=1, verbose=0)
    assert len(np.unique(model.get_weights()[0].round(4))) == 3  # Kept by neither, one or both.


def wide(loss):
    model = keras.Sequential([keras.Input((6,)), layers.RepeatVector(2**14), layers.Dense(16)])
    model.add(layers.GlobalAveragePooling1D())
    model.compile("sgd", loss)
    return model


def test_a_loss_that_compares_examples_is_never_split_unasked():
    x, _ = toys.data(128)

    def spread(_, output):
        return ops.var(output, axis=0)

    assert date_tf.fit(wide("mse"), x, x[:, :1], batch_size=128, verbose=0).micro_batch_size < 128
    assert date_tf.fit(wide(spread), x, x, batch_size=128, verbose=0).micro_batch_size is None


@pytest.mark.parametrize(("planned_epochs", "split"), [(1, False), (100, True)])
def test_the_plans_length_decides_whether_splitting_pays(planned_epochs, split):
    x, _ = toys.data(64)
    model, run = wide("mse"), {"batch_size": 64, "num_examples": 64, "epochs": planned_epochs}
    model.compile(date_tf.DATE("sgd", base_batch_size=32, **run), "mse")
    history = date_tf.fit(model, x, x[:, :1], epochs=1, verbose=0)
    assert (history.micro_batch_size is not None) == split


def test_a_model_with_no_input_layer_is_built_and_split():
    def make():
        keras.utils.set_random_seed(0)
        model = keras.Sequential([layers.Embedding(9, 4, mask_zero=True), layers.GRU(1)])
        model.compile("sgd", "mse")
        return model

    stock = make()
    stock.fit(TOKENS, TOKENS[:, 0], **QUIET)
    model = make()
    date_tf.fit(model, TOKENS, TOKENS[:, 0], micro_batch_size=5, **QUIET)
    toys.assert_close(model.get_weights(), stock.get_weights())


def test_a_stateful_layer_is_refused_when_it_would_be_split():
    model = keras.Sequential(
        [keras.Input(batch_shape=(4, 2, 3)), layers.SimpleRNN(1, stateful=True)]
    )
    model.compile("sgd", "mse")
    x = np.ones((8, 2, 3))
    date_tf.fit(model, x, x[:, 0, 0], batch_size=4, verbose=0)
    assert model.layers[0].states[0].numpy().any()
    with pytest.raises(ValueError, match="CarriedState"):
        date_tf.fit(model, x, x[:, 0, 0], batch_size=4, micro_batch_size=2)


def _peak_gigabytes_at_batch_32768():
    import resource

    from trainers.config import loading
    from trainers.runs import models, workloads

    model = models.build(workloads.make_workload(loading.load("mnist_lstm")), "sgd")
    x = np.zeros((32768, 28, 28, 1), "uint8")
    date_tf.fit(model, x, x[:, 0, 0, 0], batch_size=32768, verbose=0)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def test_batch_32768_fits_in_a_laptop():
    assert processes.call(_peak_gigabytes_at_batch_32768) < 2


@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16"])
def test_overlapping_pieces_give_exactly_the_result_of_consecutive_ones(dtype, policy, monkeypatch):
    policy(dtype)
    x, _ = toys.data(48)
    chosen, start = [], Steps.__init__

    def noting(steps, state, layout, *others, **settings):
        chosen.append((layout.micro_batch_size, layout.pieces_at_once))
        start(steps, state, layout, *others, **settings)

    def trained(**cut):
        keras.utils.set_random_seed(0)
        stack = [layers.RepeatVector(2**12), layers.Dense(16), layers.Dropout(0.5)]
        model = keras.Sequential([keras.Input((6,)), *stack, layers.GlobalAveragePooling1D()])
        model.compile("sgd", "mse", metrics=["mae"])
        run = {"batch_size": 48, "epochs": 3, "verbose": 0, **cut}
        return date_tf.fit(model, x, x[:, :1], **run).history, model.get_weights()

    monkeypatch.setattr(Steps, "__init__", noting)
    consecutive = trained(micro_batch_size=24)
    np.testing.assert_equal(trained(), consecutive)
    np.testing.assert_equal(trained(micro_batch_size=24, micro_batches_at_once=3), consecutive)
    assert chosen == [(24, 1), (24, 2), (24, 3)]


def test_no_pass_exceeds_a_given_micro_batch_size():
    seen = []

    def noting(labels, outputs):
        tf.numpy_function(lambda batch: seen.append(len(batch)), [labels], [])
        return outputs[:, 0]

    date_tf.fit(toys.classifier(loss=noting), *toys.data(), micro_batch_size=2, verbose=0)
    assert max(seen) == 2


def overlap(labels, outputs):
    found = ops.cast(outputs > 0, "float32")
    return 2 * ops.sum(labels * found) / (ops.sum(labels + found) + 1e-7)


def mean_gap(labels, outputs):
    return ops.mean(ops.abs(labels - outputs))


@pytest.mark.parametrize(
    ("metric", "first_positive", "is_split"),
    [(overlap, 0, False), (overlap, 100, False), (mean_gap, 0, True)],
)
def test_a_metric_function_sees_whole_batches_unless_it_is_a_mean(
    metric, first_positive, is_split, monkeypatch
):
    monkeypatch.setattr(probe, "_CACHE_BYTES", 2**12)
    monkeypatch.setattr(probe, "_WORTH_HALVING_VALUES", 0)
    x, _ = toys.data(128)
    y = (np.arange(128) >= first_positive) * (x[:, :1].T > 0).astype("float32")
    runs = []
    for fit in (date_tf.fit, keras.Model.fit):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((6,)), layers.Dense(8), layers.Dense(1)])
        model.compile("sgd", "mse", metrics=[metric])
        runs.append(fit(model, x, y.T, batch_size=128, validation_data=(x, y.T), verbose=0))
    assert (runs[0].micro_batch_size < 128) == is_split
    toys.assert_close(*(run.history.values() for run in runs))


def own_loop(sequences):
    state = sequences[:, 0]
    for step in tf.unstack(sequences, axis=1):
        state = tf.tanh(state * step + step)
    return tf.tile(state, [1, 4])


@pytest.mark.parametrize(
    ("make", "steps", "training", "most_megabytes"),
    [
        (layers.GRU, 16, True, 400),
        (layers.GRU, 60, True, 1400),
        (layers.GRU, 60, False, 1400),
        (layers.GRU, 400, True, 3072),
        (lambda _: layers.Lambda(own_loop, (16,)), 500, True, 380),
    ],
)
def test_pieces_grow_with_a_loops_length_up_to_a_limit(make, steps, training, most_megabytes):
    model = keras.Sequential([keras.Input((steps, 4)), make(16), layers.Dense(16)])
    model.compile("sgd", "mse")
    source = sources.make_source(np.ones((8, steps, 4)), np.ones((8, 16)), batch_size=8)
    prober = probe.Probe(layout.build(model, source), source, training, False)
    cut = prober.choose_cut(share_rows=2**20, planned_steps=None)
    assert most_megabytes / 2 < cut.rows * prober._example_bytes / 2**20 <= most_megabytes
    assert cut.at_once == 2


@pytest.mark.parametrize(("kind", "grows"), [(layers.Dense, True), (layers.Conv1D, False)])
def test_pieces_grow_with_the_number_of_weights_outside_convolutions(kind, grows):
    stack = [kind(16) if grows else kind(16, 1) for _ in range(40)]
    model = keras.Sequential([keras.Input((4, 16)), *stack])
    model.compile("sgd", "mse")
    source = sources.make_source(*[np.ones((8, 4, 16))] * 2, batch_size=8)
    prober = probe.Probe(layout.build(model, source), source, True, False)
    assert (prober.most_rows() * prober._example_bytes > 2**27) == grows


@pytest.mark.parametrize("is_frozen", [False, True])
def test_frozen_batch_normalisation_is_no_reason_for_large_pieces(is_frozen):
    model = toys.classifier(None, lambda: keras.layers.BatchNormalization(trainable=not is_frozen))
    source = sources.make_source(*toys.data(), batch_size=8)
    prober = probe.Probe(layout.build(model, source), source, True, False)
    assert (prober.most_rows() * prober._example_bytes <= 2**27) == is_frozen


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_long_recurrence_is_probed_in_few_steps_with_the_same_findings(is_masked, monkeypatch):
    recurrent = layers.Bidirectional(layers.LSTM(3, return_sequences=True))
    model = keras.Sequential([layers.Embedding(4, 5, mask_zero=is_masked), recurrent])
    model.compile("sgd", "mse")
    rng, cell = np.random.default_rng(0), recurrent.forward_layer.cell
    data = rng.integers(4, size=(8, 50)), rng.normal(size=(8, 50, 6))
    source = sources.make_source(*data, batch_size=8)
    state = layout.build(model, source)
    with mock.patch.object(cell, "call", wraps=cell.call) as step:
        quick = probe.trial(state, state.read(), source.first_batch, 0, 8)
    monkeypatch.setattr(tally, "_MOST_EAGER_STEPS", 50)
    eager = probe.trial(state, state.read(), source.first_batch, 0, 8)
    assert 0 < step.call_count < 12
    assert (quick.made_bytes, quick.operations) == (eager.made_bytes, eager.operations)
    toys.assert_close([quick.outputs.numpy()], [eager.outputs.numpy()])
