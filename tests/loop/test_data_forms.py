import collections
import functools
import gc
import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import toys

import date_tf
from date_tf.inputs import dataset_source, sources
from date_tf.inputs.arrays import as_arrays

X, Y = toys.data()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_py_dataset_trains_as_in_stock_fit(workers):
    run = {"epochs": 3, "shuffle": False, "class_weight": {0: 3.0}, "verbose": 0}
    ours, stock = toys.classifier(), toys.classifier()
    data, held_out = toys.Reshuffled(workers=workers), toys.Reshuffled()
    date_tf.fit(ours, data, validation_data=held_out, **run)
    stock.fit(toys.Reshuffled(), **run)
    toys.assert_close(ours.get_weights(), stock.get_weights())
    assert data.epochs_begun == held_out.epochs_begun == 3
    expected = stock.evaluate(toys.Reshuffled(), verbose=0)
    toys.assert_close(date_tf.evaluate(ours, toys.Reshuffled(), verbose=0), expected)


class Numbered(keras.utils.PyDataset):
    def __init__(self, batches):
        super().__init__()
        self.batches, self.hooks = batches, 0

    num_batches = property(lambda self: self.batches)

    def __getitem__(self, index):
        return (np.array([index]),)

    def on_epoch_begin(self):
        self.hooks += 1


def two_passes(data):
    source = sources.make_source(data, batch_size=None)
    source.arrange(shuffle_seed=0, steps_per_epoch=6)
    iterators = (iter(source.open(index, 0)) for index in range(2))
    return [[int(next(each)["x"][0]) for _ in range(source.pass_length)] for each in iterators]


def test_a_py_datasets_batches_come_once_each_in_a_new_order():
    first, second = two_passes(Numbered(6))
    assert first != second and sorted(first) == sorted(second) == list(range(6))


def test_an_endless_py_dataset_goes_on_from_epoch_to_epoch():
    assert two_passes(data := Numbered(None)) == [list(range(6)), list(range(6, 12))]
    assert data.hooks == 2


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.array([[True, 0.5]], dtype=object), np.array([[1, 0.5]], "float32")),
        (np.array([[True, 2**40 + 1]], dtype=object), np.array([[1, 2**40 + 1]])),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])),
        (["a", "bc"], np.array(["a", "bc"], dtype=object)),
    ],
)
def test_tables_and_lists_become_arrays_of_one_type(given, expected):
    np.testing.assert_array_equal(as_arrays(given), expected, strict=True)


@pytest.mark.parametrize(
    "given", [[[1, 2], [3]], [["a", 1.0]], np.array([1.0, None], dtype=object)]
)
def test_ragged_mixed_or_missing_values_are_refused(given):
    with pytest.raises(ValueError, match="only numbers or only text"):
        as_arrays(given)


def test_pandas_data_trains_as_in_stock_fit():
    class Subtracting(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            return keras.ops.mean((y_pred - y) ** 2)

    table, labels = pd.DataFrame(X.astype(float)).assign(flag=Y > 0), pd.Series(X[:, 0])
    weights = []
    for fit in (date_tf.fit, keras.Model.fit):
        keras.utils.set_random_seed(0)
        model = Subtracting([keras.Input((7,)), keras.layers.Dense(1)])
        model.compile("sgd")
        fit(model, table, labels, shuffle=False, validation_split=0.2, verbose=0)
        weights.append(model.get_weights())
    toys.assert_close(*weights)


def refilling():
    """X and Y in five batches, each in the same two arrays."""
    x, y = X[:10].copy(), Y[:10].copy()
    for start in range(0, 50, 10):
        x[:], y[:] = X[start : start + 10], Y[start : start + 10]
        yield x, y


class Rewinding:
    def __iter__(self):
        self.batches = refilling()
        return self

    def __next__(self):
        return next(self.batches)


def generated(source):
    signature = tf.TensorSpec((None, 6)), tf.TensorSpec((None,), tf.int32)
    return tf.data.Dataset.from_generator(lambda: source, output_signature=signature)


@pytest.mark.parametrize("make", [refilling, Rewinding])
@pytest.mark.parametrize(("is_undisturbed", "pass_index"), [(False, 0), (True, 0), (True, 1)])
def test_reading_ahead_neither_loses_nor_repeats_a_generators_batches(
    make, is_undisturbed, pass_index
):
    dataset = generated(make()).map(lambda x, y: (x + 1, y * 2)).batch(2).unbatch()
    source = sources.make_source(dataset, batch_size=10, is_undisturbed=is_undisturbed)
    labels = [batch["y"].numpy() for batch in source.open(pass_index, 0)]
    np.testing.assert_array_equal(np.concatenate(labels), Y * 2)
    assert make is Rewinding or not list(dataset)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"callbacks": [keras.callbacks.EarlyStopping("loss")]}, 1),
        ({"callbacks": [keras.callbacks.LambdaCallback(on_epoch_end=print)]}, 1),
        ({"callbacks": [keras.callbacks.LambdaCallback(on_epoch_begin=print)]}, 2),
        ({"validation_data": (X, Y)}, 1),
        ({"validation_data": generated(Rewinding())}, 2),
    ],
)
def test_a_dataset_starts_again_only_if_the_users_code_ran_meanwhile(settings, expected):
    class Counted(Rewinding):
        starts = 0

        def __iter__(self):
            self.starts += 1
            return super().__iter__()

    data, model = Counted(), toys.classifier(keras.optimizers.SGD())
    assert date_tf.fit(model, generated(data), verbose=0, **settings).steps == 5
    assert data.starts == expected


