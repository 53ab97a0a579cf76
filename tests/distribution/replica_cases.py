"""Runs that must end the same under every strategy. Each gives a list of arrays."""

import os

import keras
import numpy as np
import odd_layers
import pytest
import tensorflow as tf
import toys
import tpu_form
from keras import layers

import date_tf
from date_tf.distribute.cluster import Cluster

# 35 examples in batches of 16: the last batch is uneven, and leaves replicas empty.
X, Y = toys.data(35)
RNG = np.random.default_rng(0)
TOKENS = RNG.integers(1, 9, (35, 4)) * (np.arange(4) < RNG.integers(1, 5, (35, 1)))
WEIGHTS = RNG.random(35, "float32")
QUIET = {"batch_size": 16, "epochs": 2, "verbose": 0}


def date(optimizer):
    return toys.date(optimizer, epochs=2, examples=35)


def outcome(model, history):
    copies = [model.distribute_strategy.experimental_local_results(w.value) for w in model.weights]
    assert all(np.array_equal(copy, each[0]) for each in copies for copy in each), "drifted apart"
    return [*model.get_weights(), *map(np.array, history.history.values())]


def embedder():
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((4,), dtype="int32"),
            layers.Embedding(9, 4, mask_zero=True),
            layers.Dense(9, "softmax", kernel_regularizer="l2"),
        ]
    )
    optimizer = date(keras.optimizers.AdamW(0.01, global_clipnorm=0.1))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def everything_at_once(strategy, **arguments):
    """Clipping, a masked embedding, a regulariser, sample weights, shuffling and validation."""
    with strategy.scope():
        model = embedder()
    data = TOKENS, TOKENS, np.tile(WEIGHTS[:, None], 4)
    arguments |= {"sample_weight": data[2], "validation_data": data, "seed": 5}
    return outcome(model, date_tf.fit(model, *data[:2], **QUIET, **arguments))


def micro_batches(strategy, **arguments):
    """Each replica has more than one. A single device has none, to be the reference."""
    count = strategy.num_replicas_in_sync
    size = None if count == 1 else 16 // count - 1
    return everything_at_once(strategy, micro_batch_size=size, **arguments)


def micro_batches_under_xla(strategy):
    return micro_batches(strategy, jit_compile=True)


def tpu_shapes(strategy, examples=35, size=3):
    with tpu_form.compiled_whole("_passes"), strategy.scope():
        model = toys.classifier(keras.optimizers.SGD(0.1))
        data = X[:examples], Y[:examples]
        return outcome(model, date_tf.fit(model, *data, micro_batch_size=size, seed=1, **QUIET))


def tpu_shapes_in_equal_pieces(strategy):
    return tpu_shapes(strategy, examples=32, size=4)


def bare_optimizer_with_accumulation(strategy):
    with strategy.scope():
        optimizer = keras.optimizers.Adam(
            0.01, global_clipnorm=0.1, gradient_accumulation_steps=2, use_ema=True
        )
        model = toys.classifier(optimizer, steps_per_execution=2)
        dataset = tf.data.Dataset.from_tensor_slices((X, Y)).batch(16)
        return outcome(model, date_tf.fit(model, dataset, **QUIET))


def soap(strategy):
    with strategy.scope():
        model = toys.classifier(date(date_tf.SOAP(0.001)))
    return outcome(model, date_tf.fit(model, X, Y, seed=1, **QUIET))


def odd_uses_of_variables(strategy):
    middle = (odd_layers.spectral, odd_layers.flag, odd_layers.large_integer, odd_layers.Counting)
    with strategy.scope():
        sgd = keras.optimizers.SGD(0.1)
        model = toys.classifier(sgd, *middle, odd_layers.InFunction, odd_layers.in_remat)
    date_tf.fit(model, X, Y, seed=0, **QUIET)  # The next call goes on with its trace.
    return outcome(model, date_tf.fit(model, X, Y, seed=1, **QUIET))


def eager_steps(strategy):
    with strategy.scope():
        model = toys.classifier(keras.optimizers.SGD(0.1), run_eagerly=True)
    return outcome(model, date_tf.fit(model, X, Y, seed=1, **QUIET))


def a_metric_with_a_constant(strategy):
    with strategy.scope():
        model = toys.classifier()
        model.compile(loss=model.loss, metrics=[toys.TripledCount()])
    return [date_tf.evaluate(model, X, Y, batch_size=size, verbose=0)[1] for size in (16, 8)]


def metrics_that_keep_no_sum(strategy):
    with strategy.scope():
        model = toys.classifier(keras.optimizers.SGD(0.1))
        model.compile(model.optimizer, model.loss, metrics=[toys.Extremes()])
    resetter = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, **_: batch == 1 and model.reset_metrics()
    )
    run = {"validation_data": (X, Y), "callbacks": [resetter], "shuffle": False}
    history = date_tf.fit(model, X, Y, **run, **QUIET)
    assert history.history["val_greatest"][-1] == pytest.approx(np.max(model(X)), abs=1e-5)
    return outcome(model, history)


