"""A model's metrics as plain tensors, which the loop carries from step to step."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from date_tf.distribute.replicas import first_copy
from date_tf.loop.lending import Lending


class MetricState:
    def __init__(self, model: Any) -> None:
        self._model = model
        # A subclass's `metrics` may leave out some that are still updated, such as the loss's.
        tracked = [v for metric in keras.Model.metrics.fget(model) for v in metric.variables]
        self.variables = list({id(v): v for v in [*model.metrics_variables, *tracked]}.values())
        self._at_first = [tf.convert_to_tensor(first_copy(v)) for v in self.variables]

    def by_id(self, values: Sequence[Any]) -> dict[int, Any]:
        return dict(zip(map(id, self.variables), values, strict=True))

    def read_from(self, scope: Lending) -> list[Any]:
        return [tf.ensure_shape(scope.get_current_value(v), v.shape) for v in self.variables]

    def fresh(self) -> list[Any]:
        return self.read_from(self._after_reset())

    def publish(self, values: Sequence[Any]) -> None:
        """Leaves the model's own metric objects holding `values`, as Keras's loop would."""
        reset = self._after_reset()
        for variable, value, first in zip(self.variables, values, self._at_first, strict=True):
            # What a reset leaves alone is a constant. Assigning would share it out among replicas.
            if reset.get_current_value(variable) is not first:
                variable.assign(value)

    def logs(self, values: Sequence[Any]) -> dict[str, Any]:
        with Lending({}, self.by_id(values)):
            return _flat_tensors(self._model.get_metrics_result())

    def _after_reset(self) -> Lending:
        with Lending({}, self.by_id(self._at_first)) as scope:
            self._model.reset_metrics()
        return scope


def _flat_tensors(results: dict[str, Any]) -> dict[str, Any]:
    """A metric may give a dict, or its own variable, which must be read while it is lent."""
    flat: dict[str, Any] = {}
    for name, result in results.items():
        is_dict = isinstance(result, dict)
        flat |= _flat_tensors(result) if is_dict else {name: tf.convert_to_tensor(result)}
    return flat
