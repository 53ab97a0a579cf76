import collections
import io
import os
import signal
import time
import tracemalloc
import uuid
import weakref
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys

import date_tf
from date_tf.inputs import dataset_source
from date_tf.loop import callback_memory
from date_tf.storage import files, lock
from date_tf.storage.checkpoints import CheckpointFolder

X, Y = toys.data()


class Crash(Exception):
    pass


def at_batch(number, action):
    """A callback that calls `action` before the process's `number`th batch."""
    seen = []
    return keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_, **__: seen.append(1) or (len(seen) == number and action())
    )


def crash():
    raise Crash


def train(folder, *callbacks, x=X, y=Y, optimizer=None, **arguments):
    model = toys.classifier(optimizer, toys.dropout, keras.layers.BatchNormalization)
    x = x() if callable(x) else x
    date_tf.fit(
        model,
        x,
        y,
        callbacks=callbacks,
        checkpoint_dir=folder,
        checkpoint_seconds=0,
        verbose=0,
        **arguments,
    )
    return model


def train_until_crash(folder, batch=7, **arguments):
    with pytest.raises(Crash):
        train(folder, at_batch(batch, crash), **arguments)


@pytest.fixture(scope="module")
def unbroken():
    return train(None)


def assert_resumed(model, unbroken, step):
    assert model.history.resumed_from_step == step
    assert model.history.history == unbroken.history.history
    toys.assert_close(model.get_weights(), unbroken.get_weights(), 0)


def test_resumes_exactly_in_mid_epoch_through_the_file_layer(unbroken):
    folder = f"ram://{uuid.uuid4().hex}/run"
    train_until_crash(folder)
    assert_resumed(train(folder), unbroken, 6)
    assert_resumed(train(folder, at_batch(1, crash)), unbroken, 12)


def shuffled():
    return tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(50, seed=3).batch(16)


@pytest.mark.parametrize(
    ("batch", "data"),
    [(3, shuffled), (11, shuffled), (11, lambda: shuffled().take(2).repeat(2))],
    ids=["first pass", "third pass", "third pass of two rounds"],
)
def test_resumes_a_shuffled_dataset_exactly(batch, data, tmp_path):
    train_until_crash(tmp_path, batch, x=data, y=None, micro_batch_size=4)
    expected = train(None, x=data, y=None, micro_batch_size=4)
    assert_resumed(train(tmp_path, x=data, y=None), expected, batch - 1)


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_saves_first(number, error, tmp_path, unbroken):
    model = toys.classifier(None, toys.dropout, keras.layers.BatchNormalization)
    handler, sender = signal.getsignal(number), at_batch(5, lambda: os.kill(os.getpid(), number))
    with pytest.raises(error):
        date_tf.fit(model, X, Y, callbacks=[sender], checkpoint_dir=tmp_path, verbose=0)
    assert signal.getsignal(number) == handler
    assert_resumed(train(tmp_path), unbroken, 5)


