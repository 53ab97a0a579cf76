"""LARS, a baseline for DATE."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from date_tf import arguments
from date_tf.optimizers import selection
from date_tf.optimizers.whole_batch import WholeBatchOptimizer, checked_rates, norm_ratio, norms


@keras.saving.register_keras_serializable(package="date_tf")
class LARS(WholeBatchOptimizer):
    """Layer-wise adaptive rate scaling (You et al., arXiv 1708.03888).

        u = g + weight_decay·w
        v = momentum·v + learning_rate · trust_coefficient·‖w‖/‖u‖ · u
        w = w − v

    Biases and normalisation parameters (all tensors of rank 0 or 1) get no ratio and no decay.

    >>> optimizer = LARS(2**2.5, weight_decay=1e-4)

    Args:
        learning_rate: A number or a schedule.
        momentum: The decay of v.
        weight_decay: An L2 term in the gradient. Unlike Keras's, it is not decoupled.
        trust_coefficient: A layer's step, as a fraction of its norm, at a rate of 1.
        nesterov: Whether to use Nesterov's form of momentum.
        exclude: Regular expressions. Variables whose path matches one are treated as biases are.
        **kwargs: The settings that all Keras optimizers share.
    """

    wants_trust_ratio = False  # It has its own.

    def __init__(
        self,
        learning_rate: Any = 1.0,
        momentum: float = 0.9,
        weight_decay: float | None = None,
        trust_coefficient: float = 0.001,
        nesterov: bool = False,
        exclude: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**checked_rates(learning_rate, weight_decay), **kwargs)
        self.momentum = arguments.non_negative("momentum", momentum, below=1)
        self.trust_coefficient = arguments.positive("trust_coefficient", trust_coefficient)
        self.nesterov = nesterov
        self.exclude = selection.patterns("exclude", exclude)
        self._excluded: list[bool] = []

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._velocities = self.add_optimizer_variables(variables, "velocity")
        self._excluded = selection.matching(self.exclude, variables, self._excluded)

    def _apply_weight_decay(self, variables: Sequence[Any]) -> None:
        """Does nothing: the decay is part of the gradient."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        gradient = ops.cast(gradient, variable.dtype)
        rate = ops.cast(learning_rate, "float32")
        if len(variable.shape) > 1 and not self._excluded[index]:
            if self.weight_decay and self._use_weight_decay(variable):
                gradient = gradient + ops.multiply(self.weight_decay, variable)
            weight_norm, gradient_norm = ops.unstack(norms([variable, gradient]))
            rate = rate * norm_ratio(weight_norm, gradient_norm, self.trust_coefficient)
        step = ops.cast(rate, variable.dtype) * gradient
        velocity = ops.multiply(self.momentum, self._velocities[index]) + step
        self.assign(self._velocities[index], velocity)
        self.assign_sub(variable, self.momentum * velocity + step if self.nesterov else velocity)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "momentum": self.momentum,
            "trust_coefficient": self.trust_coefficient,
            "nesterov": self.nesterov,
            "exclude": list(self.exclude),
            "excluded": list(self._excluded),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "LARS":
        config = dict(config)
        excluded = config.pop("excluded")
        optimizer = super().from_config(config, custom_objects)
        optimizer._excluded = excluded
        return optimizer
