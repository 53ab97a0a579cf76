"""The base of our optimizers: whatever they compute, they compute on the whole gradient."""

import contextlib
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from date_tf import arguments
from date_tf.optimizers import fused


class WholeBatchOptimizer(keras.optimizers.Optimizer):
    """An optimizer whose clipping and norms see the dense gradient of the global batch.

    Stock Keras clips each replica's gradient before summing them, and treats the repeated rows
    of a sparse gradient as separate entries.
    """

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        if keras.backend.backend() != "tensorflow" or not len(grads):
            super().apply(grads, trainable_variables)
            return
        from date_tf.distribute import replicas

        if not self.built and trainable_variables is not None:
            with keras.name_scope(self.name, caller=self):
                self.build(list(trainable_variables))
        replicas.apply_whole_gradient(self, super().apply, grads, trainable_variables)

    def _clip_gradients(self, grads: Sequence[Any]) -> Sequence[Any]:
        if self.clipnorm or (self.global_clipnorm or 0) <= 0:
            return super()._clip_gradients(grads)
        # Keras's own would write out every square.
        norm = ops.norm(norms(grads))
        scale = self.global_clipnorm / ops.maximum(norm, self.global_clipnorm)
        return [gradient * ops.cast(scale, gradient.dtype) for gradient in grads]

    def _get_current_learning_rate(self) -> Any:
        # Under gradient accumulation Keras would hand the schedule micro-steps.
        if isinstance(self._learning_rate, keras.optimizers.schedules.LearningRateSchedule):
            return self._learning_rate(self.iterations)
        return super()._get_current_learning_rate()


def checked_rates(learning_rate: Any, weight_decay: float | None) -> dict[str, Any]:
    """The two as arguments for Keras's base class, which checks neither's range."""
    if not callable(learning_rate):
        learning_rate = arguments.non_negative("learning_rate", learning_rate)
    if weight_decay is not None:
        weight_decay = arguments.non_negative("weight_decay", weight_decay)
    return {"learning_rate": learning_rate, "weight_decay": weight_decay}


def outside_the_trace() -> contextlib.AbstractContextManager[None]:
    if keras.backend.backend() != "tensorflow":
        return contextlib.nullcontext()
    from date_tf.distribute import replicas

    return replicas.eagerly()


def track_stray_variables(optimizer: Any) -> None:
    """Lists state that Keras would not save, as Nadam's is when built under loss scaling."""
    known = {id(variable) for variable in optimizer.variables}
    for value in list(vars(optimizer).values()):
        if isinstance(value, keras.Variable) and id(value) not in known:
            optimizer._track_variable(value)


def norms(tensors: Sequence[Any]) -> Any:
    """Their Euclidean norms, as one float32 vector."""
    halves = [ops.cast(fused.half_sum_of_squares(tensor), "float32") for tensor in tensors]
    return ops.sqrt(2 * ops.stack(halves))


def norm_ratio(weight_norm: Any, gradient_norm: Any, coefficient: float = 1.0) -> Any:
    """coefficient·weight_norm/gradient_norm, or 1 if either norm is zero."""
    defined = ops.logical_and(weight_norm > 0, gradient_norm > 0)
    return ops.where(defined, coefficient * weight_norm / gradient_norm, 1.0)
