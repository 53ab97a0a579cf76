"""`date_tf.advise`: how large a batch a model can take, from a short probe."""

import dataclasses
from typing import Any

import keras

from date_tf import arguments
from date_tf.diagnostics import trial
from date_tf.distribute.replicas import no_strategy, wrapped_optimizers
from date_tf.inputs import sources
from date_tf.loop import layout
from date_tf.optimizers.soap import SOAP

# The fewest updates that a run needs, by optimizer. These are rules of thumb from our sweeps: see
# docs/diagnostics.md. SGD needs the most, since curvature keeps its step from growing.
_LEAST_UPDATES = ((keras.optimizers.SGD, 600), (SOAP, 60), (object, 150))
# The noise scale keeps growing after the probe, as the loss falls.
_NOISE_HEADROOM = 16
# Once an update's fixed cost is this share of a step, there is no time left to win.
_NEGLIGIBLE_SHARE = 0.02


@dataclasses.dataclass(frozen=True)
class Advice:
    """Print it for a summary.

    Attributes:
        largest_batch_size: The largest batch expected to hold the baseline's metric.
        fastest_batch_size: The batch, up to that one, expected to finish soonest here.
        noise_scale: The gradient noise scale at the end of the probe.
        reason: What limits the batch.
        usage: The line of code or the command to use.
    """

    largest_batch_size: int
    fastest_batch_size: int
    noise_scale: float
    reason: str
    usage: str

    def __str__(self) -> str:
        return (
            f"Largest batch expected to hold the metric: {self.largest_batch_size}. {self.reason}\n"
            f"Batch expected to finish soonest here: {self.fastest_batch_size}.\n{self.usage}"
        )


def advise(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    base_batch_size: int | None = None,
    epochs: int | None = None,
    num_examples: int | None = None,
) -> Advice:
    """Trains for 8% of the baseline, measures, and puts the model and optimizer back as they were.

    Args:
        model: A model compiled with the baseline's optimizer.
        x: Arrays, or a dataset in batches of `base_batch_size`.
        y: The labels, if `x` is arrays.
        base_batch_size: The baseline's batch. The default is the dataset's, or else 32.
        epochs: The baseline's length. The default is 10.
        num_examples: The size of the training set, if `x` does not tell.
    """
    layout.check_model(model, "train_step")
    epochs = arguments.whole_number("epochs", 10 if epochs is None else epochs)
    with no_strategy():
        source = sources.make_source(x, y, batch_size=base_batch_size)
        source.close()
        base = source.batch_size
        known = getattr(source, "num_examples", None) or (source.steps_per_epoch or 0) * base
        examples = arguments.whole_number("num_examples", num_examples or known or None)
        found = trial.run(model, x, y, source, examples, epochs)

    optimizers, noise = list(wrapped_optimizers(model.optimizer)), found.noise_scale
    updates = next(n for kind, n in _LEAST_UPDATES if any(isinstance(o, kind) for o in optimizers))
    limits = [
        (epochs * examples / updates, f"would leave the run fewer than {updates} updates"),
        (_NOISE_HEADROOM * noise, f"gains too little: the noise scale is {noise:,.0f}"),
        (examples, "would not fit in the data"),
    ]
    limit, reason = min(limits)
    sizes = [base * 2**doublings for doublings in range(max(int(limit / base), 1).bit_length())]
    fastest = _fastest(sizes, found, model.distribute_strategy.num_replicas_in_sync)
    usage = (
        f"date_tf.DATE(optimizer, base_batch_size={base}, batch_size={fastest}, epochs={epochs}, "
        f"num_examples={examples})"
    )
    return Advice(sizes[-1], fastest, noise, f"A larger one {reason}.", usage)


def _fastest(sizes: list[int], found: trial.Findings, replicas: int) -> int:
    for size in sizes:
        if found.fixed_seconds < _NEGLIGIBLE_SHARE * size / replicas * found.example_seconds:
            return size
    return sizes[-1]
