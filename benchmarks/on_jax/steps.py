"""Images a second of whole steps under `model.fit`, on Keras's own ResNet-50 in bfloat16."""

import functools
import itertools
from collections.abc import Iterator

from benchmarks.on_jax import device_megabytes, optimizers, start_jax
from benchmarks.throughput.turns import Clock, Row, header, race

_BATCH_SIZE, _STEPS = 256, 30
_EPOCHS = 1000  # More than any race has turns.


def rows(turns: int) -> Iterator[str]:
    yield header("images/s")
    names = ours, peer = "DATE over momentum", "momentum"
    contenders = {name: functools.partial(_train, name) for name in names}
    results = race(contenders, turns, megabytes=device_megabytes)
    yield str(Row(f"ResNet-50, {_BATCH_SIZE}, {ours}", peer, *results.values()))


def _train(name: str, clock: Clock) -> None:
    start_jax()
    import keras

    keras.config.set_dtype_policy("mixed_bfloat16")
    model = keras.applications.ResNet50(weights=None)
    model.compile(optimizers.on_keras(name), "sparse_categorical_crossentropy")
    # The batch stays on the device, so that no transfer can hide the optimizer's time.
    images = keras.random.normal((_BATCH_SIZE, 224, 224, 3))
    batches = itertools.repeat((images, keras.random.randint((_BATCH_SIZE,), 0, 1000)))
    turn = clock.each_epoch(_STEPS * _BATCH_SIZE)
    run = {"epochs": _EPOCHS, "steps_per_epoch": _STEPS, "shuffle": False, "verbose": 0}
    model.fit((batch for batch in batches), **run, callbacks=[turn])
