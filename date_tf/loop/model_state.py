"""A model's variables as plain tensors, so that its forward pass is a pure function."""

import contextlib
from collections.abc import Generator, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras.src.random.seed_generator import global_seed_generator

from date_tf.loop.carried_state import CarriedState

# Far enough apart that layers seeded 1, 2, 3... never share a stream.
_SEED_STRIDE = 1_000_003


class ModelState:
    """Reads, lends and merges the values of a built model's variables and metrics."""

    def __init__(self, model: Any) -> None:
        self.model = model
        layers = model._flatten_layers()
        # Keras lists a stateful RNN's states nowhere.
        states = [
            getattr(layer, "states", None) for layer in layers if getattr(layer, "stateful", False)
        ]
        recurrent = [each for each in keras.tree.flatten(states) if each is not None]
        self.variables = _unique([*model.variables, *recurrent, global_seed_generator().state])
        self.metric_variables = _unique(model.metrics_variables)
        trainable = {id(variable) for variable in model.trainable_weights}
        self.trainable = [i for i, v in enumerate(self.variables) if id(v) in trainable]
        carried = {id(layer.rows) for layer in layers if isinstance(layer, CarriedState)}
        self._carried = {i for i, v in enumerate(self.variables) if id(v) in carried}
        self.carries_rows = bool(carried)

    def read(self) -> list[Any]:
        return [tf.convert_to_tensor(variable.value) for variable in self.variables]

    def for_piece(self, values: Sequence[Any], start: Any, rows: Any) -> list[Any]:
        """The values for rows `start` onwards: their carried state, and seeds of their own."""
        values = list(values)
        for index, variable in enumerate(self.variables):
            if index in self._carried:
                values[index] = values[index][start : start + rows]
            elif variable.name == "seed_generator_state":
                values[index] += tf.cast(start, variable.dtype) * [_SEED_STRIDE, 0]
        return values

    @contextlib.contextmanager
    def lending(
        self, values: Sequence[Any] | None, metrics: Sequence[Any] | None
    ) -> Generator[Any, None, None]:
        """A scope in which Keras reads these values, and assignments reach no variable."""
        scope = keras.StatelessScope(collect_losses=True)
        for variables, lent in ((self.variables, values), (self.metric_variables, metrics)):
            if lent is not None:
                for update in zip(variables, lent, strict=True):
                    scope.add_update(update)
        with scope:
            yield scope

    def changes(
        self, scope: Any, before: Sequence[Any], start: Any, fraction: Any
    ) -> dict[int, Any]:
        """What a piece did to the non-trainable variables, in a form that sums over pieces."""
        if scope.state_mapping.keys() - map(id, [*self.variables, *self.metric_variables]):
            raise ValueError(
                "The model assigns to a variable that is not among `model.variables`, so the "
                "change could not be kept. Make it with `add_weight`, or store it on a layer."
            )
        changes = {}
        for index, variable in enumerate(self.variables):
            old, new = before[index], scope.get_current_value(variable)
            if new is old or index in self.trainable:
                continue
            if index in self._carried:
                after = variable.shape[0] - start - tf.shape(new)[0]
                change = tf.pad(new, [[start, after]] + [[0, 0]] * (len(variable.shape) - 1))
            elif old.dtype.is_floating:  # Such as moving statistics: the pieces' mean.
                change = (new - old) * tf.cast(fraction, old.dtype)
            else:  # Such as seeds: they advance as the first piece's did.
                change = tf.cast(new - old, tf.float32) * tf.cast(start == 0, tf.float32)
            changes[index] = tf.ensure_shape(change, variable.shape)
        return changes

    def commit(self, values: dict[int, Any], changes: dict[int, Any]) -> None:
        """Assigns the sum of all pieces' `changes`."""
        for index, change in changes.items():
            change = tf.cast(change, values[index].dtype)
            self.variables[index].assign(
                change if index in self._carried else values[index] + change
            )

    def metrics_in(self, scope: Any) -> list[Any]:
        return [
            tf.ensure_shape(scope.get_current_value(variable), variable.shape)
            for variable in self.metric_variables
        ]

    def fresh_metrics(self) -> list[Any]:
        zeros = [tf.zeros(variable.shape, variable.dtype) for variable in self.metric_variables]
        with self.lending(None, zeros) as scope:
            self.model.reset_metrics()
        return self.metrics_in(scope)

    def publish_metrics(self, metrics: Sequence[Any]) -> None:
        """Leaves the model's own metric objects holding `metrics`, as Keras's loop would."""
        for variable, value in zip(self.metric_variables, metrics, strict=True):
            variable.assign(value)

    def logs(self, metrics: Sequence[Any]) -> dict[str, Any]:
        with self.lending(None, metrics):
            return self.model.get_metrics_result()


def _unique(variables: Sequence[Any]) -> list[Any]:
    return list({id(variable): variable for variable in variables}.values())
