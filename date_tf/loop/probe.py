"""Runs a model on a few examples to learn how its batches may be split."""

import contextlib
import dataclasses
import functools
import math
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras.src.layers.convolutional.base_conv import BaseConv

from date_tf.inputs.base import Source
from date_tf.inputs.batches import Batch, count_rows, take_rows
from date_tf.loop import coupling, losses, rehearsal, tally, trial_inputs
from date_tf.loop.coupling import HALF, ROWS
from date_tf.loop.model_state import ModelState
from date_tf.loop.piece import predict_and_score

# Budgets for all the tensors that one micro-batch's forward pass makes.
_CACHE_BYTES = 128 * 2**20
_CPU_MEMORY_BYTES = 2**30
_ACCELERATOR_BYTES = 4 * 2**30
_HEAVY_MODEL_BYTES = 6 * 2**30
# With less in each, launching the operations outweighs the cache. Keras's RNNs cost the most.
_OPERATION_BYTES, _RECURRENT_OPERATION_BYTES = 2**18, 2**20
# Each piece also forms every weight's gradient, and adds it to the total.
_GRADIENT_BYTES = 4 * 2**20
SMALLEST_MICRO_BATCH = 32
# Below this, a second piece costs more to trace and launch than overlapping wins.
_WORTH_HALVING_VALUES = 4 * 2**20
# A run that makes less than this in all is over before pieces repay the tracing of their loop.
_SHORT_RUN_BYTES = 512 * 2**20
# What a model raises that is written for one batch size. Any other such fault recurs in the step.
_ONE_BATCH_SIZE_ONLY = (ValueError, tf.errors.InvalidArgumentError)


class Cut(NamedTuple):
    """The most rows in a micro-batch, or None for whole batches, and how many overlap."""

    rows: int | None
    at_once: int = 1


@dataclasses.dataclass
class Trial:
    made_bytes: int
    operations: int
    loss: float
    added_losses: int
    measures: losses.Measures
    outputs: Any


def trial(
    state: ModelState,
    values: list[Any],
    batch: Batch,
    start: int,
    stop: int,
    whole: Trial | None = None,
) -> Trial:
    """An eager forward pass on rows `start` to `stop`, which changes no variable."""
    piece = take_rows(batch, start, stop)
    context: Any = losses.measuring(state.model)
    if whole:
        share = losses.Share(float(stop - start), float(ROWS), whole.measures.divisors)
        context = losses.corrected(state.model, share)
    with (
        state.rehearsing(start, stop, values=values) as scope,
        context as measures,
        tally.counting(state.model) as made,
    ):
        outputs, loss = predict_and_score(state.model, piece, training=False)
    made_bytes, operations = made.tolist()
    measures = measures or losses.Measures()
    return Trial(made_bytes, operations, float(loss), len(scope.losses), measures, outputs)


