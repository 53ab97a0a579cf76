"""Finds what ties a batch's examples together, so that its pieces would not add up to it."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from date_tf.inputs.batches import Batch, count_rows, take_rows
from date_tf.loop import losses
from date_tf.loop.model_state import ModelState
from date_tf.loop.piece import measure

# A trial runs on this many examples, and on each half of them.
ROWS, HALF = 8, 4
_MOST_LABEL_VALUES = 2**22


def telling_examples(examples: Batch) -> Batch:
    """`ROWS` of them, from the least label to the greatest, so that the two halves differ.

    On equal labels a ranking loss, for one, would pass for a mean.
    """
    count = count_rows(examples)
    labels = [t for t in tf.nest.flatten(examples.get("y", [])) if t.dtype != tf.string]
    if count <= ROWS or not labels:
        return take_rows(examples, 0, ROWS)
    values = sum(part.shape.num_elements() for part in labels)
    rows = np.arange(0, count, np.clip(values // _MOST_LABEL_VALUES, 1, count // ROWS))
    with tf.device("CPU"):  # Where the examples are.
        flat = [tf.reshape(tf.gather(part, rows), [len(rows), -1]) for part in labels]
        table = np.hstack([tf.cast(part, tf.float32) for part in flat])
        # Weighted by place, or all one-hot rows would be alike.
        ranked = rows[np.argsort(table @ np.arange(1, table.shape[1] + 1), kind="stable")]
        chosen = ranked[np.linspace(0, len(ranked) - 1, ROWS, dtype=int)]
        return tf.nest.map_structure(lambda part: tf.gather(part, chosen), examples)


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


def is_stock(model: Any) -> bool:
    """Whether it has only Keras's layers, and between them nothing that works along an axis."""
    for layer in model._flatten_layers():
        foreign = isinstance(layer, keras.layers.Lambda | keras.layers.TFSMLayer)
        if foreign or not type(layer).__module__.startswith("keras."):
            return False
        operations = getattr(layer, "operations", [])
        if any(hasattr(op, "axis") and not isinstance(op, keras.Layer) for op in operations):
            return False
    return True


def agree(model: Any, found: float, expected: float) -> bool:
    """Whether two losses of the model differ only by its rounding."""
    return bool(np.isclose(found, expected, rounding_of(model), equal_nan=True))


def rounding_of(model: Any) -> float:
    return 1e-4 if model.compute_dtype in ("float32", "float64") else 1e-2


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
