"""Images a second through each classifier's export, beside Keras's export of the stock network.

Both have TensorFlow's default settings, as in a client's process.
"""

import functools
import tempfile
from collections.abc import Iterator

from benchmarks.throughput.turns import Clock, Row, header, race

# A workload, the images in a call, and the calls in a turn.
_CASES = (
    ("lenet", 1, 500),
    ("lenet", 1000, 10),
    ("mnist_lstm", 1, 200),
    ("mnist_lstm", 1000, 10),
    ("resnet50", 1, 8),
    ("resnet50", 16, 1),
)


def rows(turns: int) -> Iterator[str]:
    yield header("images/s")
    for case in _CASES:
        sides = {
            side: functools.partial(_serve, *case, side == "ours") for side in ("ours", "stock")
        }
        yield str(Row(f"`{case[0]}`, {case[1]:,}", "`model.export`", *race(sides, turns).values()))


def _serve(name: str, batch_size: int, calls: int, is_ours: bool, clock: Clock) -> None:
    import tensorflow as tf

    from benchmarks import stock
    from benchmarks.throughput import jobs
    from trainers.runs import exporting

    job = jobs.make(name, batch_size)
    with tempfile.TemporaryDirectory() as folder:
        if is_ours:
            exporting.save_model(job.workload, job.workload.build_model(), folder)
        else:
            stock.network_for(name, job.workload).build_model().export(folder, verbose=False)
        export = tf.saved_model.load(folder)
    images = tf.constant(job.data.x)
    while True:
        clock.begin()
        for _ in range(calls):
            export.serve(images)
        clock.end(calls * batch_size)
