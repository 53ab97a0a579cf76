import keras
import numpy as np
import pytest
import tensorflow as tf
import toys

import date_tf
from date_tf.distribute import hardware
from date_tf.inputs import sources

X, Y = toys.data()
WEIGHTS = np.linspace(0, 2, 50, dtype="float32")
QUIET = {"batch_size": 16, "epochs": 3, "shuffle": False, "verbose": 0}


def assert_same_run(ours, stock):
    toys.assert_close(ours.get_weights(), stock.get_weights())
    assert ours.history.history.keys() == stock.history.history.keys()
    for name, values in stock.history.history.items():
        toys.assert_close(ours.history.history[name], values)


@pytest.mark.parametrize(
    ("arguments", "ours"),
    [
        ({"validation_data": (X[:21], Y[:21]), "validation_freq": 2}, {}),
        ({"sample_weight": WEIGHTS, "validation_split": 0.02}, {"micro_batch_size": 5}),
        ({"class_weight": {0: 3.0, 1: 0.5}}, {"micro_batch_size": 7, "jit_compile": True}),
    ],
)
def test_gives_what_stock_fit_gives(arguments, ours):
    model, stock = (toys.classifier(regularizer="l2") for _ in range(2))
    date_tf.fit(model, X, Y, **QUIET, **arguments, **ours)
    stock.fit(X, Y, **QUIET, **arguments)
    assert_same_run(model, stock)


@pytest.mark.parametrize("as_dataset", [False, True])
@pytest.mark.parametrize(
    ("labels", "class_weight", "expected"),
    [
        ([0, 1, 2, 3], {"1": 3, "2": 0.5}, [1, 3, 0.5, 1]),
        ([-1, 1, -1, -2], {-1: 5, 1: 2}, [5, 2, 5, 1]),
        ([[0.1], [0.9], [1.0], [0.0]], {0: 2, 1: 9}, [2, 9, 9, 2]),
        ([[0.9, 0.1], [0.2, 0.8], [0, 1], [1, 0]], {1: 4}, [1, 4, 4, 1]),
        ([True, False, True, True], {True: 2, 10**12: 7}, [2, 1, 2, 2]),
    ],
)
def test_each_example_gets_the_weight_of_its_class(labels, class_weight, expected, as_dataset):
    data = X[:4], np.array(labels)
    if as_dataset:
        data = [tf.data.Dataset.from_tensors(data)]
    source = sources.make_source(*data, batch_size=4, class_weight=class_weight)
    assert source.first_batch["sample_weight"].numpy().tolist() == expected


@pytest.mark.parametrize("class_weight", [{"cat": 2}, 2.0, np.ones(3), {0: None}])
def test_a_class_weight_that_names_no_classes_is_refused(class_weight):
    with pytest.raises(ValueError, match="dict from whole numbers"):
        sources.make_source(X, Y, batch_size=4, class_weight=class_weight)


@pytest.mark.parametrize(("limit", "rows"), [(16, 16), (5, 4), (6, None)])
def test_equal_pieces_have_a_static_shape_and_the_same_result(limit, rows):
    traced = []

    def noting(labels, logits):
        traced.append(logits.shape[0])
        return keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)

    model, stock = (toys.classifier(toys.date(examples=48), loss=noting) for _ in range(2))
    date_tf.fit(model, X[:48], Y[:48], **QUIET, micro_batch_size=limit)
    assert traced[-1] == rows
    stock.fit(X[:48], Y[:48], **QUIET)
    assert_same_run(model, stock)


def test_unsplit_batches_keep_stock_dropout_and_batch_norm():
    model, stock = (
        toys.classifier(keras.optimizers.SGD(0.1), toys.dropout, keras.layers.BatchNormalization)
        for _ in range(2)
    )
    date_tf.fit(model, X, Y, **QUIET)
    stock.fit(X, Y, **QUIET)
    assert_same_run(model, stock)


