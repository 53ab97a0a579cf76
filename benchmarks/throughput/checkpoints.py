"""How long saving a large model and its Adam state holds up the training."""

import functools
import tempfile
from collections.abc import Iterator

from benchmarks.throughput.turns import Clock, Row, header, race

_WIDTH, _DEPTH, _BATCH_SIZE = 2048, 24, 256
_MEGABYTES = 3 * 4 * _DEPTH * _WIDTH**2 / 2**20


def rows(turns: int) -> Iterator[str]:
    yield header("MB/s")
    with tempfile.TemporaryDirectory() as folder:
        sides = {side: functools.partial(_train, side, folder) for side in ("ours", "stock")}
        yield str(Row(f"{_MEGABYTES:,.0f} MB", "`BackupAndRestore`", *race(sides, turns).values()))


def _train(side: str, folder: str, clock: Clock) -> None:
    import keras
    import numpy as np

    import date_tf

    model = keras.Sequential([keras.Input((_WIDTH,)), *map(keras.layers.Dense, [_WIDTH] * _DEPTH)])
    model.compile(keras.optimizers.Adam(1e-6), "mse")
    x = np.random.default_rng(0).random((_BATCH_SIZE, _WIDTH), "float32")
    between_epochs = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: clock.begin(),
        on_epoch_begin=lambda epoch, _: epoch and clock.end(_MEGABYTES),
    )
    path = f"{folder}/{side}"
    fit = functools.partial(date_tf.fit, checkpoint_dir=path, checkpoint_seconds=0)
    callbacks = [between_epochs]
    if side == "stock":
        fit = functools.partial(keras.Model.fit)
        callbacks.append(keras.callbacks.BackupAndRestore(path))
    fit(model, x, x, batch_size=_BATCH_SIZE, epochs=10**6, callbacks=callbacks, verbose=0)
