"""How the replicas' copies of a metric's variable become one after each step."""

import enum
from typing import Any

import numpy as np
import tensorflow as tf

from date_tf.inputs.batches import Batch, count_rows, take_rows
from date_tf.loop.coupling import ROWS
from date_tf.loop.model_state import ModelState
from date_tf.loop.piece import measure, predict_and_score
from date_tf.loop.splitting import ReplicaShare


class Merge(enum.Enum):
    """Each is done with a sum, so that it needs no reduction of its own."""

    SUM = enum.auto()
    GREATEST = enum.auto()
    LEAST = enum.auto()
    MEAN = enum.auto()

    def term(self, old: Any, new: Any, share: ReplicaShare) -> Any:
        """Inside a replica: what it adds to the sum."""
        if self is Merge.SUM:
            return new - old
        if self is Merge.MEAN and new.dtype.is_floating:
            rows, batch_rows = (tf.cast(n, tf.float32) for n in (share.rows, share.batch_rows))
            return new * tf.cast(tf.math.divide_no_nan(rows, batch_rows), new.dtype)
        context = tf.distribute.get_replica_context()
        own = context.replica_id_in_sync_group
        places = range(context.num_replicas_in_sync)
        return tf.stack([tf.where(tf.equal(own, p), new, tf.zeros_like(new)) for p in places])

    def result(self, old: Any, total: Any) -> Any:
        if self is Merge.SUM:
            return old + total
        if self is Merge.MEAN:
            return total if total.dtype.is_floating else total[0]
        return (tf.reduce_max if self is Merge.GREATEST else tf.reduce_min)(total, 0)


def find(state: ModelState, batch: Batch, training: bool) -> list[Merge]:
    """For each of the metrics' variables, from what an update makes of extreme values in it."""
    if not state.metrics.custom:
        return [Merge.SUM] * len(state.metrics.variables)
    fresh, rows = state.metrics.fresh(), min(count_rows(batch), ROWS)
    piece = take_rows(batch, 0, rows)
    custom = {id(variable) for metric in state.metrics.custom for variable in metric.variables}

    def updated(index: int, value: float) -> np.ndarray:
        metrics = list(fresh)
        metrics[index] = tf.constant(value, fresh[index].dtype, fresh[index].shape)
        with state.rehearsing(0, rows, metrics) as scope:
            outputs, _ = predict_and_score(state.model, piece, training)
            try:
                measure(state.model, piece, outputs)
            except tf.errors.InvalidArgumentError as error:
                raise ValueError(
                    f"Replicas cannot share {state.metrics.variables[index].path}, which seems to "
                    "be a position in a metric's store of examples. Keep sums in the metric, or "
                    "compute it in a callback."
                ) from error
        return state.metrics.read_from(scope)[index].numpy().astype("float64")

    def merge_of(index: int, dtype: Any) -> Merge:
        if id(state.metrics.variables[index]) not in custom or dtype.is_bool:
            return Merge.SUM
        # Far from overflow, and for integers exact in float64.
        extreme = 2.0**60 if dtype.is_floating else 2**40
        low, high = max(int(dtype.min) // 4, -extreme), min(int(dtype.max) // 4, extreme)
        from_low, from_high = updated(index, low), updated(index, high)
        tolerance = (1e-6 if dtype.size >= 4 else 1e-2) * dtype.is_floating
        kept = (from_high - from_low) / (high - low)
        if np.all((abs(kept - 1) <= tolerance) | np.isnan(kept)):  # A NaN shows nothing.
            return Merge.SUM
        if np.all(from_high == high):
            return Merge.GREATEST
        return Merge.LEAST if np.all(from_low == low) else Merge.MEAN

    before = state.read()
    merges = [merge_of(index, value.dtype) for index, value in enumerate(fresh)]
    if training:
        state.undo_writes(before)
    return merges
