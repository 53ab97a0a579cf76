"""Finds what ties a batch's examples together, so that its pieces would not add up to it."""

from typing import Any

import numpy as np
import tensorflow as tf

from date_tf.inputs.batches import Batch, take_rows
from date_tf.loop import losses
from date_tf.loop.model_state import ModelState
from date_tf.loop.piece import measure

# A trial runs on this many examples, and on each half of them.
ROWS, HALF = 8, 4


def obstacle(model: Any, training: bool) -> tuple[str, str] | None:
    """Why no batch can be split, and what to do about it."""
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False):
            remedy = "Keep its state in a `date_tf.CarriedState` instead."
            return f"Layer {layer.name} is stateful", remedy
    for weight in model.trainable_weights if training else []:
        if weight.overwrite_with_gradient:
            remedy = "Train it on one device, and leave `micro_batch_size` out."
            return f"Weight {weight.path} is overwritten by its gradient, as in float8", remedy
    return None


def agree(model: Any, found: float, expected: float) -> bool:
    """Whether two losses of the model differ only by its rounding."""
    return bool(np.isclose(found, expected, rounding_of(model), equal_nan=True))


def rounding_of(model: Any) -> float:
    return 1e-4 if model.compute_dtype in ("float32", "float64") else 1e-2


def pools_examples(call: losses.Call) -> bool:
    """Whether a loss gives a batch one value that is not its examples' mean, as Dice does.

    The outputs are the same throughout, so the model's own rounding cannot hide a difference.
    """
    given = tf.nest.flatten((call.y_true, call.y_pred))
    if tf.rank(call.values()) > 0 or any(tensor.shape[:1] != [ROWS] for tensor in given):
        return False

    def is_mean(*arguments: Any) -> bool:
        def mean_over(rows: int) -> Any:
            pieces = (take_rows(arguments, start, start + rows) for start in range(0, ROWS, rows))
            return np.mean([losses.Call(call.loss, *piece).values() for piece in pieces])

        return bool(np.isclose(mean_over(2), mean_over(ROWS), 1e-5, 1e-7, equal_nan=True))

    def uneven(outputs: Any) -> Any:
        """A new model does about as badly on every example, and then a root passes for a mean."""
        is_real = outputs.dtype.is_floating
        return tf.concat([outputs[:HALF], outputs[HALF:] / 4], 0) if is_real else outputs

    both = call.y_pred, tf.nest.map_structure(uneven, call.y_pred)
    return not all(is_mean(call.y_true, outputs) for outputs in both)


def may_sway_metrics(state: ModelState, batch: Batch, outputs: Any) -> bool:
    """Whether splitting may change a metric, as it does a function that gives a batch's F1."""
    if not state.metrics.custom:
        return False

    def results(rows: int) -> list[np.ndarray]:
        """After each piece of this size, for the metrics that `compute_metrics` updates."""
        found, custom = [], state.metrics.custom
        with state.rehearsing(0, ROWS) as scope:
            for start in range(0, ROWS, rows):
                measure(state.model, *take_rows((batch, outputs), start, start + rows))
                updated = [m for m in custom if any(map(scope.has_changed, m.variables))]
                values = tf.nest.flatten([metric.result() for metric in updated])
                found.append(np.hstack([[], *(np.ravel(tf.convert_to_tensor(v)) for v in values)]))
        return found

    try:
        (whole,), running = results(ROWS), results(2)
        # A result that never moves, such as an F1 with no positive example, shows nothing.
        never_moves = np.all(np.equal(running, whole), 0)
        return bool(never_moves.any() or not np.allclose(running[-1], whole, 1e-4, 1e-7))
    except (TypeError, ValueError, tf.errors.OpError):  # Such as an AUC of one class.
        return True
