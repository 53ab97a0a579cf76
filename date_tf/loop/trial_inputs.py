"""The examples and weights for the probe's trials, chosen to show any tie between examples."""

from typing import Any

import numpy as np
import tensorflow as tf

from date_tf.inputs.batches import Batch, count_rows, take_rows
from date_tf.loop.coupling import ROWS
from date_tf.loop.model_state import ModelState

_MOST_RANKED_VALUES = 2**22


def examples(at_hand: Batch) -> Batch:
    """`ROWS` of them, from the least label and sample weight to the greatest.

    Were those all alike, a ranking loss, for one, would pass for a mean.
    """
    parts = (tf.nest.flatten(at_hand.get(name, [])) for name in ("y", "sample_weight"))
    keys = list(filter(None, ([t for t in part if t.dtype != tf.string] for part in parts)))
    if count_rows(at_hand) <= ROWS or not keys:
        return take_rows(at_hand, 0, ROWS)
    with tf.device("CPU"):  # Where the examples are.
        rows = np.column_stack([_spanning(key, ROWS // len(keys)) for key in keys]).ravel()
        return tf.nest.map_structure(lambda part: tf.gather(part, rows), at_hand)


def values(state: ModelState) -> list[Any]:
    """The model's, with others for each weight of zeros: a new gate hides what is behind it."""
    found, rng = state.read(), np.random.default_rng(0)
    for index in state.trainable:
        weight = found[index]
        if not np.asarray(weight).any():
            other = rng.normal(0, 0.1, tuple(weight.shape))
            # A scale may have to be positive, but a positive kernel would saturate its units.
            found[index] = tf.cast(other if weight.ndim > 1 else np.abs(other), weight.dtype)
    return found


def _spanning(tensors: list[Any], count: int) -> np.ndarray:
    total, size = len(tensors[0]), sum(tensor.shape.num_elements() for tensor in tensors)
    rows = np.arange(0, total, np.clip(size // _MOST_RANKED_VALUES, 1, total // count))
    flat = (tf.reshape(tf.gather(tensor, rows), [len(rows), -1]) for tensor in tensors)
    table = np.hstack([tf.cast(part, tf.float32) for part in flat])
    # Weighted by place, or all one-hot rows would be alike.
    ranked = rows[np.argsort(table @ np.arange(1, table.shape[1] + 1), kind="stable")]
    return ranked[np.linspace(0, len(ranked) - 1, count, dtype=int)]
