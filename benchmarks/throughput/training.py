"""Training examples a second: the zoo under `date_tf.fit`, and stock layers under `model.fit`.

"Default" is Keras as installed. "Tuned" has oneDNN on and `steps_per_execution`, and "XLA" adds
`jit_compile`. Both run in float32, and in our precision if that is another.
"""

import functools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmarks.throughput.turns import Clock, Row, header, in_a_fresh_process, race
from trainers.config import loading
from trainers.startup import share_cores, start_tensorflow

# Each batch size, and the steps that make a turn.
CASES = {
    "lenet": {256: 64, 8192: 2},
    "mnist_lstm": {128: 48, 8192: 1},
    "ptb_small": {20: 16, 640: 1},
    "ptb_large": {20: 1, 80: 1},
    "gnmt": {8: 1, 32: 1},
    "resnet50": {8: 1, 32: 1},
}
_ONE_PEER_AT_A_TIME = ("gnmt",)  # Together they would need more than 24 GB.
_EPOCHS = 1000  # More than any race has turns.


def rows(turns: int, configs: Sequence[str], xla: bool) -> Iterator[str]:
    yield header("examples/s")
    kinds = {"default": ("default", "float32")}
    for dtype in dict.fromkeys(["float32", in_a_fresh_process(_our_dtype)]):
        kinds |= {f"{kind}, {dtype}": (kind, dtype) for kind in ["tuned", *xla * ["XLA"]]}
    against: dict[str, list[float]] = {"default": [], "best": []}
    for name in configs:
        for batch_size, steps in CASES[name].items():
            case = name, batch_size, steps
            peers = {key: functools.partial(_stock, *kind, *case) for key, kind in kinds.items()}
            found = _heats(case, peers, turns)
            against["default"].append(found["default"].ratio)
            against["best"].append(min(row.ratio for row in found.values()))
            yield from map(str, found.values())
    for kind, ratios in against.items():
        yield f"\nGeometric mean against the {kind} peer: {statistics.geometric_mean(ratios):.2f}"


def _heats(case: tuple[str, int, int], peers: Mapping[str, Any], turns: int) -> dict[str, Row]:
    """Races ours against as many of `peers` at a time as fit in memory."""
    (name, batch_size, _), keys, found = case, list(peers), {}
    size = 1 if name in _ONE_PEER_AT_A_TIME else 3
    for start in range(0, len(keys), size):
        heat = {key: peers[key] for key in keys[start : start + size]}
        results = race({"ours": functools.partial(ours, *case), **heat}, turns)
        label, mine = f"`{name}`, {batch_size:,}", results.pop("ours")
        found |= {key: Row(label, key, mine, theirs) for key, theirs in results.items()}
    return found


def ours(name: str, batch_size: int, steps: int, clock: Clock) -> None:
    start_tensorflow()
    import date_tf
    from benchmarks.throughput import jobs

    share_cores(loading.load(name)["core_share"])
    job = jobs.make(name, batch_size, steps)
    turn = clock.each_epoch(steps * batch_size)
    date_tf.fit(job.model(), job.data.x, job.data.y, epochs=_EPOCHS, callbacks=[turn], verbose=0)


def _our_dtype() -> str:
    from benchmarks.throughput import jobs

    return jobs.dtype()


def _stock(kind: str, dtype: str, name: str, batch_size: int, steps: int, clock: Clock) -> None:
    if kind != "default":
        start_tensorflow()
    import keras

    from benchmarks import stock
    from benchmarks.throughput import jobs
    from trainers.runs import optimizers, precision

    stock.spare_fit_the_autotuner()
    job, options = jobs.make(name, batch_size, steps), {}
    if kind != "default":
        keras.config.set_dtype_policy(precision.policy(dtype))
        options = {"steps_per_execution": steps, "jit_compile": kind == "XLA"}
    network = stock.network_for(job.config["workload"], job.workload)
    model = network.build_model()
    if kind == "XLA":
        for layer in model._flatten_layers():
            layer.supports_jit = True  # An LSTM refuses it for cuDNN's sake, even on a CPU.
    model.compile(optimizers.base_optimizer(job.config), **network.compile_arguments(), **options)
    arguments = network.fit_arguments(job.data)
    arguments["callbacks"].append(clock.each_epoch(steps * batch_size))
    model.fit(**arguments, epochs=_EPOCHS, verbose=0)
