"""Updates a second of DATE and of its bare optimizer, with no forward or backward pass."""

import functools
from collections.abc import Iterator

from benchmarks.throughput.turns import Clock, Row, header, race
from trainers.config import loading
from trainers.startup import start_tensorflow

_UPDATES = {"resnet50": 10, "gnmt": 2}


def rows(turns: int) -> Iterator[str]:
    yield header("updates/s")
    for name in _UPDATES:
        contenders = {kind: functools.partial(_update, kind, name) for kind in ("DATE", "bare")}
        yield str(Row(f"`{name}`", "bare optimizer", *race(contenders, turns).values()))


def _update(kind: str, name: str, clock: Clock) -> None:
    start_tensorflow()
    import tensorflow as tf

    from benchmarks.throughput import jobs
    from trainers.runs.optimizers import base_optimizer

    # At the base batch the limits are both 1, and DATE would skip its norms.
    job = jobs.make(name, 2 * loading.load(name)["base_batch_size"])
    optimizer = job.plan().optimizer if kind == "DATE" else base_optimizer(job.config)
    weights = job.workload.build_model().trainable_weights
    gradients = [tf.random.normal(weight.shape, stddev=1e-3) for weight in weights]
    optimizer.build(weights)
    update = tf.function(lambda given: optimizer.apply(given, weights), autograph=False)
    while True:
        clock.begin()
        for _ in range(_UPDATES[name]):
            update(gradients)
        clock.end(_UPDATES[name])
