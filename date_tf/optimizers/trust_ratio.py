"""Step 4 of DATE: a bounded, per-layer trust ratio around any Keras optimizer."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from date_tf import arguments
from date_tf.optimizers import fused, selection
from date_tf.optimizers.whole_batch import (
    WholeBatchOptimizer,
    norm_ratio,
    norms,
    outside_the_trace,
    track_stray_variables,
)

# Keras applies these outside `update_step`, so the wrapper takes them over.
_PIPELINE_SETTINGS = {
    "clipnorm": None,
    "clipvalue": None,
    "global_clipnorm": None,
    "use_ema": False,
    "ema_momentum": 0.99,
    "ema_overwrite_frequency": None,
    "loss_scale_factor": None,
    "gradient_accumulation_steps": None,
}


@keras.saving.register_keras_serializable(package="date_tf")
class TrustRatio(WholeBatchOptimizer):
    """Moves each weight tensor at r·η, with r = clamp(‖w‖/‖g‖, lower_limit, upper_limit).

    g is the clipped gradient of the global batch, and ‖w‖/‖g‖ counts as 1 if either norm is zero.
    The update itself is the wrapped optimizer's. r does not scale decoupled weight decay.

    >>> optimizer = TrustRatio(keras.optimizers.RMSprop(1e-3), lower_limit=0.5, upper_limit=2)

    Args:
        optimizer: The optimizer to wrap. A fresh copy is used, so this one stays as it is.
        lower_limit: The least r. May be 0.
        upper_limit: The greatest r. May be `math.inf`.
        exclude: Regular expressions. Variables whose path matches one keep r = 1.
        name: The optimizer's name.

    Attributes:
        wrapped: The copy of `optimizer`.
        ratios: A variable that holds each weight's r in the last update.
        limit_counts: A variable that counts each weight's updates at the lower and upper limit.
        excluded: For each weight, whether `exclude` matched it.
    """

    def __init__(
        self,
        optimizer: Any,
        *,
        lower_limit: float = 0.5,
        upper_limit: float = 2.0,
        exclude: str | Sequence[str] | None = None,
        name: str | None = None,
        _schedule: Any = None,
    ) -> None:
        optimizer = wrappable(optimizer)
        rate = _schedule or optimizer._learning_rate
        super().__init__(
            learning_rate=rate if callable(rate) else float(rate.numpy()),
            weight_decay=optimizer.weight_decay,
            name=name,
            **{setting: getattr(optimizer, setting) for setting in _PIPELINE_SETTINGS},
        )
        self.lower_limit = arguments.non_negative("lower_limit", lower_limit)
        self.upper_limit = (
            math.inf if upper_limit == math.inf else arguments.positive("upper_limit", upper_limit)
        )
        if self.lower_limit > self.upper_limit:
            raise ValueError(
                "`lower_limit` must not exceed `upper_limit`. "
                f"Received: lower_limit={lower_limit}, upper_limit={upper_limit}"
            )
        self.exclude = selection.patterns("exclude", exclude)
        self.weight_decay_scale = 1.0
        self.excluded: list[bool] | None = None
        self._decayed: list[bool] | None = None
        self._wrapped_config = keras.saving.serialize_keras_object(optimizer)
        # Not `inner_optimizer`: Keras's callbacks would look for the averaged weights in there.
        self.wrapped = _bare_copy(optimizer)

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        variables = list(variables)
        inner = self.wrapped
        # Keras does not save which variables are kept from weight decay.
        if self._decayed is not None and len(self._decayed) == len(variables):
            inner.exclude_from_weight_decay(
                [v for v, decayed in zip(variables, self._decayed, strict=True) if not decayed]
            )
        super().build(variables)
        with outside_the_trace():  # Or what it assigns would be assigned at every step.
            inner.build(variables)
        track_stray_variables(inner)
        self._decayed = [inner._use_weight_decay(variable) for variable in variables]
        self.excluded = selection.matching(self.exclude, variables, self.excluded)
        self.ratios = self.add_variable((len(variables),), "ones", "float32", name="ratios")
        self.limit_counts = self.add_variable(
            (2, len(variables)), dtype="int32", name="limit_counts"
        )

    @property
    def variables(self) -> list[Any]:
        return self._variables + self.wrapped.variables

    def updates_made(self) -> int:
        return int(self._iterations.numpy()) // (self.gradient_accumulation_steps or 1)

    def set_weights(self, weights: Sequence[Any]) -> None:
        super().set_weights(weights)
        self.wrapped.set_weights(weights[len(self._variables) :])

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        self.wrapped.exclude_from_weight_decay(var_list, var_names)

    def _apply_weight_decay(self, variables: Sequence[Any]) -> None:
        """Left to the update, which comes next and is given the rate."""

    def _backend_update_step(
        self, grads: Sequence[Any], trainable_variables: Sequence[Any], learning_rate: Any
    ) -> None:
        inner = self.wrapped
        # The wrapped optimizer decays by its own rate, and may have a rule of its own (Muon).
        inner.learning_rate = learning_rate * self.weight_decay_scale
        inner._apply_weight_decay(trainable_variables)
        inner._iterations.assign(self.iterations)
        # With no variables this only advances per-step state, such as Nadam's.
        inner._backend_update_step([], [], learning_rate)
        indices = [self._get_variable_index(variable) for variable in trainable_variables]
        updates = dict(zip(indices, zip(grads, trainable_variables, strict=True), strict=True))
        ratios = self._all_ratios(updates, learning_rate)
        rates = ops.unstack(learning_rate * ratios)
        update_step = fused.update_step_of(inner)
        for index, (gradient, variable) in updates.items():
            update_step(gradient, variable, rates[index])
        self.ratios.assign(ratios)
        at_limit = ops.stack([ratios <= self.lower_limit, ratios >= self.upper_limit])
        self.limit_counts.assign_add(ops.cast(at_limit, "int32"))

    def _all_ratios(self, updates: dict[int, tuple[Any, Any]], learning_rate: Any) -> Any:
        """Each weight's r as one vector: scalars would cost many operations to trace and run."""
        scaled = [i in updates and not skip for i, skip in enumerate(self.excluded or [])]
        mask = ops.convert_to_tensor(scaled)
        if not self._needs_norms():
            return ops.where(mask, self.lower_limit, 1.0)
        unused = ops.ones(())
        gradient_norms, weight_norms = (
            norms([updates[i][part] if used else unused for i, used in enumerate(scaled)])
            for part in (0, 1)
        )
        return ops.where(mask, self._bounded(weight_norms, gradient_norms, learning_rate), 1.0)

    def _needs_norms(self) -> bool:
        return self.lower_limit < self.upper_limit

    def _bounded(self, weight_norms: Any, gradient_norms: Any, learning_rate: Any) -> Any:
        ratios = norm_ratio(weight_norms, gradient_norms)
        return ops.clip(ratios, self.lower_limit, self.upper_limit)

    def get_config(self) -> dict[str, Any]:
        wrapped = self._wrapped_config
        if not callable(self._learning_rate):  # A callback may have changed it.
            rate = float(self._learning_rate.numpy())
            wrapped = {**wrapped, "config": {**wrapped["config"], "learning_rate": rate}}
        return {
            "name": self.name,
            "optimizer": wrapped,
            "lower_limit": self.lower_limit,
            "upper_limit": self.upper_limit,
            "exclude": list(self.exclude),
            "excluded": self.excluded and list(self.excluded),
            "decayed": self._decayed and list(self._decayed),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TrustRatio":
        config = dict(config)
        excluded, decayed = config.pop("excluded"), config.pop("decayed")
        wrapped = keras.saving.deserialize_keras_object(config.pop("optimizer"), custom_objects)
        optimizer = cls(wrapped, **config)
        optimizer.excluded, optimizer._decayed = excluded, decayed
        return optimizer


def wrappable(optimizer: Any) -> Any:
    """Returns `optimizer` as an instance, if it updates one variable at a time."""
    if isinstance(optimizer, str):
        optimizer = keras.optimizers.get(optimizer)
    if not isinstance(optimizer, keras.optimizers.Optimizer):
        raise ValueError(
            f"`optimizer` must be a Keras 3 optimizer instance. Received: optimizer={optimizer!r}"
        )
    if type(optimizer).update_step is keras.optimizers.Optimizer.update_step:
        kind = type(optimizer).__name__
        raise ValueError(
            f"`optimizer` cannot be a {kind}, which has no `update_step` of its own. Wrap the "
            f"optimizer inside the {kind} instead. Received: optimizer={kind}"
        )
    return optimizer


def _bare_copy(optimizer: Any) -> Any:
    copy = type(optimizer).from_config(optimizer.get_config() | {"learning_rate": 1.0})
    for name, value in vars(optimizer).items():
        # A user's subclass may leave settings out of its config, and Keras leaves out exclusions.
        plain = isinstance(value, int | float | str) and not name.startswith("_")
        if (plain and name != "built") or name.startswith("_exclude_from_weight_decay"):
            setattr(copy, name, value)
    for name, value in _PIPELINE_SETTINGS.items():
        setattr(copy, name, value)
    return copy
