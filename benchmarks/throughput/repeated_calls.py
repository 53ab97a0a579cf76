"""Later calls of `fit` and `evaluate` on one model, as when a user's loop calls them each epoch."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks import small_models
from benchmarks.throughput.turns import Clock, Row, header, race


class Case(NamedTuple):
    """Attributes:
    batches: If given, the data is a dataset of only so many, which shows what a call costs.
    is_watched: Whether a callback sees every batch, so that each step is a call of its own.
    """

    method: str
    batch_size: int
    batches: int | None = None
    is_watched: bool = False


_CASES = (
    Case("fit", 64),
    Case("fit", 1000),
    Case("evaluate", 1000),
    Case("fit", 64, batches=4),
    Case("fit", 64, is_watched=True),
)


def rows(turns: int) -> Iterator[str]:
    yield header("examples/s")
    for name in (*small_models.NAMES, small_models.LONG_LSTM):
        for case in _CASES:
            if name == small_models.LONG_LSTM and case.batch_size < 1000:
                continue
            call = functools.partial(_call, case, name, turns + 1)
            sides = {side: functools.partial(call, side == "ours") for side in ("ours", "stock")}
            results = race(sides, turns)
            size = f"{case.batches} x {case.batch_size}" if case.batches else f"{case.batch_size:,}"
            size += " with a callback" if case.is_watched else ""
            title, peer = f"{name}, {size}, `date_tf.{case.method}`", f"bare `model.{case.method}`"
            yield str(Row(title, peer, results["ours"], results["stock"]))


def _call(case: Case, name: str, calls: int, is_ours: bool, clock: Clock) -> None:
    import keras
    import tensorflow as tf

    import date_tf
    from benchmarks import stock

    stock.spare_fit_the_autotuner()
    (method, batch_size, batches, is_watched), data = case, small_models.data()
    examples = batches * batch_size if batches else len(data[0])
    optimizer = small_models.date(batch_size, calls) if is_ours else keras.optimizers.Adam()
    model = small_models.compiled(name, optimizer)
    function = getattr(date_tf if is_ours else keras.Model, method)
    run: dict[str, Any] = {"epochs": 1} if method == "fit" else {}
    if is_watched:
        run["callbacks"] = [keras.callbacks.TerminateOnNaN()]
    if batches:
        data = (tf.data.Dataset.from_tensor_slices(data).batch(batch_size).take(batches),)
        run["shuffle"] = False
    else:
        run["batch_size"] = batch_size
    while True:
        clock.begin()
        function(model, *data, verbose=0, **run)
        clock.end(examples)
