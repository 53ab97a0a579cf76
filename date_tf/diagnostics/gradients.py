"""A model's gradient at any weights, on any examples, with no effect on the model."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from date_tf.diagnostics.vectors import Vector
from date_tf.distribute.hardware import has_accelerator
from date_tf.inputs.base import Source
from date_tf.inputs.batches import Batch, rows_in, take_rows, with_rows
from date_tf.inputs.sources import make_source
from date_tf.loop import layout, probe, splitting
from date_tf.loop.model_state import ModelState
from date_tf.loop.piece import Piece
from date_tf.optimizers.precise import widened


def sample(model: Any, x: Any, y: Any, sample_weight: Any) -> tuple["Gradients", Batch]:
    """All of the arrays, or a dataset's first batch, and the model's gradients on it."""
    layout.check_model(model, "train_step")
    source = make_source(x, y, sample_weight, batch_size=None, default_batch_size=2**30)
    return Gradients(layout.build(model, source), source), source.first_batch


class Gradients:
    """Runs in training mode, on one device, and draws the same dropout for the same rows."""

    def __init__(self, state: ModelState, source: Source) -> None:
        self.state = state
        self._piece = Piece(state, training=True, batch_ratio=1.0, lent_only=True)
        prober = probe.Probe(state, source, training=True, accelerated=has_accelerator())
        self._limit = prober.most_rows() or 2**30
        self._needs_divisors = prober.has_data_divisors()
        spec = with_rows(source.spec, None)
        values = [tf.TensorSpec(variable.shape, variable.dtype) for variable in state.variables]
        row = tf.TensorSpec((), tf.int32)
        self._traced = tf.function(self._compute, [values, spec, row], autograph=False)

    def at(
        self, values: Sequence[Any], batch: Batch, start: int = 0, stop: int | None = None
    ) -> Vector:
        """The gradient of the loss of rows `start` to `stop`."""
        return Vector(self._traced(list(values), take_rows(batch, start, stop), start))

    def weights(self, values: Sequence[Any]) -> Vector:
        return Vector([widened(values[index]) for index in self.state.trainable])

    def moved(self, values: Sequence[Any], direction: Vector, distance: float) -> list[Any]:
        """`values`, with the trainable ones moved along `direction`."""
        values = list(values)
        for index, part in zip(self.state.trainable, direction.parts, strict=True):
            values[index] += tf.cast(distance * part, values[index].dtype)
        return values

    def _compute(self, values: list[Any], batch: Batch, start: Any) -> list[Any]:
        share = splitting.ReplicaShare(batch, start, rows_in(batch), rows_in(batch))
        divisors = self._piece.divisors(values, batch, start) if self._needs_divisors else {}

        def visit(piece: Batch, first_row: Any, totals: list[Any]) -> list[Any]:
            metrics = self.state.metrics.fresh()
            sums, _ = self._piece.run(values, metrics, piece, first_row, share.rows, divisors, 1.0)
            terms = map(sums["gradients"].get, self.state.trainable)
            return [a if b is None else a + widened(b) for a, b in zip(totals, terms, strict=True)]

        zeros = list(map(tf.zeros_like, self.weights(values).parts))
        return splitting.fold(share, self._limit, visit, zeros)
