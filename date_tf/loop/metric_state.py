"""A model's metrics as plain tensors, which the loop carries from step to step."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from date_tf.distribute.replicas import first_copy
from date_tf.loop.lending import Lending, by_id, unique


class MetricState:
    def __init__(self, model: Any) -> None:
        self._model = model
        # A subclass's `metrics` may leave out some that are still updated, such as the loss's.
        tracked = [v for metric in keras.Model.metrics.fget(model) for v in metric.variables]
        self.variables = unique([*model.metrics_variables, *tracked])
        self._at_first = [tf.convert_to_tensor(first_copy(v)) for v in self.variables]
        self._constants: set[int] = set()

    def read_from(self, scope: Lending) -> list[Any]:
        return [tf.ensure_shape(scope.get_current_value(v), v.shape) for v in self.variables]

    def fresh(self) -> list[Any]:
        """The values after a reset. A variable that it leaves alone is a constant."""
        first = by_id(self.variables, self._at_first)
        with Lending({}, first) as scope:
            self._model.reset_metrics()
        self._constants = {key for key in first if scope.state_mapping[key] is first[key]}
        return self.read_from(scope)

    def publish(self, values: Sequence[Any]) -> None:
        """Leaves the model's own metric objects holding `values`, as Keras's loop would."""
        for variable, value in zip(self.variables, values, strict=True):
            if id(variable) not in self._constants:  # Or it would be shared out among replicas.
                variable.assign(value)

    def logs(self, values: Sequence[Any]) -> dict[str, Any]:
        with Lending({}, by_id(self.variables, values)):
            return _flat_tensors(self._model.get_metrics_result())


def _flat_tensors(results: dict[str, Any]) -> dict[str, Any]:
    """A metric may give a dict, or its own variable, which must be read while it is lent."""
    flat: dict[str, Any] = {}
    for name, result in results.items():
        is_dict = isinstance(result, dict)
        flat |= _flat_tensors(result) if is_dict else {name: tf.convert_to_tensor(result)}
    return flat