def test_moving_statistics_forget_as_fast_per_example_as_the_baselines():
    norm = keras.layers.BatchNormalization(momentum=0.9, renorm=True, renorm_momentum=0.8)
    model = keras.Sequential([keras.Input((6,)), norm])
    model.compile(toys.date(epochs=1, examples=16), "mse")
    date_tf.fit(model, X[:16], X[:16], micro_batch_size=8, verbose=0)
    means = [(1 - momentum**4) * X[:16].mean(0) for momentum in (0.9, 0.8)]
    toys.assert_close([norm.moving_mean.numpy(), norm.renorm_mean.numpy()], means)


@pytest.mark.parametrize("known_length", [True, False])
def test_a_dataset_trains_as_its_arrays_do(known_length):
    dataset = tf.data.Dataset.from_tensor_slices((X, Y, WEIGHTS)).batch(16)
    model, stock = toys.classifier(), toys.classifier()
    history = date_tf.fit(
        model, dataset if known_length else dataset.filter(lambda *_: True), verbose=0
    )
    stock.fit(X, Y, sample_weight=WEIGHTS, **QUIET)
    assert_same_run(model, stock)
    assert history.steps == 12


def test_each_epoch_sees_each_example_once_in_a_new_order():
    seen = []

    def spy(labels, outputs):
        tf.numpy_function(lambda batch: seen.extend(batch.ravel()), [labels], [])
        return outputs[:, 0]

    date_tf.fit(toys.classifier(loss=spy), X, np.arange(50), verbose=0)
    first, second, third = np.reshape(seen, (3, 50))
    assert sorted(first) == sorted(second) == sorted(third) == list(range(50))
    assert list(first) != list(second)


