"""A model's variables as plain tensors, so that its forward pass is a pure function."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras.src.random.seed_generator import global_seed_generator

from date_tf.distribute.replicas import first_copy
from date_tf.loop.carried_state import CarriedState
from date_tf.loop.lending import Lending, by_id, unique
from date_tf.loop.metric_state import MetricState
from date_tf.optimizers.precise import widened

# Far enough apart that layers seeded 1, 2, 3... never share a stream.
_SEED_STRIDE = 1_000_003


def assign_each(variables: Sequence[Any], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


class ModelState:
    """Reads, lends and merges the values of a built model's variables."""

    def __init__(self, model: Any) -> None:
        self.model = model
        layers = model._flatten_layers()
        # Keras lists a stateful RNN's states nowhere.
        states = [
            getattr(layer, "states", None) for layer in layers if getattr(layer, "stateful", False)
        ]
        recurrent = [each for each in keras.tree.flatten(states) if each is not None]
        self.global_seeds = global_seed_generator()
        self.variables = unique([*model.variables, *recurrent, self.global_seeds.state])
        self.metrics = MetricState(model)
        self.trainable = sorted(self.indices_of(model.trainable_weights))
        self.carried = self.indices_of(x.rows for x in layers if isinstance(x, CarriedState))
        self.seeds = {i for i, v in enumerate(self.variables) if v.name == "seed_generator_state"}
        # Frozen weights count as weights.
        weights = {id(weight) for layer in layers for weight in layer._trainable_variables}
        variables = [*self.variables, *self.metrics.variables]
        self._mutable = {id(v) for v in variables if not v.trainable} - weights

    def indices_of(self, variables: Iterable[Any]) -> set[int]:
        wanted = set(map(id, variables))
        return {index for index, variable in enumerate(self.variables) if id(variable) in wanted}

    def read(self) -> list[Any]:
        return [tf.convert_to_tensor(variable.value) for variable in self.variables]

    def assign(self, values: Sequence[Any]) -> None:
        assign_each(self.variables, values)
        for layer in self.model._flatten_layers():
            if isinstance(layer, keras.layers.Normalization):  # It computes with copies of them.
                layer.finalize_state()

    def for_piece(self, values: Sequence[Any], start: Any, rows: Any) -> list[Any]:
        """The values for rows `start` onwards: their carried state, and seeds of their own."""
        values = list(values)
        for index, variable in enumerate(self.variables):
            if index in self.carried:  # XLA could not tell the size of a slice from `start`.
                values[index] = tf.gather(values[index], start + tf.range(rows))
            elif index in self.seeds:
                values[index] += tf.cast(start, variable.dtype) * [_SEED_STRIDE, 0]
        return values

    def lending(self, values: Sequence[Any], metrics: Sequence[Any]) -> Lending:
        """A scope in which Keras reads these values, and assignments reach no variable."""
        lent = by_id(self.variables, values), by_id(self.metrics.variables, metrics)
        return Lending(*lent, self._mutable)

    def rehearsing(
        self,
        start: int,
        stop: int,
        metrics: Sequence[Any] | None = None,
        values: Sequence[Any] | None = None,
    ) -> Lending:
        """Lends the values, by default the present ones, for an eager pass on these rows."""
        values = self.for_piece(values or self.read(), start, stop - start)
        return self.lending(values, metrics or self.metrics.fresh())

    def undo_writes(self, before: Sequence[Any]) -> bool:
        """Whether there were any. A SavedModel in the model writes to its real variables."""
        # A dataset may be drawing from the global seeds in another thread.
        shared = self.global_seeds.state
        written = [
            (variable, value)
            for variable, value in zip(self.variables, before, strict=True)
            if not variable.trainable
            and variable is not shared
            and not tf.reduce_all(variable.value == value)
        ]
        for variable, value in written:
            variable.assign(value)
        return bool(written)

    def real_weights(self) -> dict[int, Any]:
        """The trainable `tf.Variable`s, as they are read away from the strategy."""
        return {index: first_copy(self.variables[index]) for index in self.trainable}

    def assigned(self, scope: Lending) -> dict[int, Any]:
        """The new values of the variables that a forward pass assigned to."""
        if scope.state_mapping.keys() - map(id, [*self.variables, *self.metrics.variables]):
            raise ValueError(
                "The model assigns to a variable that is not among `model.variables`, so the "
                "change could not be kept. Make it with `add_weight`, or store it on a layer."
            )
        changed = ((i, v) for i, v in enumerate(self.variables) if scope.has_changed(v))
        return {index: scope.get_current_value(variable) for index, variable in changed}

    def changes(self, scope: Lending, start: Any, rows: Any) -> dict[int, Any]:
        """What a piece assigned, in a form that sums over pieces."""
        changes = {}
        for index, new in self.assigned(scope).items():
            variable = self.variables[index]
            if index in self.carried:
                change = tf.scatter_nd(start + tf.range(rows)[:, None], new, variable.shape)
            elif new.dtype.is_floating:  # Such as moving statistics: the pieces' mean.
                change = widened(new)
                change *= tf.cast(rows, change.dtype)
            else:  # Such as seeds: they advance as the first piece's did.
                change = tf.cast(new, tf.int64) * tf.cast(start == 0, tf.int64)
            changes[index] = tf.ensure_shape(change, variable.shape)
        return changes

    def commit(self, changes: dict[int, Any], batch_rows: Any) -> None:
        """Assigns the sum of all pieces' `changes`."""
        for index, total in changes.items():
            if total.dtype.is_floating and index not in self.carried:
                total /= tf.cast(batch_rows, total.dtype)
            self.variables[index].assign(tf.cast(total, self.variables[index].dtype))
