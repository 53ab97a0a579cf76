"""The forward and backward pass of one piece: one micro-batch of one replica.

It is a pure function, traced once and away from the strategy. So every replica runs the same
code, XLA can compile it anywhere, and Keras applies none of its own per-replica scaling.
"""

import contextlib
from collections.abc import Generator, Sequence
from typing import Any

import keras
import tensorflow as tf

from date_tf.distribute.hardware import is_tpu
from date_tf.distribute.replicas import dense
from date_tf.inputs.batches import Batch, rows_in
from date_tf.loop import draws, losses
from date_tf.loop.lending import Lending
from date_tf.loop.model_state import ModelState
from date_tf.patching import patched


def predict(model: Any, batch: Batch, training: bool) -> Any:
    return model(batch["x"], **({"training": training} if model._call_has_training_arg else {}))


def measure(model: Any, batch: Batch, outputs: Any) -> None:
    model.compute_metrics(batch["x"], batch.get("y"), outputs, batch.get("sample_weight"))


def predict_and_score(model: Any, batch: Batch, training: bool) -> tuple[Any, Any]:
    """The model's outputs and loss, as its own `train_step` would get them."""
    outputs = predict(model, batch, training)
    given = batch["x"], batch.get("y"), outputs, batch.get("sample_weight")
    return outputs, tf.reduce_sum(model._compute_loss(*given, training=training))


class Piece:
    """Args:
    state: The model's state.
    training: Whether to run in training mode and return gradients.
    batch_ratio: How many of the baseline's batches one batch stands for.
    lent_only: Whether to refuse a model that reads a trainable weight's real variable.
    """

    def __init__(
        self, state: ModelState, training: bool, batch_ratio: float, lent_only: bool
    ) -> None:
        self._state, self._model = state, state.model
        self._training, self._batch_ratio, self._lent_only = training, batch_ratio, lent_only

    def run(
        self,
        values: Sequence[Any],
        metrics: Sequence[Any],
        batch: Batch,
        start: Any,
        batch_rows: Any,
        divisors: dict[int, Any],
        loss_scale: Any,
    ) -> tuple[dict[str, Any], list[Any]]:
        """Returns the piece's terms of the batch's sums, and `metrics` after the piece."""
        state, model, rows = self._state, self._model, rows_in(batch)
        share = losses.Share(tf.cast(rows, tf.float32), tf.cast(batch_rows, tf.float32), divisors)
        fraction = share.rows / share.batch_rows
        values = state.for_piece(values, start, rows)
        # A `tf.function`, custom gradient or SavedModel in the model reads the real variables.
        real = state.real_weights() if self._training else {}
        weights = {index: values[index] for index in real}, real

        with (
            state.lending(values, metrics) as scope,
            self._seeding(scope),
            self._batch_norm_following_the_batch(),
        ):
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(weights)
                with losses.corrected(model, share):
                    outputs, loss = predict_and_score(model, batch, self._training)
            model._loss_tracker.update_state(loss, sample_weight=share.rows)
            measure(model, batch, outputs)
            # In the scope, since `keras.remat` runs layers again.
            gradients = tape.gradient(loss, weights, tf.cast(fraction * loss_scale, loss.dtype))

        sums = {
            "loss": tf.cast(loss, tf.float32) * fraction,
            "gradients": self._joined(*gradients),
            "changes": state.changes(scope, start, rows),
        }
        return sums, state.metrics.read_from(scope)

    def divisors(self, values: Sequence[Any], batch: Batch, start: Any) -> dict[int, Any]:
        """The piece's terms of the losses' divisors. All but the masks is pruned as unused."""
        values = self._state.for_piece(values, start, rows_in(batch))
        with (
            self._state.lending(values, self._state.metrics.fresh()),
            losses.measuring(self._model) as measures,
        ):
            predict_and_score(self._model, batch, training=False)
        return measures.divisors

    def _joined(self, of_lent: dict[int, Any], of_real: dict[int, Any]) -> dict[int, Any]:
        joined = {}
        for index in of_lent:
            weight = self._state.variables[index]
            if self._lent_only and of_real[index] is not None:
                raise ValueError(
                    f"Weight {weight.path} is read inside a `tf.function`, a custom gradient or a "
                    "SavedModel, which neither diagnostics nor a TPU's step can follow. Give it to "
                    "that function as an argument, through `tf.convert_to_tensor`."
                )
            terms = [dense(term) for term in (of_lent[index], of_real[index]) if term is not None]
            if terms:
                joined[index] = tf.ensure_shape(sum(terms[1:], terms[0]), weight.shape)
        return joined

    def _seeding(self, scope: Lending) -> contextlib.AbstractContextManager[None]:
        if is_tpu(self._model.distribute_strategy):  # Its cores ignore a kernel's seed.
            return contextlib.nullcontext()
        return draws.seeded_by(self._state.global_seeds, scope)

    @contextlib.contextmanager
    def _batch_norm_following_the_batch(self) -> Generator[None, None, None]:
        """With k times fewer updates, moving statistics must forget k times faster."""
        with contextlib.ExitStack() as stack:
            for layer in self._model._flatten_layers():
                if isinstance(layer, keras.layers.BatchNormalization):
                    for name in vars(layer).keys() & {"momentum", "renorm_momentum"}:
                        quicker = getattr(layer, name) ** self._batch_ratio
                        stack.enter_context(patched(layer, name, quicker))
            yield
