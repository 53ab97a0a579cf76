"""Training beside its ceiling: only the model's matrix products, as large squares."""

import functools
from collections.abc import Iterator, Sequence

from benchmarks.throughput import training
from benchmarks.throughput.turns import Clock, Row, header, race
from trainers.startup import start_tensorflow

_BATCH_SIZES = {"ptb_large": (20, 80, 320), "gnmt": (8, 32, 128)}
_SQUARE = 3072
# The first product after a pause can take twice as long, which would lower the ceiling.
_PRODUCTS_A_TURN = 20


def rows(turns: int, configs: Sequence[str]) -> Iterator[str]:
    yield header("examples/s")
    for name in configs:
        for batch_size in _BATCH_SIZES.get(name, ()):
            contenders = {
                "ours": functools.partial(training.ours, name, batch_size, 1),
                "ceiling": functools.partial(_multiply, name),
            }
            yield str(
                Row(f"`{name}`, {batch_size:,}", "ceiling", *race(contenders, turns).values())
            )


def _multiply(name: str, clock: Clock) -> None:
    start_tensorflow()
    import keras
    import tensorflow as tf

    from benchmarks.throughput import jobs

    job = jobs.make(name, 1)
    with keras.StatelessScope(initialize_variables=False):
        model = job.workload.build_model()
    # Each kernel meets each token in one product forwards and two backwards.
    kernels = [w for w in model.trainable_weights if w.ndim == 2 and "embedding" not in w.path]
    tokens = job.workload.data_settings.get("unroll", jobs.SENTENCE_LENGTH)
    an_example = 3 * tokens * sum(kernel.shape.num_elements() for kernel in kernels)
    square = tf.random.normal((_SQUARE, _SQUARE), dtype=jobs.dtype())
    while True:
        clock.begin()
        for _ in range(_PRODUCTS_A_TURN):
            product = tf.matmul(square, square)
        product.numpy()
        clock.end(_PRODUCTS_A_TURN * _SQUARE**3 / an_example)
