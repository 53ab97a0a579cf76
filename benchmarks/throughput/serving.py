"""Examples a second through each export, beside Keras's export of the stock network.

Both have TensorFlow's default settings, as in a client's process.
"""

import functools
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.throughput.turns import Clock, Row, header, race

# A workload, the examples in a call, and the calls in a turn.
_CASES = (
    ("lenet", 1, 500),
    ("lenet", 1000, 10),
    ("mnist_lstm", 1, 200),
    ("mnist_lstm", 1000, 10),
    ("ptb_small", 1, 100),
    ("ptb_small", 256, 1),
    ("resnet50", 1, 8),
    ("resnet50", 16, 1),
)


def rows(turns: int) -> Iterator[str]:
    yield header("examples/s")
    for case in _CASES:
        sides = {
            side: functools.partial(_serve, *case, side == "ours") for side in ("ours", "stock")
        }
        yield str(Row(f"`{case[0]}`, {case[1]:,}", "`model.export`", *race(sides, turns).values()))


def _serve(name: str, batch_size: int, calls: int, is_ours: bool, clock: Clock) -> None:
    import keras
    import tensorflow as tf

    from benchmarks import stock
    from benchmarks.throughput import jobs
    from trainers.runs import exporting

    job = jobs.make(name, batch_size)
    inputs = job.data.x
    if job.config["workload"] == "ptb":
        texts, ids = _sentences(job.workload, batch_size)
        inputs = texts if is_ours else ids
        job.workload.data_settings["unroll"] = ids.shape[1]  # The stock network's input length.
    with tempfile.TemporaryDirectory() as folder:
        if is_ours:
            exporting.save_model(job.workload, job.workload.build_model(), folder)
        else:
            model = stock.network_for(job.config["workload"], job.workload).build_model()
            for layer in model.layers:
                if isinstance(layer, keras.layers.RNN):
                    layer.stateful = False  # Each text is scored from a fresh state.
            model.export(folder, verbose=False)
        export = tf.saved_model.load(folder)
    inputs = tf.constant(inputs)
    while True:
        clock.begin()
        for _ in range(calls):
            export.serve(inputs)
        clock.end(calls * batch_size)


def _sentences(workload: Any, count: int) -> tuple[list[str], np.ndarray]:
    """Of 5 to 40 words, as text and as padded ids."""
    rng, words = np.random.default_rng(0), workload.vocabulary
    lengths = rng.integers(5, 41, count)
    ids = rng.integers(len(words), size=(count, lengths.max() + 1), dtype="int32")
    return [" ".join(words[i] for i in row[:n]) for row, n in zip(ids, lengths, strict=True)], ids
