"""Seconds to the target test score: NAME_fast beside the reference recipe and Keras's best.

    python -m benchmarks.time_to_target --data_dir=FOLDER [--configs lenet] [--seeds 3]

FOLDER holds `mnist` and `ptb`. The three take turns, each run in a fresh process. Tracing is
timed; loading data and scoring are not. The peers are stock layers under `model.fit`, and stop
after the first epoch that touches the target or passes `--time_limit`. Ours runs to its end. The
ratio to a peer whose score ends short of the target is a lower bound. PTB gets one seed.
"""

import argparse
import contextlib
import io
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks import trials
from benchmarks.throughput.turns import in_a_fresh_process
from trainers.config import loading
from trainers.config.schema import Config

_DATA = {"lenet": "mnist", "mnist_lstm": "mnist", "ptb_small": "ptb"}


class Run(NamedTuple):
    seconds: float
    epochs: int
    score: float
    on_target: bool


def _on_target(score: float, target: float, higher_is_better: bool) -> bool:
    return (score - target if higher_is_better else target - score) >= -1e-7


def ours(name: str, _: float, **flags: Any) -> Run:
    from trainers.runs import training
    from trainers.runs.folder import RunFolder

    config = loading.load(f"{name}_fast", ["score_every_epochs=0"], flags)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        training.train(config, folder)
        result = RunFolder(folder).result()
    reached = _on_target(result["test"], result["target"], result["higher_is_better"])
    return Run(result["train_seconds"], result["epochs"], result["test"], reached)


def reference(name: str, time_limit: float, **flags: Any) -> Run:
    from trainers.runs import methods, optimizers

    def optimizer(config: Config, data: Any) -> Any:
        plan = methods.make_plan(config, data.num_examples, data.steps_per_epoch)
        return optimizers.base_optimizer(config, plan.schedule)

    return _stock_run(loading.load(name, ["method=baseline"], flags), optimizer, time_limit)


def keras_best(name: str, time_limit: float, **flags: Any) -> Run:
    chosen = trials.chosen_trial(name, ours=False)
    return _stock_run(trials.config_of(name, chosen, **flags), trials.keras_optimizer, time_limit)


def _stock_run(config: Config, optimizer: Callable[[Config, Any], Any], time_limit: float) -> Run:
    import keras
    import tensorflow as tf

    from benchmarks import stock
    from trainers.runs import models, precision, workloads

    stock.spare_fit_the_autotuner()
    workload = workloads.make_workload(config)
    workload.assets = workload.make_assets()
    data, twin = workload.training_data(), models.build(workload)
    network = stock.network_for(config["workload"], workload)
    dtype = precision.resolve(config["precision"], tf.distribute.get_strategy())
    keras.config.set_dtype_policy(precision.policy(dtype))
    model = network.build_model()
    model.compile(optimizer(config, data), **network.compile_arguments())
    arguments, runs = network.fit_arguments(data), [Run(0.0, 0, 0.0, False)]

    def score(epoch: int, _: Any) -> None:
        nonlocal started
        seconds = runs[-1].seconds + time.monotonic() - started
        network.copy_weights(model, twin)
        found = workload.score(twin, "test")
        reached = _on_target(found, config["target"], workload.higher_is_better)
        runs.append(Run(seconds, epoch + 1, found, reached))
        model.stop_training = reached or seconds > time_limit
        started = time.monotonic()

    arguments["callbacks"].append(keras.callbacks.LambdaCallback(on_epoch_end=score))
    started = time.monotonic()
    model.fit(**arguments, epochs=config["epochs"], verbose=0)
    return runs[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--configs", nargs="+", choices=_DATA, default=list(_DATA))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--time_limit", type=float, default=math.inf, help="For a peer, in seconds."
    )
    flags = parser.parse_args()

    ratios: dict[Any, list[float]] = {reference: [], keras_best: []}
    for name in flags.configs:
        data_dir = os.path.join(flags.data_dir, _DATA[name])
        seconds: dict[Any, list[float]] = {ours: [], reference: [], keras_best: []}
        for seed in range(1 if name == "ptb_small" else flags.seeds):
            for contender, times in seconds.items():
                run = in_a_fresh_process(
                    contender, name, flags.time_limit, data_dir=data_dir, seed=seed
                )
                times.append(run.seconds)
                print(
                    f"{name}, seed {seed}, {contender.__name__}: {run.score:.5g} after "
                    f"{run.epochs} epochs and {run.seconds:.1f} s"
                    + ("" if run.on_target else ", short of the target"),
                    flush=True,
                )
        for peer, found in ratios.items():
            found.append(statistics.mean(seconds[peer]) / statistics.mean(seconds[ours]))
            print(f"{name}: {found[-1]:.2f} times sooner than {peer.__name__}", flush=True)
    for peer, found in ratios.items():
        print(f"Geometric mean against {peer.__name__}: {statistics.geometric_mean(found):.2f}")


if __name__ == "__main__":
    main()
