"""The scope in which Keras's variables stand for tensors that the loop lends them."""

import traceback
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.ops import custom_gradient


class Lending(keras.StatelessScope):
    """Keeps assignments from the variables, and otherwise acts as they would.

    Args:
        state: Values for the model's variables, by their `id`.
        metrics: The same for its metrics.
    """

    def __init__(self, state: dict[int, Any], metrics: dict[int, Any]) -> None:
        super().__init__(collect_losses=True)
        self._at_first = state | metrics
        self.state_mapping.update(self._at_first)
        self._lent, self._graph = state, tf.compat.v1.get_default_graph()

    def get_current_value(self, variable: Any) -> Any:
        """None makes Keras read the variable itself."""
        value = super().get_current_value(variable)
        if value is not self._lent.get(id(variable)):
            return value
        # A `tf.function` would keep a lent tensor for all its later calls.
        in_function = not all(graph.is_control_flow_graph for graph in self._inner_graphs())
        return None if in_function or (variable.trainable and _in_custom_gradient()) else value

    def has_changed(self, variable: Any) -> bool:
        return self.state_mapping[id(variable)] is not self._at_first[id(variable)]

    def add_update(self, update: tuple[Any, Any]) -> None:
        variable, value = update
        if self._inner_graphs():
            raise ValueError(
                f"The model assigns to {variable.path} inside a `tf.function`, branch or loop, "
                "where this loop cannot keep the change. Move the assignment out, or drop the "
                "`tf.function`: the whole step is traced anyway."
            )
        old = super().get_current_value(variable)
        value = tf.convert_to_tensor(value)  # It may be another variable, which must be read now.
        if value.dtype.is_floating:
            # A gradient reaches the weight, and not what was assigned to it.
            value = tf.stop_gradient(value)
            if variable.trainable and old is not None:
                value += old - tf.stop_gradient(old)
        super().add_update((variable, value))

    def _inner_graphs(self) -> list[Any]:
        """The functions, branches and loops now being traced within the scope."""
        graphs, graph = [], tf.compat.v1.get_default_graph()
        while graph is not self._graph and graph.building_function:
            graphs.append(graph)
            graph = graph.outer_graph
        return graphs


def unique(variables: Sequence[Any]) -> list[Any]:
    return list({id(variable): variable for variable in variables}.values())


def by_id(variables: Sequence[Any], values: Sequence[Any]) -> dict[int, Any]:
    return dict(zip(map(id, variables), values, strict=True))


def _in_custom_gradient() -> bool:
    """Such a function, as in `keras.remat`, differentiates only arguments and real variables."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(frame.f_globals is vars(custom_gradient) for frame in frames)