@pytest.mark.parametrize("damage", [lambda b: b[:900], lambda b: b[:-2000] + bytes(9) + b[-1991:]])
def test_a_torn_checkpoint_falls_back_to_the_one_before(damage, tmp_path, unbroken):
    train_until_crash(tmp_path)
    _, newest = sorted(tmp_path.glob("*.zip"))
    newest.write_bytes(damage(newest.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert_resumed(train(tmp_path), unbroken, 5)


def test_only_damaged_checkpoints_are_not_a_fresh_start(tmp_path):
    (tmp_path / "checkpoint-000004.zip").write_bytes(b"")
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="Every checkpoint"):
        train(tmp_path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_loses_no_checkpoint(tmp_path, unbroken):
    train_until_crash(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.zip")}
    (tmp_path / "checkpoint-000007.zip.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left"):
        train(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.glob("checkpoint*")} == before
    assert_resumed(train(tmp_path), unbroken, 6)


@pytest.mark.parametrize("failing", [3, 12], ids=["in mid-run", "the last"])
def test_a_failure_behind_the_training_still_stops_the_run(failing, tmp_path, unbroken):
    def rename(source, path, overwrite):
        if path.endswith(f"{failing:06d}.zip"):
            raise tf.errors.UnavailableError(None, None, "The upload failed")
        os.replace(source, path)

    with mock.patch.object(tf.io.gfile, "rename", rename), pytest.raises(OSError, match="upload"):
        train(tmp_path, at_batch(0, crash))  # With one step a call, each step is saved.
    assert not list(tmp_path.glob("*.partial"))
    assert_resumed(train(tmp_path), unbroken, failing - 1)


def test_a_checkpoint_that_cannot_be_read_just_now_is_not_taken_for_damaged(tmp_path):
    train_until_crash(tmp_path)
    outage = tf.errors.UnavailableError(None, None, "The store is down")
    with (
        mock.patch.object(tf.io.gfile.GFile, "read", side_effect=outage),
        pytest.raises(OSError, match="store is down"),
    ):
        CheckpointFolder(str(tmp_path)).load()


def test_saving_makes_no_copy_of_a_weight(tmp_path):
    model = keras.Sequential([keras.Input(X.shape[1:]), *map(keras.layers.Dense, (2000, 2000))])
    model.compile("sgd", "mse")
    peaks = []
    around_one_save = [
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: tracemalloc.start()),
        at_batch(2, lambda: peaks.append(tracemalloc.get_traced_memory()[1]) or crash()),
    ]
    run = {"epochs": 2, "checkpoint_dir": tmp_path, "checkpoint_seconds": 0, "verbose": 0}
    with pytest.raises(Crash):
        date_tf.fit(model, X[:8], X[:8, :1], callbacks=around_one_save, **run)
    tracemalloc.stop()
    (saved,) = tmp_path.glob("*.zip")
    assert peaks[0] < saved.stat().st_size / 4


def test_a_resumed_run_lets_go_of_its_checkpoint(tmp_path):
    train_until_crash(tmp_path)
    load, loaded, alive = CheckpointFolder.load, [], []

    def watched(folder):
        checkpoint = load(folder)
        loaded.extend(map(weakref.ref, checkpoint.arrays["optimizer"]))
        return checkpoint

    with mock.patch.object(CheckpointFolder, "load", watched):
        train(tmp_path, at_batch(1, lambda: alive.extend(each() is not None for each in loaded)))
    assert alive and not any(alive)


def test_a_different_run_is_refused_with_the_difference(tmp_path):
    train_until_crash(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for changes, words in [
        ({"optimizer": toys.date(keras.optimizers.Adam(0.5))}, "learning_rate is 0.00999.* 0.5"),
        ({"optimizer": toys.date(batch_size=8)}, "batch_size is 16 there and 8 here"),
        ({"x": X + 1}, "data.checksum"),
    ]:
        with pytest.raises(ValueError, match=words):
            train(tmp_path, **changes)
    assert {path: path.read_bytes() for path in tmp_path.glob("*.zip")}.items() <= before.items()


@pytest.mark.parametrize("remote", [False, True])
def test_a_folder_in_use_is_refused(remote, tmp_path):
    folder = f"ram://{uuid.uuid4().hex}" if remote else str(tmp_path)
    with lock.holding(folder), pytest.raises(date_tf.FolderInUseError, match="live run"):
        train(folder)


def test_a_dead_holders_lease_lapses():
    folder = f"ram://{uuid.uuid4().hex}"
    files.write_json(f"{folder}/.lock", {"holder": "dead", "until": time.time() - 1})
    with lock.holding(folder):
        assert files.read_json(f"{folder}/.lock")["holder"] != "dead"


def test_callbacks_remember_across_a_resume(tmp_path):
    def run(folder, *more):
        stopper = keras.callbacks.EarlyStopping(
            "loss", mode="max", patience=2, restore_best_weights=True
        )
        logger = keras.callbacks.CSVLogger(tmp_path / "log.csv")
        return train(folder, stopper, logger, *more, optimizer=keras.optimizers.SGD(0.3), epochs=9)

    expected = run(None)
    with pytest.raises(Crash):
        run(tmp_path / "run", at_batch(5, crash))
    assert_resumed(run(tmp_path / "run"), expected, 4)
    assert (
        len((tmp_path / "log.csv").read_text().splitlines()) == 1 + len(expected.history.epoch) < 9
    )


class Cooling(keras.callbacks.Callback):
    """Keeps a count, a list and a variable, and sets the rate from all three."""

    def __init__(self, losses=None, scale=0.3):
        super().__init__()
        self.batches, self.losses, self.scale = 0, [] if losses is None else losses, scale
        self.heat = keras.Variable(1.0)

    def on_epoch_begin(self, epoch, logs=None):
        self.heat.assign(self.heat * 0.8)

    def on_train_batch_end(self, batch, logs):
        self.batches += 1
        self.losses.append((np.float32(logs["loss"]), {batch: tf.constant(1.0)}))
        self.model.optimizer.learning_rate = (
            self.scale * self.heat / self.batches * self.losses[0][0]
        )


@pytest.mark.parametrize("batch", [5, 7], ids=["between epochs", "in mid-epoch"])
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(
            lambda: keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
            marks=toys.needs_numpy_2,
        ),
        lambda: keras.callbacks.SwapEMAWeights(swap_on_epoch=True),
        Cooling,
    ],
    ids=["a rate from the last", "swapped averages", "a user's own"],
)
def test_callbacks_that_steer_the_run_resume_exactly(make, batch, tmp_path):
    def run(folder, *more):
        optimizer = keras.optimizers.SGD(0.3, use_ema=True, ema_momentum=0.8)
        return train(folder, make(), *more, optimizer=optimizer, batch_size=16, epochs=3)

    with pytest.raises(Crash):
        run(tmp_path, at_batch(batch, crash))
    assert_resumed(run(tmp_path), run(None), batch - 1)


def test_a_resumed_callback_keeps_its_new_settings_and_the_callers_list(tmp_path):
    def run(callback, *more):
        train(tmp_path, callback, *more, optimizer=keras.optimizers.SGD(), batch_size=16, epochs=2)

    with pytest.raises(Crash):
        run(Cooling(), at_batch(3, crash))
    losses = []
    run(resumed := Cooling(losses, scale=0.1))
    assert (resumed.scale, resumed.batches, len(losses)) == (0.1, 8, 8)


class Averaging(keras.callbacks.Callback):
    """Changes what it keeps in place."""

    def on_train_begin(self, logs=None):
        self.weights, self.late = self.model.weights, None
        self.arrays = [np.zeros(weight.shape) for weight in self.weights]
        self.variables = {"pair": (tf.Variable(0.0), keras.Variable(0.0))}
        self.recent, self.counts = collections.deque(maxlen=9), collections.Counter()
        self.logged = collections.defaultdict(list)

    def on_train_batch_end(self, batch, logs):
        for total, weight in zip(self.arrays, self.weights, strict=True):
            total += weight.numpy()
        if not self.late:
            self.late, self.bias = [tf.Variable(0.0), keras.Variable(0.0)], self.weights[-1]
        for variable in (*self.variables["pair"], *self.late):
            variable.assign_add(logs["loss"])
        self.recent.append(logs["loss"])
        self.counts[batch] += 1
        self.logged[len(self.recent)].append(batch)


def test_what_a_callback_changes_in_place_is_restored(tmp_path):
    train(None, whole := Averaging())
    for batch in (4, 3):  # What was restored must be saved again.
        with pytest.raises(Crash):
            train(tmp_path, Averaging(), at_batch(batch, crash))
    train(tmp_path, resumed := Averaging())
    toys.assert_close(resumed.arrays, whole.arrays, 0)
    for variable in (*resumed.variables["pair"], *resumed.late):
        assert variable.numpy() == whole.late[0].numpy() > 0
    assert (resumed.recent, resumed.logged) == (whole.recent, whole.logged)
    assert resumed.bias is resumed.model.weights[-1]
    assert resumed.counts == dict.fromkeys(range(4), 3)


def test_a_callbacks_variable_is_kept_whatever_its_size(monkeypatch):
    monkeypatch.setattr(callback_memory, "_MOST_CHECKED_BYTES", 0)
    model, first, resumed = toys.classifier(), Cooling(), Cooling()
    memory = callback_memory.CallbackMemory([first], model)
    first.heat.assign(0.5)
    callback_memory.CallbackMemory([resumed], model).restore(memory.capture())
    assert resumed.heat.numpy() == 0.5


def test_a_flag_is_not_restored_without_the_object_that_it_stands_for(tmp_path):
    class Lazy(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            if not getattr(self, "opened", False):
                self.opened, self.log = True, io.StringIO()
            self.log.write(str(batch))

    with pytest.raises(Crash):
        train(tmp_path, Lazy(), at_batch(10, crash))
    train(tmp_path, resumed := Lazy())
    assert resumed.log.getvalue() == "123"


def test_loaded_weights_reach_a_normalization_layer(tmp_path):
    trained, fresh = (toys.classifier(None, keras.layers.Normalization) for _ in range(2))
    trained.layers[1].adapt(np.random.default_rng(0).normal(3, 5, (20, 8)))
    date_tf.fit(trained, X, Y, checkpoint_dir=tmp_path, verbose=0)
    date_tf.load_weights(fresh, tmp_path)
    toys.assert_close([fresh(X)], [trained(X)], 0)


def test_another_vocabulary_or_weighting_is_another_run(tmp_path):
    def run(words=(3, 5), scale=(1, 2), loss_weights=1.0, class_weight=None):
        layers = [
            keras.Input((2,), dtype="int32"),
            keras.layers.IntegerLookup(vocabulary=list(words)),
            keras.layers.Rescaling(list(scale)),
            keras.layers.Dense(1),
        ]
        model = keras.Sequential(layers)
        model.compile("sgd", "mse", loss_weights=[loss_weights])
        data = tf.data.Dataset.from_tensors(([[3, 5]], [1.0]))
        date_tf.fit(model, data, class_weight=class_weight, checkpoint_dir=tmp_path, verbose=0)
        return model.history.resumed_from_step

    assert (run(), run()) == (0, 1)
    for change, words in [
        ({"words": (5, 3)}, "vocabularies"),
        ({"scale": (2, 1)}, r"scale is \[1, 2\] there"),
        ({"loss_weights": 2.0}, "loss_weights"),
        ({"class_weight": {1: 2}}, "class_weight"),
    ]:
        with pytest.raises(ValueError, match=words):
            run(**change)


@pytest.mark.parametrize("data", [{}, {"x": shuffled, "y": None}], ids=["arrays", "dataset"])
def test_a_checkpoint_with_only_the_first_releases_parts_resumes(data, tmp_path):
    with mock.patch.object(dataset_source, "_may_stay_open", return_value=False):
        unbroken = train(None, **data)
        train_until_crash(tmp_path, **data)
    folder = CheckpointFolder(str(tmp_path))
    old = folder.load()
    del old.record["identity"]["details"], old.record["position"]["uses_read_ahead"]
    del old.record["position"]["whole_passes"]
    del old.record["callback_attributes"], old.arrays["callback_attributes"]
    folder.save(old)
    folder.wait()
    assert_resumed(train(tmp_path, **data), unbroken, 6)


@pytest.mark.parametrize("settings", [{"workers": 2}, {"batches": None}])
def test_resumes_a_py_dataset_exactly(settings, tmp_path):
    def trained(folder, *callbacks):
        return train(folder, *callbacks, x=toys.Reshuffled(**settings), y=None, steps_per_epoch=4)

    with pytest.raises(Crash):
        trained(tmp_path, at_batch(7, crash))
    assert_resumed(trained(tmp_path), trained(None), 6)


@toys.needs_numpy_2
def test_model_checkpoint_keeps_its_beat_across_a_resume(tmp_path):
    def run(*more):
        pattern = tmp_path / "{epoch}-{batch}.weights.h5"
        saver = keras.callbacks.ModelCheckpoint(pattern, save_weights_only=True, save_freq=3)
        train(tmp_path / "run", saver, *more)

    with pytest.raises(Crash):
        run(at_batch(6, crash))
    run()
    saved = sorted(path.name.partition(".")[0] for path in tmp_path.glob("*.h5"))
    assert saved == ["1-3", "2-2", "3-1", "3-4"]