class Probe:
    """Its answers depend on sizes alone, never on a timing, so that a seed gives one result."""

    def __init__(
        self, state: ModelState, source: Source, training: bool, accelerated: bool
    ) -> None:
        self._state, self._source = state, source
        self._training, self._accelerated = training, accelerated
        self._measured: Trial | None = None  # Kept so that no second trial has to run.
        self._weight_bytes = 4 * sum(math.prod(state.variables[i].shape) for i in state.trainable)

    def has_data_divisors(self) -> bool:
        """Whether masks or weights, rather than the batch's size, decide what a loss divides by."""
        if not self._state.model._compile_loss:
            return False
        rows = min(count_rows(self._batch), 2)  # oneDNN convolves one image very slowly.
        return bool((self._measured or self._trial(0, rows)).measures.divisors)

    def choose_cut(self, share_rows: int, planned_steps: int | None) -> Cut:
        """How to cut a replica's `share_rows`, in a run of `planned_steps` if that is known."""
        # Halving shares out work, of which a narrower type makes no less.
        value_bytes = tf.as_dtype(self._state.model.compute_dtype).size
        worth_halving_bytes = _WORTH_HALVING_VALUES * value_bytes
        too_small = max(worth_halving_bytes, _SHORT_RUN_BYTES / (planned_steps or math.inf))
        if self._whole and share_rows * self._whole.made_bytes / ROWS <= too_small:
            return Cut(None)
        rows, example_bytes = self.most_rows(), self._example_bytes
        if rows is None or example_bytes is None:
            return Cut(rows)
        room_for_two = max(_CPU_MEMORY_BYTES, 2 * self._operations_budget())
        if self._budget() > _CACHE_BYTES or 2 * rows * example_bytes > room_for_two:
            return Cut(rows)
        # Small operations share out badly among cores, so a second piece fills the gaps.
        least_bytes = max(worth_halving_bytes, 4 * value_bytes * self._weight_bytes)
        if self._training and share_rows * example_bytes > least_bytes:
            rows = min(rows, math.ceil(share_rows / 2))
        return Cut(rows, at_once=2)

    def most_rows(self) -> int | None:
        """The largest micro-batch within the budget, or None if batches must stay whole."""
        if count_rows(self._batch) < ROWS:
            return SMALLEST_MICRO_BATCH
        if self._example_bytes is None:
            return None
        fitting = max(max(self._budget(), self._operations_budget()) / self._example_bytes, 1)
        return max(2 ** int(math.log2(fitting)), SMALLEST_MICRO_BATCH)

    def _budget(self) -> int:
        if self._accelerated:
            return _ACCELERATOR_BYTES
        normalisers = self._layers(keras.layers.BatchNormalization)
        if self._training and any(layer.trainable for layer in normalisers):
            # Splitting changes the statistics, so only memory justifies it.
            return _CPU_MEMORY_BYTES
        budget = _CACHE_BYTES
        if 4 * self._weight_bytes > _CACHE_BYTES:
            # Each micro-batch reads all the weights from memory, and adds to all the gradients.
            budget = min(16 * self._weight_bytes, _HEAVY_MODEL_BYTES)
        if self._sways_metrics:  # With no backward pass, few of the tensors are kept at once.
            return max(budget, _CPU_MEMORY_BYTES if self._training else _HEAVY_MODEL_BYTES)
        return budget

    def _operations_budget(self) -> int:
        """For each of two pieces of a model with many operations: a deep one, or a loop."""
        if self._whole is None:
            return 0
        each = _RECURRENT_OPERATION_BYTES if self._layers(keras.layers.RNN) else _OPERATION_BYTES
        # A convolution's scratch memory, which the trial does not see, favours small pieces.
        convolving = (w for layer in self._layers(BaseConv) for w in layer.trainable_weights)
        gradients = len(set(self._state.trainable) - self._state.indices_of(convolving))
        budget = each * self._whole.operations + _GRADIENT_BYTES * gradients * self._training
        return min(budget, _HEAVY_MODEL_BYTES // 2)

    def _layers(self, kind: type[keras.Layer]) -> list[Any]:
        return [each for each in self._state.model._flatten_layers() if isinstance(each, kind)]

    def _trial(self, start: int, stop: int, whole: Trial | None = None) -> Trial:
        return trial(self._state, self._values, self._batch, start, stop, whole)

    @functools.cached_property
    def _batch(self) -> Batch:
        return trial_inputs.examples(self._source.at_hand)

    @functools.cached_property
    def _values(self) -> list[Any]:
        return trial_inputs.values(self._state)

    @functools.cached_property
    def _sways_metrics(self) -> bool:
        whole = self._whole
        return whole is not None and coupling.may_sway_metrics(
            self._state, self._batch, whole.outputs
        )

    @functools.cached_property
    def _whole(self) -> Trial | None:
        if count_rows(self._batch) >= ROWS:
            with contextlib.suppress(*_ONE_BATCH_SIZE_ONLY):
                self._measured = self._trial(0, ROWS)
        return self._measured

    @functools.cached_property
    def _example_bytes(self) -> float | None:
        """What one more example makes, if the examples are independent of each other."""
        state, batch, whole = self._state, self._batch, self._whole
        if whole is None:
            return None
        try:
            first, second = (self._trial(row, row + HALF, whole) for row in (0, HALF))
            # A contrastive loss, for one, compares the examples of a batch with each other.
            coupled = (
                not coupling.agree(state.model, (first.loss + second.loss) / 2, whole.loss)
                or any(map(coupling.pools_examples, whole.measures.calls))
                or (
                    self._training
                    and rehearsal.ties_examples(state, self._values, batch, whole.added_losses)
                )
            )
        except _ONE_BATCH_SIZE_ONLY:
            return None
        return None if coupled else max((whole.made_bytes - first.made_bytes) / HALF, 1)
