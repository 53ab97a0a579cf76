"""DATE: the schedule and the bounded trust ratio together."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from date_tf import arguments
from date_tf.optimizers.trust_ratio import TrustRatio, wrappable
from date_tf.schedules.date_schedule import DATESchedule

LIMIT_EXPONENT = 0.2
WIDEST_LIMIT = 2.0
MAX_RELATIVE_STEP = 0.05


@keras.saving.register_keras_serializable(package="date_tf")
class DATE(TrustRatio):
    """Runs an optimizer that was tuned at a small batch at a large one (arXiv 1901.08256).

    >>> optimizer = DATE(
    ...     keras.optimizers.RMSprop(1e-3),
    ...     base_batch_size=256, batch_size=8192, epochs=30, num_examples=60_000,
    ... )
    >>> optimizer.schedule.total_steps, optimizer.lower_limit, optimizer.upper_limit
    (240, 0.5, 2.0)

    Args:
        optimizer: The optimizer as tuned at `base_batch_size`, with a constant rate.
        lower_limit: The least trust ratio. The default is 1 / the default `upper_limit`.
        upper_limit: The greatest trust ratio. The default is k^0.2 and at most 2, so that the
            ratio is off at the baseline's own batch.
        max_relative_step: A dynamic limit: r is lowered until r·η·‖g‖ is at most this fraction of
            max(‖w‖, 1), but not below 1/√k, which is the baseline's own rate. The default is 0.05
            over SGD, whose step grows with the gradient, unless a limit is given. 0 turns it off.
        exclude: Regular expressions. Variables whose path matches one get no trust ratio.
        scale_weight_decay: Whether to multiply decoupled weight decay by √k, which keeps the
            run's total decay at the baseline's.
        name: The optimizer's name.
        **schedule: `base_batch_size`, `batch_size`, `epochs`, `num_examples` and the other
            arguments of `DATESchedule`.
    """

    def __init__(
        self,
        optimizer: Any,
        *,
        lower_limit: float | None = None,
        upper_limit: float | None = None,
        max_relative_step: float | None = None,
        exclude: str | Sequence[str] | None = None,
        scale_weight_decay: bool = True,
        name: str | None = None,
        **schedule: Any,
    ) -> None:
        optimizer = wrappable(optimizer)
        schedule["accumulation_steps"] = optimizer.gradient_accumulation_steps or 1
        if reference := getattr(optimizer, "reference_batch_size", None):
            schedule = _rebased(schedule, reference)
        plan = DATESchedule(_constant_rate(optimizer), **schedule)

        if max_relative_step is None:
            is_sgd = isinstance(optimizer, keras.optimizers.SGD)
            needed = is_sgd and plan.scale > 1 and lower_limit is None and upper_limit is None
            max_relative_step = MAX_RELATIVE_STEP if needed else 0.0
        width = 1.0
        if getattr(optimizer, "wants_trust_ratio", True):
            width = min(max(plan.scale, 1.0) ** LIMIT_EXPONENT, WIDEST_LIMIT)
        if upper_limit is None:
            upper_limit = max(width, arguments.non_negative("lower_limit", lower_limit or 0))
        if lower_limit is None:
            unbounded = upper_limit == math.inf
            ceiling = 1.0 if unbounded else arguments.positive("upper_limit", upper_limit)
            lower_limit = min(1 / width, ceiling)
        super().__init__(
            optimizer,
            lower_limit=lower_limit,
            upper_limit=upper_limit,
            exclude=exclude,
            name=name,
            _schedule=plan,
        )
        self.schedule = plan
        self.max_relative_step = arguments.non_negative("max_relative_step", max_relative_step)
        self.scale_weight_decay = bool(scale_weight_decay)
        self.weight_decay_scale = math.sqrt(plan.scale) if scale_weight_decay else 1.0
        self._warned_of_overrun = False
        if hasattr(self.wrapped, "follow_batch"):
            self.wrapped.follow_batch(plan.scale, plan.total_steps)

    def _needs_norms(self) -> bool:
        return super()._needs_norms() or bool(self.max_relative_step)

    def _bounded(self, weight_norms: Any, gradient_norms: Any, learning_rate: Any) -> Any:
        ratios = super()._bounded(weight_norms, gradient_norms, learning_rate)
        if not self.max_relative_step:
            return ratios
        allowed = self.max_relative_step * ops.maximum(weight_norms, 1.0)
        dynamic_limits = allowed / (learning_rate * gradient_norms)
        return ops.minimum(ratios, ops.maximum(dynamic_limits, self.schedule.scale**-0.5))

    def finalize_variable_values(self, var_list: Sequence[Any]) -> None:
        # The one call that every backend's `fit` makes outside its compiled step.
        super().finalize_variable_values(var_list)
        updates = self.updates_made()
        if updates > self.schedule.total_steps and not self._warned_of_overrun:
            self._warned_of_overrun = True
            warnings.warn(
                f"DATE planned {self.schedule.total_steps} steps, but training ran {updates}; the "
                "rest used the minimum learning rate. Give DATE the same `batch_size`, `epochs` "
                "and number of examples as `fit`.",
                stacklevel=2,
            )

    def get_config(self) -> dict[str, Any]:
        schedule = self.schedule.get_config()
        del schedule["base_learning_rate"], schedule["accumulation_steps"]
        own = ("max_relative_step", "scale_weight_decay")
        return super().get_config() | schedule | {name: getattr(self, name) for name in own}


def _rebased(schedule: dict[str, Any], reference: int) -> dict[str, Any]:
    """The same run, described from the batch that the optimizer's settings belong to."""
    if schedule.get("base_batch_size") is None:
        return schedule | {"base_batch_size": reference}
    given = DATESchedule(1.0, **{k: v for k, v in schedule.items() if k != "min_learning_rate"})
    ratio = reference / given.base_batch_size
    return schedule | {
        "base_batch_size": reference,
        "base_steps": given.base_steps and math.ceil(given.base_steps / ratio),
        "base_warmup_epochs": given.base_warmup_epochs and given.base_warmup_epochs * ratio,
    }


def _constant_rate(optimizer: Any) -> float:
    rate = optimizer._learning_rate
    if callable(rate):
        raise ValueError(
            "DATE makes the schedule, so the `learning_rate` of `optimizer` must be the number "
            f"tuned at `base_batch_size`. Received: learning_rate={type(rate).__name__}"
        )
    # By way of its shortest decimal form, so that float32's 0.001 is 0.001 again.
    return arguments.positive("learning_rate", float(str(rate.numpy())))