def test_a_dataset_may_have_more_stages_than_python_has_frames():
    parts = [tf.data.Dataset.range(index, index + 1) for index in range(1100)]
    dataset = functools.reduce(tf.data.Dataset.concatenate, parts).batch(4)
    assert list(sources.make_source(dataset, batch_size=4).first_batch["x"]) == [0, 1, 2, 3]


def test_a_cached_generator_is_whole_in_a_later_pass():
    batches = iter([(X[start : start + 10], Y[start : start + 10]) for start in range(0, 50, 10)])
    source = sources.make_source(generated(batches).cache(), batch_size=None)
    np.testing.assert_array_equal(np.concatenate([b["y"] for b in source.open(2, 1)]), Y[10:])


@pytest.mark.parametrize("rows", [10, 50])
def test_evaluate_scores_all_of_a_generator_that_cannot_start_again(rows):
    class Once:
        batches = ((X[at : at + rows], Y[at : at + rows]) for at in range(0, 50, rows))

        def __iter__(self):
            return (batch for batch in self.batches)

    model, batch_size = toys.classifier(), 10 if rows == 10 else 64
    found = date_tf.evaluate(model, generated(Once()), batch_size=batch_size, verbose=0)
    toys.assert_close(found, model.evaluate(X, Y, verbose=0))


def test_a_spent_generator_is_not_scored_as_zero():
    with pytest.raises(ValueError, match="gave no batches when started again"):
        date_tf.fit(toys.classifier(), X, Y, validation_data=generated(refilling()), verbose=0)


def test_empty_batches_and_absent_weights_change_nothing():
    def trained(*edges):
        def rows(start, stop):
            return tf.constant(X)[start:stop], tf.constant(Y)[start:stop], None

        data = tf.data.Dataset.from_tensor_slices((list(edges[:-1]), list(edges[1:]))).map(rows)
        model = toys.classifier(keras.optimizers.Adam(), keras.layers.BatchNormalization)
        history = date_tf.fit(model, data, verbose=0).history
        return [*model.get_weights(), history["loss"], history["accuracy"]]

    toys.assert_close(trained(0, 16, 16, 32), trained(0, 16, 32), 0)
    with pytest.raises(ValueError, match="first batch is empty"):
        trained(0, 0, 16)


def test_reading_ahead_spends_no_filling_of_a_shuffle_buffer():
    def numbers():
        return tf.data.Dataset.range(20).shuffle(20, seed=1).batch(8)

    source, plain = sources.make_source(numbers(), batch_size=8), numbers()
    for index in range(2):
        found = [batch["x"] for batch in source.open(index, 0)]
        np.testing.assert_array_equal(np.concatenate(found), np.concatenate(list(plain)))


def test_a_dataset_given_again_goes_on_to_its_next_order():
    given, plain = (tf.data.Dataset.range(20).shuffle(20, seed=1).batch(8) for _ in "ab")
    for _ in range(3):
        found = [batch["x"] for batch in sources.make_source(given, batch_size=8).open(0, 0)]
        np.testing.assert_array_equal(np.concatenate(found), np.concatenate(list(plain)))


@pytest.mark.parametrize("class_weight", [None, {0: 3.0}])
def test_a_named_tuple_holds_inputs_and_labels_as_in_stock_fit(class_weight):
    pair = collections.namedtuple("Pair", "image label")(X, Y)
    ours, stock = toys.classifier(), toys.classifier()
    date_tf.fit(
        ours,
        tf.data.Dataset.from_tensor_slices(pair).batch(16),
        epochs=1,
        class_weight=class_weight,
    )
    stock.fit(X, Y, batch_size=16, shuffle=False, class_weight=class_weight)
    toys.assert_close(ours.get_weights(), stock.get_weights())


