"""Runs a user's own layers in training mode, to find ties between examples that only it has."""

import contextlib
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from date_tf.inputs.batches import Batch, take_rows
from date_tf.loop import draws
from date_tf.loop.coupling import HALF, ROWS, agree, rounding_of
from date_tf.loop.model_state import ModelState
from date_tf.loop.piece import predict
from date_tf.patching import patched

# The unchanged examples make half of an output, whatever its layout. A few values may round apart.
_LEAST_UNCHANGED = 0.45


class _Pass(NamedTuple):
    outputs: list[Any]
    stored: dict[int, Any]
    added_losses: list[float]


def ties_examples(state: ModelState, values: list[Any], batch: Batch, usual_losses: int) -> bool:
    """Whether training mixes examples, stores something of them, or adds a loss that is no mean.

    `usual_losses` is the number that the layers add outside training.
    """
    if all(map(_is_stock, state.model._flatten_layers())):
        return False
    before = state.read()

    def rehearse(rows: Batch, start: int = 0, stop: int = ROWS) -> _Pass:
        return _rehearse(state, values, rows, start, stop)

    whole = rehearse(batch)
    if state.undo_writes(before):
        return True
    half_twice = tf.nest.map_structure(lambda part: tf.concat([part[:HALF]] * 2, 0), batch)
    # Noise that no seed of ours fixes would look like mixing.
    if _moved(state, whole, rehearse(half_twice)) and not _moved(state, whole, rehearse(batch)):
        return True
    adds_loss = len(whole.added_losses) > usual_losses
    if not whole.stored and not adds_loss:
        return False
    halves = rehearse(batch, 0, HALF), rehearse(batch, HALF, ROWS)
    for index, value in whole.stored.items():
        if not all(np.array_equal(half.stored.get(index, []), value) for half in halves):
            return True
    mean = sum(sum(half.added_losses) for half in halves) / 2
    return adds_loss and not agree(state.model, mean, sum(whole.added_losses))


def _rehearse(state: ModelState, values: list[Any], batch: Batch, start: int, stop: int) -> _Pass:
    with contextlib.ExitStack() as stack:
        for layer in state.model._flatten_layers():
            if isinstance(layer, keras.layers.BatchNormalization):  # It is split by design.
                stack.enter_context(patched(layer, "_trainable", False))
        scope = stack.enter_context(state.rehearsing(start, stop, values=values))
        stack.enter_context(draws.seeded_by(state.global_seeds, scope))
        outputs = predict(state.model, take_rows(batch, start, stop), training=True)
    exempt = state.carried | state.seeds  # Carried state has a row for each example.
    return _Pass(
        [t for t in tf.nest.flatten(outputs) if isinstance(t, tf.Tensor) and t.dtype.is_floating],
        {index: new for index, new in state.assigned(scope).items() if index not in exempt},
        [float(tf.reduce_sum(loss)) for loss in scope.losses],
    )


def _moved(state: ModelState, first: _Pass, second: _Pass) -> bool:
    """Whether an output changed in more than the second half of its examples."""
    for pair in zip(first.outputs, second.outputs, strict=False):
        old, new = (np.asarray(tf.cast(output, tf.float32)) for output in pair)
        if old.shape == new.shape and old.size and old.size % ROWS == 0:
            spread = np.nan_to_num(old, posinf=0, neginf=0).std(dtype=np.float64)
            close = np.isclose(new, old, 0, rounding_of(state.model) * spread, equal_nan=True)
            if close.mean() < _LEAST_UNCHANGED:
                return True
    return False


def _is_stock(layer: Any) -> bool:
    """Whether it runs only Keras's code, which needs no rehearsal."""
    foreign = isinstance(layer, keras.layers.Lambda | keras.layers.TFSMLayer)
    return type(layer).__module__.startswith("keras.") and not foreign