def own_loop_with_date(strategy):
    """The optimizer is built on first use, inside a traced replica."""
    with strategy.scope():
        model = toys.classifier(date(keras.optimizers.ScheduleFreeAdamW(0.01)))

    def step():
        with tf.GradientTape() as tape:
            loss = model.loss(Y, model(X))
        weights = model.trainable_weights
        model.optimizer.apply(tape.gradient(loss, weights), weights)

    traced = tf.function(lambda: strategy.run(step), autograph=False)
    for _ in range(3):
        traced()
    return outcome(model, keras.callbacks.History())


def evaluation_counts_each_example_once(strategy):
    class Examples(keras.metrics.Sum):
        def update_state(self, labels, outputs, sample_weight=None):
            super().update_state(labels)

    with strategy.scope():
        model = keras.Sequential([keras.Input((6,)), layers.Dense(1, kernel_initializer="ones")])
        model.compile(loss="mse", metrics=[Examples()])
    labels = np.arange(35.0) ** 2
    loss, total = date_tf.evaluate(model, X, labels, batch_size=16, verbose=0)
    assert total == labels.sum()
    return [np.array(loss / np.mean((X.sum(1) - labels) ** 2))]


def overflowing_model():
    """Its gradient overflows float16 on an example of 1000, and not on one of 0.001."""
    model = keras.Sequential(
        [keras.Input((1,)), layers.Dense(1, dtype="mixed_float16", kernel_initializer="ones")]
    )
    optimizer = toys.date(keras.optimizers.SGD(0.1), epochs=1, examples=16)
    model.compile(keras.optimizers.LossScaleOptimizer(optimizer), lambda _, output: output)
    return model, np.array([[0.001]] * 15 + [[1000.0]], "float32")


def overflow_on_the_last_replica(strategy):
    with strategy.scope():
        model, x = overflowing_model()
    history = date_tf.fit(model, x, x, shuffle=False, verbose=0)
    assert model.get_weights()[0] == 1
    return [*outcome(model, history)[:2], model.optimizer.dynamic_scale.numpy()]


def stock_fit_with_date(strategy):
    with strategy.scope():
        model = toys.classifier(date(keras.optimizers.Nadam(0.01, global_clipnorm=0.1)))
        overflowing, x = overflowing_model()
    history = model.fit(X[:32], Y[:32], shuffle=False, **QUIET)
    skipped = overflowing.fit(x, x, batch_size=16, shuffle=False, verbose=0)
    return outcome(model, history)[:4] + outcome(overflowing, skipped)[:2]


def a_callback_on_the_chief_alone(strategy):
    with strategy.scope():
        model = toys.classifier(keras.optimizers.SGD(0.1))
    scale = tf.Variable(1.0)
    data = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(50, seed=1)
    data = data.batch(16).map(lambda x, y: (x * scale, y)).take(2)
    logger = keras.callbacks.LambdaCallback(on_train_begin=print)
    given = {"callbacks": [logger] if Cluster(strategy).is_chief else [], "verbose": 0}
    for _ in range(2):
        history = date_tf.fit(model, data, validation_data=data, **given)
    return [*outcome(model, history), date_tf.evaluate(model, data, **given)]


def a_long_message_from_the_chief(strategy):
    message = Cluster(strategy).from_chief(lambda: np.random.default_rng(0).bytes(2**23 + 1))
    return [np.array([len(message), *message[::100_003]])]


def noise_from_tensorflow(strategy):
    """Each of 16 weights moves by its own example's noise. Gives how many distinct values."""
    keras.utils.set_random_seed(0)
    with strategy.scope():
        model = keras.Sequential([keras.Input((16,)), layers.Dense(1, kernel_initializer="zeros")])
        model.compile("sgd", lambda _, output: output * tf.random.normal(tf.shape(output)))
    x = np.eye(16, dtype="float32")
    date_tf.fit(model, x, x[:, :1], batch_size=16, verbose=0)
    return [np.array(len(np.unique(model.get_weights()[0])))]


CASES = {
    case.__name__: case
    for case in (
        everything_at_once,
        noise_from_tensorflow,
        micro_batches,
        micro_batches_under_xla,
        tpu_shapes,
        tpu_shapes_in_equal_pieces,
        bare_optimizer_with_accumulation,
        soap,
        odd_uses_of_variables,
        eager_steps,
        a_metric_with_a_constant,
        metrics_that_keep_no_sum,
        own_loop_with_date,
        evaluation_counts_each_example_once,
        overflow_on_the_last_replica,
        stock_fit_with_date,
        a_callback_on_the_chief_alone,
        a_long_message_from_the_chief,
    )
}


def run(names, replicas=None, tf_config=None):
    if tf_config:
        os.environ["TF_CONFIG"] = tf_config
    strategy = date_tf.get_strategy(replicas=replicas)
    assert strategy.num_replicas_in_sync == (replicas or (2 if tf_config else 1))
    return {name: CASES[name](strategy) for name in names}
