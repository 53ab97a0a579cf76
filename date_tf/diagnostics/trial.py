"""The short run behind `date_tf.advise`: it trains a little, measures, and undoes the training."""

import dataclasses
import time
import timeit
from collections.abc import Generator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import keras
import tensorflow as tf

from date_tf.diagnostics import measures
from date_tf.diagnostics.gradients import Gradients
from date_tf.inputs.base import Source
from date_tf.inputs.batches import Batch, count_rows
from date_tf.loop import layout
from date_tf.loop.model_state import ModelState, assign_each
from date_tf.loop.training import fit

# Shares of a baseline run's examples. Together they stay under a fifth of it.
_TRAINING_SHARE, _NOISE_SHARE, _TIMING_SHARE = 0.08, 0.04, 0.05
_MOST_MEASURED = 16_384
_TIMED_BATCHES, _MOST_TIMINGS = 8, 5


@dataclasses.dataclass(frozen=True)
class Findings:
    """A step of n examples takes about `fixed_seconds + n * example_seconds`."""

    noise_scale: float
    fixed_seconds: float
    example_seconds: float


def run(model: Any, x: Any, y: Any, source: Source, examples: int, epochs: int) -> Findings:
    base, state = source.batch_size, layout.build(model, source)
    steps = epochs * examples / base
    with _restoring(state):
        step_seconds = _train(model, x, y, base, int(_TRAINING_SHARE * steps))
        gradients = Gradients(state, source)
        count = int(min(_NOISE_SHARE * steps, min(_MOST_MEASURED, examples) / base))
        batches, values = _first_batches(source, max(count, 2)), state.read()
        vectors = (gradients.at(values, b) for b in batches if count_rows(b) == base)
        noise_scale = measures.ratio(*measures.spread_of(vectors, base))
        timings = int(_TIMING_SHARE * steps / (_TIMED_BATCHES + 1))
        call_seconds, example_seconds = _time_gradients(
            gradients, _joined(batches, state), min(max(timings, 1), _MOST_TIMINGS)
        )
    # The larger of two estimates: too large a batch costs little time, and too small a one much.
    fixed_seconds = max(step_seconds - base * example_seconds, call_seconds)
    return Findings(noise_scale, fixed_seconds, example_seconds)


@contextmanager
def _restoring(state: ModelState) -> Generator[None, None, None]:
    model = state.model
    variables = [*state.variables, *model.optimizer.variables]
    values, history = [variable.numpy() for variable in variables], getattr(model, "history", None)
    try:
        yield
    finally:
        assign_each(variables, values)
        model.history = history


def _train(model: Any, x: Any, y: Any, batch_size: int, steps: int) -> float:
    """Returns the seconds that a step takes once it has been traced."""
    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.monotonic()))
    half = max(steps // 2, 1)
    fit(
        model,
        x,
        y,
        batch_size=batch_size,
        epochs=2,
        steps_per_epoch=half,
        callbacks=[clock],
        seed=0,
        verbose=0,
    )
    return (ends[1] - ends[0]) / half


def _first_batches(source: Source, count: int) -> list[Batch]:
    source.arrange(shuffle_seed=1, steps_per_epoch=None)
    with closing(source):
        return [batch for _, batch in zip(range(count), source.open(0, 0), strict=False)]


def _joined(batches: Sequence[Batch], state: ModelState) -> Batch:
    """One batch from several of the same shape. Carried state has the rows of only one."""
    shapes = [tf.nest.map_structure(lambda t: t.shape, b) for b in batches[:_TIMED_BATCHES]]
    alike = [batch for batch, shape in zip(batches, shapes, strict=False) if shape == shapes[0]]
    alike = alike[:1] if state.carried else alike
    return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *alike)


def _time_gradients(gradients: Gradients, batch: Batch, timings: int) -> tuple[float, float]:
    """The seconds for a call and for each example in it, from a line through two sizes."""
    values, many = gradients.state.read(), count_rows(batch)
    few = max(many // _TIMED_BATCHES, 1)

    def seconds(rows: int) -> float:
        def call() -> None:
            gradients.at(values, batch, 0, rows).parts[0].numpy()

        return min(timeit.repeat(call, number=1, repeat=timings))

    short, long = seconds(few), seconds(many)
    each = max(long - short, 0.0) / max(many - few, 1)
    return max(short - few * each, 0.0), each
