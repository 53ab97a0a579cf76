"""Samples a second of `date_tf.fit` beside stock `model.fit`, taking turns in one process.

    python -m benchmarks.throughput --data_dir=MNIST

Each turn is two epochs of 8,192 examples or more, of which the second is timed.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

from trainers.config import loading
from trainers.startup import start_tensorflow


def samples_a_second(fit: Callable[..., Any], x: Any, y: Any, batch_size: int) -> float:
    import keras

    marks: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: marks.append(time.monotonic()))
    fit(x, y, batch_size=batch_size, epochs=2, callbacks=[clock], verbose=0)
    return len(x) / (marks[1] - marks[0])


def compare(name: str, batch_size: int, data_dir: str | None, turns: int) -> str:
    import date_tf
    from benchmarks.stock import network_for
    from trainers.runs import methods, models, optimizers, workloads

    config = loading.load(name, flags={"batch_size": batch_size, "data_dir": data_dir})
    workload = workloads.make_workload(config)
    x, y = (array[: max(batch_size, 8192)] for array in workload.arrays("train"))
    ours = models.build(workload, methods.make_plan(config, len(x), None).optimizer)
    stock = network_for(name, workload).build_model()
    stock.compile(optimizers.base_optimizer(config), **workload.compile_arguments())
    assert stock.count_params() == ours.count_params()

    fits = [lambda *data, **more: date_tf.fit(ours, *data, **more), stock.fit]
    rates = [[samples_a_second(fit, x, y, batch_size) for fit in fits] for _ in range(turns)]
    ratios = sorted(mine / theirs for mine, theirs in rates)
    mine, theirs = map(statistics.median, zip(*rates, strict=True))
    return (
        f"| `{name}` | {batch_size:,} | {mine:,.0f} | {theirs:,.0f} | "
        f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}) |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir")
    parser.add_argument("--turns", type=int, default=3)
    flags = parser.parse_args()
    start_tensorflow()  # So both sides get oneDNN.
    print("| workload | batch | `date_tf.fit` | stock `model.fit` | ratio |\n|---|---|---|---|---|")
    for name, small in (("lenet", 256), ("mnist_lstm", 128)):
        for batch_size in (small, 8192):
            print(compare(name, batch_size, flags.data_dir, flags.turns), flush=True)


if __name__ == "__main__":
    main()
