"""Finds what ties a batch's examples together, so that its pieces would not add up to it."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from date_tf.inputs.batches import Batch, take_rows
from date_tf.loop import losses
from date_tf.loop.model_state import ModelState
from date_tf.loop.piece import measure, predict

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
    tolerance = 1e-4 if model.compute_dtype in ("float32", "float64") else 1e-2
    return bool(np.isclose(found, expected, tolerance, equal_nan=True))


def pools_examples(call: losses.Call) -> bool:
    """Whether a loss gives a batch one value that is not its examples' mean, as Dice does.

    The outputs are the same throughout, so the model's own rounding cannot hide a difference.
    """
    whole = call.values()
    arguments = call.y_true, call.y_pred
    if tf.rank(whole) > 0 or any(t.shape[:1] != [ROWS] for t in tf.nest.flatten(arguments)):
        return False
    pairs = (take_rows(arguments, start, start + 2) for start in range(0, ROWS, 2))
    mean = np.mean([losses.Call(call.loss, *pair).values() for pair in pairs])
    return not np.isclose(mean, whole, 1e-5, 1e-7, equal_nan=True)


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


def arises_in_training(state: ModelState, batch: Batch, usual_losses: int) -> bool:
    """Whether training mode stores something of the examples, or adds a loss that is no mean.

    `usual_losses` is the number that the layers add outside training.
    """
    layers = state.model._flatten_layers()
    if all(map(_is_stock, layers)):
        return False
    # Batch normalisation is split by design, and carried state has a row for each example.
    norms = [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]
    exempt = state.indices_of(v for norm in norms for v in norm.variables)
    exempt |= state.carried | state.seeds

    def rehearse(start: int, stop: int) -> tuple[dict[int, Any], list[float]]:
        with state.rehearsing(start, stop) as scope:
            predict(state.model, take_rows(batch, start, stop), training=True)
        stored = {i: new for i, new in state.assigned(scope).items() if i not in exempt}
        return stored, [float(tf.reduce_sum(loss)) for loss in scope.losses]

    before = state.read()
    stored, added = rehearse(0, ROWS)
    if state.undo_writes(before):
        return True
    if not stored and len(added) <= usual_losses:
        return False
    halves = rehearse(0, HALF), rehearse(HALF, ROWS)
    if not all(np.array_equal(half.get(i, []), stored[i]) for half, _ in halves for i in stored):
        return True
    mean = sum(sum(terms) for _, terms in halves) / 2
    return len(added) > usual_losses and not agree(state.model, mean, sum(added))


def _is_stock(layer: Any) -> bool:
    """Whether it runs only Keras's code, which needs no rehearsal."""
    foreign = isinstance(layer, keras.layers.Lambda | keras.layers.TFSMLayer)
    return type(layer).__module__.startswith("keras.") and not foreign