def test_callbacks_see_every_batch_and_can_stop_the_run():
    batches = []

    class Watcher(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            batches.append(batch)
            self.model.stop_training = len(batches) == 6 and logs["loss"] > 0

    history = date_tf.fit(toys.classifier(), X, Y, callbacks=[Watcher()], verbose=0)
    assert batches == [0, 1, 2, 3, 0, 1]
    assert history.epoch == [0, 1]


def test_several_steps_run_in_a_call(monkeypatch):
    from date_tf.loop.steps import Steps

    asked, run = [], Steps.run
    monkeypatch.setattr(Steps, "run", lambda *a: asked.append(a[-1]) or run(*a))
    date_tf.fit(toys.classifier(steps_per_execution=3), X, Y, verbose=0)
    assert asked == [3, 1] * 3


def test_the_bar_shows_the_time_left(capsys):
    date_tf.fit(toys.classifier(), X, Y, verbose=1)
    shown = capsys.readouterr().out
    assert "/12 steps" in shown and "Epoch 2/3" in shown and " left" in shown


def test_an_epochs_line_shows_what_callbacks_logged_in_it(capsys):
    def add(epoch, logs):
        if epoch == 1:
            logs["extra"] = 0.25

    adder = keras.callbacks.LambdaCallback(on_epoch_end=add)
    date_tf.fit(toys.classifier(), X, Y, callbacks=[adder], verbose=2)
    lines = capsys.readouterr().out.splitlines()
    assert ["extra: 0.25" in line for line in lines] == [False, True, False]


def test_runs_eagerly_when_compiled_so():
    eager = []

    def spy(labels, outputs):
        eager.append(tf.executing_eagerly())
        return outputs[:, 0]

    date_tf.fit(toys.classifier(loss=spy, run_eagerly=True), X, Y, verbose=0)
    assert sum(eager) == 12


@pytest.mark.parametrize(
    ("x", "arguments", "words"),
    [
        (X, {"y": Y, "batch_size": 8}, "plan is for batch_size=16.*batch_size=8"),
        (tf.data.Dataset.from_tensor_slices((X, Y)).batch(8), {}, "plan is for batch_size=16"),
        (tf.data.Dataset.from_tensor_slices((X, Y)).batch(8), {"batch_size": 16}, "hold 8"),
        (tf.data.Dataset.from_tensor_slices((X, Y)), {}, "must be batched"),
        (tf.data.Dataset.from_tensor_slices((X, Y)).batch(16).repeat(), {}, "steps_per_epoch"),
        (X, {"y": Y[:7]}, "same number of examples"),
        (X[:0], {"y": Y[:0]}, "no examples"),
        (iter([]), {}, "must be arrays"),
        (X, {"y": Y, "micro_batch_size": 0}, "micro_batch_size=0"),
    ],
)
def test_bad_input_is_refused(x, arguments, words):
    with pytest.raises(ValueError, match=words):
        date_tf.fit(toys.classifier(), x, verbose=0, **arguments)


def test_a_custom_train_step_is_refused_rather_than_ignored():
    class Custom(keras.Sequential):
        def train_step(self, data): ...

    model = Custom([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="overrides `train_step`"):
        date_tf.fit(model, X, Y)


def test_bad_data_stops_the_run_at_its_step_and_spares_the_weights():
    x, model = X.copy(), toys.classifier()
    x[40, 2] = np.nan
    with pytest.raises(date_tf.NonFiniteLossError, match=r"step 3 .*check the data"):
        date_tf.fit(model, x, Y, **QUIET)
    assert int(model.optimizer.iterations) == 2
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_divergence_blames_the_learning_rate():
    model = toys.classifier(keras.optimizers.SGD(1e15), loss="mse")
    with pytest.raises(date_tf.NonFiniteLossError, match="learning rate") as raised:
        date_tf.fit(model, X, X[:, :3], **QUIET)
    assert raised.value.step == int(model.optimizer.iterations) + 1


def test_evaluate_is_stock_evaluates_twin():
    model = toys.classifier(regularizer="l2", weighted_metrics=["sparse_categorical_accuracy"])
    expected = model.evaluate(X, Y, sample_weight=WEIGHTS, batch_size=16, verbose=0)
    found = date_tf.evaluate(model, X, Y, sample_weight=WEIGHTS, batch_size=16, micro_batch_size=3)
    toys.assert_close(found, expected)

    model.compile("sgd", "mse", metrics=["mae"])
    toys.assert_close(date_tf.evaluate(model, X, X[:, :3]), model.evaluate(X, X[:, :3]))


def test_evaluate_follows_a_model_that_was_quantized():
    model = toys.classifier()
    before = date_tf.evaluate(model, X, Y, verbose=0)[0]
    model.quantize("int4")
    expected = model.evaluate(X, Y, verbose=0)[0]
    assert abs(expected - before) > 1e-3
    toys.assert_close([date_tf.evaluate(model, X, Y, verbose=0)[0]], [expected])


@pytest.mark.parametrize(
    "cores, asked, kept", [(2, None, False), (2, True, True), (64, None, None)]
)
def test_the_autotuner_runs_only_where_it_can_help(monkeypatch, cores, asked, kept):
    monkeypatch.setattr(hardware, "usable_cores", lambda: cores)
    dataset, options = tf.data.Dataset.from_tensor_slices(toys.data(8)).batch(4), tf.data.Options()
    if asked:
        options.autotune.enabled = True
    source = sources.make_source(dataset.with_options(options), batch_size=4)
    assert source._pipeline.options().autotune.enabled is kept


def test_a_callback_that_would_set_a_planned_rate_is_refused_before_training():
    model = toys.classifier()
    with pytest.raises(ValueError, match="leave out ReduceLROnPlateau"):
        date_tf.fit(model, X, Y, callbacks=[keras.callbacks.ReduceLROnPlateau("loss")])
    assert model.optimizer.updates_made() == 0


def test_a_metric_may_give_its_variable_or_a_dict():
    class Both(keras.metrics.Mean):
        def update_state(self, labels, outputs, sample_weight=None):
            super().update_state(labels)

        def result(self):
            return {"mean": super().result(), "total": self.total}

    model = toys.classifier()
    model.compile("sgd", model.loss, metrics=[toys.TripledCount(), Both()])
    logs = date_tf.fit(model, X, Y, validation_data=(X[:20], Y[:20]), **QUIET).history
    assert (logs["count"], logs["val_count"], logs["total"]) == ([150] * 3, [60] * 3, [Y.sum()] * 3)
    assert logs["mean"] == pytest.approx([Y.mean()] * 3)


def test_a_model_may_list_only_its_own_metrics():
    class Tracking(keras.Sequential):
        metrics = property(lambda self: [self.tracker])

        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            loss = keras.ops.mean((y_pred - x[:, :1]) ** 2)
            self.tracker.update_state(loss)
            return loss

    def run(fit):
        keras.utils.set_random_seed(0)
        model = Tracking([keras.Input((6,)), keras.layers.Dense(1)])
        model.tracker = keras.metrics.Mean(name="own")
        model.compile("sgd")
        fit(model, X, Y, **QUIET)
        return model

    assert_same_run(run(date_tf.fit), run(keras.Model.fit))


def halve_and_retrace(model, epoch):
    model.layers[1].scale /= 2
    model.make_train_function(force=True)
    model.make_test_function(force=True)


def stop_in_the_second(model, epoch):
    model.stop_training = epoch == 1


@pytest.mark.parametrize("act", [halve_and_retrace, stop_in_the_second])
def test_a_callback_steers_an_epoch_as_in_stock_fit(act):
    def run(fit):
        model = toys.classifier(None, lambda: keras.layers.Rescaling(1.0))
        callback = keras.callbacks.LambdaCallback(on_epoch_begin=lambda e, _: act(model, e))
        fit(model, X, Y, validation_data=(X, Y), callbacks=[callback], **QUIET)
        return model

    assert_same_run(run(date_tf.fit), run(keras.Model.fit))


class Resetting(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def on_train_batch_end(self, batch, logs):
        self.seen += [*logs.values(), *self.model.get_metrics_result().values()]
        if batch == 0:
            self.model.reset_metrics()
        if batch == 1:
            self.model.metrics[0].reset_state()

    on_test_batch_end = on_train_batch_end


def test_a_callback_reads_and_resets_the_metrics_as_in_stock_fit():
    def run(fit):
        model, callback = toys.classifier(), Resetting()
        fit(model, X, Y, validation_data=(X, Y), callbacks=[callback], **QUIET)
        return sorted(map(float, callback.seen))

    toys.assert_close(run(date_tf.fit), run(keras.Model.fit))


@pytest.mark.parametrize("evaluate", [date_tf.evaluate, keras.Model.evaluate])
def test_an_evaluation_within_an_epoch_leaves_the_epochs_logs_alone(evaluate):
    model, plain = toys.classifier(), toys.classifier()
    scorer = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: evaluate(model, X[:9], Y[:9], verbose=0)
    )
    date_tf.fit(model, X, Y, callbacks=[scorer], **QUIET)
    date_tf.fit(plain, X, Y, **QUIET)
    assert_same_run(model, plain)


def test_a_callback_that_compiles_again_is_refused_rather_than_ignored():
    model = toys.classifier()
    again = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: model.compile("sgd", "mse"))
    with pytest.raises(ValueError, match="compiled the model again"):
        date_tf.fit(model, X, Y, callbacks=[again], **QUIET)


def test_a_subclass_of_model_checkpoint_sees_every_batch(tmp_path):
    class Watching(keras.callbacks.ModelCheckpoint):
        def on_train_batch_end(self, batch, logs):
            seen.append(batch)

        def on_epoch_end(self, epoch, logs):
            pass

    seen = []
    date_tf.fit(toys.classifier(), X, Y, callbacks=[Watching(tmp_path / "m.keras")], **QUIET)
    assert seen == 3 * [0, 1, 2, 3]
