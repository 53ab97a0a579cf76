"""Small models, data and comparisons that several test files share."""

import keras
import numpy as np
import pytest

import date_tf

SHAPES = [(5, 3), (3,), (2, 2, 3, 4)]
needs_numpy_2 = pytest.mark.skipif(
    np.__version__ < "2", reason="Keras 3.16 cannot turn a variable into a NumPy 1 array"
)


def problem(steps=6, shapes=SHAPES, seed=0):
    """Weights, and gradients whose sizes put the trust ratio below, within and above its limits."""
    rng = np.random.default_rng(seed)
    weights = [rng.normal(size=shape).astype("float32") for shape in shapes]
    scales = [0.1, 1.0, 8.0] * steps
    return weights, [
        [(rng.normal(size=s) * scales[t + i]).astype("float32") for i, s in enumerate(shapes)]
        for t in range(steps)
    ]


def applied(optimizer, weights, gradient_steps, convert=keras.ops.convert_to_tensor):
    variables = [keras.Variable(w, name=f"w{i}") for i, w in enumerate(weights)]
    optimizer.build(variables)
    for gradients in gradient_steps:
        optimizer.apply([convert(gradient) for gradient in gradients], variables)
    return [variable.numpy() for variable in variables]


def assert_close(actual, expected, tolerance=1e-5):
    for got, wanted in zip(actual, expected, strict=True):
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(got, wanted, atol=tolerance, rtol=tolerance)


def data(examples=50, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(examples, 6)).astype("float32")
    return x, (x[:, :3].argmax(1)).astype("int32")


def date(optimizer=None, batch_size=16, epochs=3, examples=50, **settings):
    return date_tf.DATE(
        optimizer or keras.optimizers.Adam(0.01, global_clipnorm=0.5),
        base_batch_size=4,
        batch_size=batch_size,
        epochs=epochs,
        num_examples=examples,
        **settings,
    )


def classifier(optimizer=None, *middle, regularizer=None, loss=None, **compile_arguments):
    """`middle` makes the layers between the two dense ones."""
    keras.utils.set_random_seed(1)
    model = keras.Sequential(
        [
            keras.Input((6,)),
            keras.layers.Dense(8, "tanh", kernel_regularizer=regularizer, name="hidden"),
            *[make() for make in middle],
            keras.layers.Dense(3, name="head"),
        ]
    )
    model.compile(
        optimizer or date(),
        loss or keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        **compile_arguments,
    )
    return model


def dropout():
    return keras.layers.Dropout(0.3)


class Reshuffled(keras.utils.PyDataset):
    """`data()` in batches of 16, dealt anew for each epoch. With `batches=None` it never ends."""

    def __init__(self, batches=4, **settings):
        super().__init__(**settings)
        self.batches, self.rng, self.epochs_begun = batches, np.random.default_rng(0), 0
        self.order = np.arange(50)

    @property
    def num_batches(self):
        return self.batches

    def __getitem__(self, index):
        rows = np.array_split(self.order, [16, 32, 48])[index % 4]
        x, y = data()
        return x[rows] + index / 10, y[rows]

    def on_epoch_begin(self):
        self.epochs_begun += 1

    def on_epoch_end(self):
        self.order = self.rng.permutation(50)


class TripledCount(keras.metrics.Metric):
    """Keeps its factor in a variable that a reset leaves alone, and gives a variable as it is."""

    def __init__(self):
        super().__init__(name="count")
        self.count = self.add_variable((), "zeros")
        self.factor = self.add_variable((), keras.initializers.Constant(3.0))

    def update_state(self, labels, outputs, sample_weight=None):
        self.count.assign_add(self.factor * keras.ops.cast(keras.ops.shape(labels)[0], "float32"))

    def result(self):
        return self.count

    def reset_state(self):
        self.count.assign(0.0)


class Extremes(keras.metrics.Metric):
    """Keeps a maximum, a whole minimum, the last batch's mean and a moving mean."""

    def __init__(self):
        super().__init__(name="extremes")
        self.greatest, self.last, self.moving = (self.add_variable((), "zeros") for _ in range(3))
        self.least = self.add_variable((), "zeros", "int32")

    def update_state(self, labels, outputs, sample_weight=None):
        ops = keras.ops
        self.greatest.assign(ops.maximum(self.greatest, ops.max(outputs)))
        least = ops.cast(10 * ops.min(outputs), "int32")
        self.least.assign(ops.where(least < self.least, least, self.least))
        self.last.assign(ops.mean(outputs))
        self.moving.assign(0.9 * self.moving + 0.1 * ops.mean(outputs))

    def result(self):
        return {name: getattr(self, name) for name in ("greatest", "least", "last", "moving")}

    def reset_state(self):
        super().reset_state()
        self.greatest.assign(-np.inf)