def test_each_epoch_may_have_sequences_of_another_length():
    def data(epoch, first_step):
        x = np.stack([X[:48]] * (epoch + 1), axis=1)
        return tf.data.Dataset.from_tensor_slices((x, Y[:48])).batch(16, drop_remainder=True)

    def model():
        keras.utils.set_random_seed(0)
        made = keras.Sequential([keras.Input((None, 6)), keras.layers.SimpleRNN(3, "softmax")])
        made.compile("sgd", "sparse_categorical_crossentropy")
        return made

    ours, stock = model(), model()
    date_tf.fit(ours, data, epochs=2, micro_batch_size=8, verbose=0)
    for epoch in range(2):
        stock.fit(data(epoch, 0), shuffle=False, verbose=0)
    toys.assert_close(ours.get_weights(), stock.get_weights())


@pytest.mark.parametrize("later", [(X[:8], Y[:8]), (X, Y, np.ones(50)), (X.astype(float), Y)])
def test_an_epoch_with_another_kind_of_batch_is_refused(later):
    def data(epoch, first_step):
        return tf.data.Dataset.from_tensors(later if epoch else (X, Y))

    with pytest.raises(ValueError, match="parts, types and batch size"):
        sources.make_source(data, batch_size=None).open(1, 0)


@pytest.mark.parametrize("x", [None, {}])
def test_absent_inputs_are_refused(x):
    with pytest.raises(ValueError, match="holds no arrays"):
        date_tf.fit(toys.classifier(), x, Y)


@pytest.mark.parametrize("in_python", [False, True])
def test_what_a_callback_sets_reaches_the_first_batch(in_python):
    variable = tf.Variable(0.0)

    def scaled(x, y):
        scale = tf.numpy_function(variable.numpy, [], tf.float32) if in_python else variable
        return tf.ensure_shape(x * scale, x.shape), y

    model, plain = (toys.classifier(keras.optimizers.SGD(0.1)) for _ in "ab")
    data = tf.data.Dataset.from_tensors((X, Y))
    setter = keras.callbacks.LambdaCallback(on_train_begin=lambda _: variable.assign(1.0))
    date_tf.fit(model, data.map(scaled), callbacks=[setter], verbose=0)
    date_tf.fit(plain, data, verbose=0)
    toys.assert_close(model.get_weights(), plain.get_weights(), 0)


def test_training_and_validation_may_share_a_cache_file(tmp_path):
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(10).cache(str(tmp_path / "cache"))
    model = toys.classifier(keras.optimizers.SGD())
    assert date_tf.fit(model, data.skip(1), validation_data=data.take(1), verbose=0).steps == 4


@pytest.mark.parametrize("batch_size", [7, 25, 64])
def test_arrays_in_order_are_read_from_any_place(batch_size):
    source = sources.make_source({"a": X, "b": Y.astype(str)}, Y, batch_size=batch_size)
    starts = 3 * list(range(0, 50, batch_size))
    for start, batch in zip(starts[2:], reader := source.open(0, 2), strict=False):
        rows = slice(start, start + batch_size)
        # An operation such as this aborts on a slice that is not aligned in memory.
        np.testing.assert_array_equal(tf.square(batch["x"]["a"]), X[rows] ** 2)
        assert list(map(int, batch["x"]["b"].numpy())) == list(batch["y"]) == list(Y[rows])
    assert reader.iterator.element_spec == source.element_spec


@pytest.mark.parametrize("dtype", ["bool", "uint8", ">i8", "float16", ">f4"])
def test_an_array_is_copied_once_and_whole(dtype):
    array = np.arange(2**20).reshape(4, -1).T.astype("int8").astype(dtype)
    tracemalloc.start()
    source = sources.make_source(array, batch_size=len(array))
    shared_with_tensorflow = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert array.nbytes <= shared_with_tensorflow < 2 * array.nbytes
    expected, array[:] = array.copy(), 0
    assert np.array_equal(source.open(0, 0).peek()["x"], expected)


@pytest.mark.parametrize("run", [date_tf.fit, date_tf.evaluate])
@pytest.mark.parametrize("as_dataset", [False, True])
def test_the_data_is_let_go_without_a_collection_of_cycles(run, as_dataset):
    def data():
        arrays = toys.data(173)
        return [tf.data.Dataset.from_tensor_slices(arrays).batch(64)] if as_dataset else arrays

    def copies():
        held = gc.get_referents(*gc.get_objects())
        return sum(type(each) is eager and each.shape == (173, 6) for each in held)

    eager, model = type(tf.constant(0)), toys.classifier(keras.optimizers.SGD())
    gc.disable()
    try:
        before, pipelines = copies(), len(dataset_source._PIPELINES)
        run(model, *data(), verbose=0)
        assert copies() <= before and len(dataset_source._PIPELINES) <= pipelines
    finally:
        gc.enable()
