"""The scope in which Keras's variables stand for tensors that the loop lends them."""

import traceback
from collections.abc import Container, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any
from unittest import mock

import keras
import tensorflow as tf
from keras.src.backend.common.stateless_scope import get_stateless_scope
from tensorflow.python.ops import custom_gradient

_add_update = keras.StatelessScope.add_update


class Lending(keras.StatelessScope):
    """Keeps assignments from the variables, and otherwise acts as they would.

    Args:
        state: Values for the model's variables, by their `id`.
        metrics: The same for its metrics.
        mutable: The ids of the variables that a branch or loop may assign to.
    """

    def __init__(
        self, state: dict[int, Any], metrics: dict[int, Any], mutable: Container[int] = ()
    ) -> None:
        super().__init__(collect_losses=True)
        self._at_first = state | metrics
        self.state_mapping.update(self._at_first)
        self._lent, self._graph = state, tf.compat.v1.get_default_graph()
        self._mutable = mutable
        self._cells: dict[int, _Cell] = {}

    def get_current_value(self, variable: Any) -> Any:
        """None makes Keras read the variable itself."""
        if cell := self._cell_of(variable):
            return cell.read()
        value = super().get_current_value(variable)
        if value is not self._lent.get(id(variable)):
            return value
        # A `tf.function` would keep a lent tensor for all its later calls.
        if self._in_function():
            return None
        # A custom gradient, as in `keras.remat`, differentiates only arguments and real variables.
        return None if variable.trainable and called_from(custom_gradient) else value

    def takes_assignments(self) -> bool:
        """Whether the caller is in this scope, and outside any `tf.function` within it."""
        return get_stateless_scope() is self and not self._in_function()

    def has_changed(self, variable: Any) -> bool:
        return self.state_mapping[id(variable)] is not self._at_first[id(variable)]

    def add_update(self, update: tuple[Any, Any]) -> None:
        variable, value = update
        cell = self._cell_of(variable)
        if self._in_function():
            raise ValueError(
                f"The model assigns to {variable.path} inside a `tf.function`, where this loop "
                "cannot keep the change. Drop the `tf.function`: the whole step is traced anyway."
            )
        if self._inner_graphs() and not cell:
            raise ValueError(
                f"The model assigns to {variable.path} inside a branch or loop, which only a "
                "weight made with `trainable=False` allows. Move the assignment out."
            )
        old = super().get_current_value(variable)
        value = tf.convert_to_tensor(value)  # It may be another variable, which must be read now.
        if value.dtype.is_floating:
            # A gradient reaches the weight, and not what was assigned to it.
            value = tf.stop_gradient(value)
            if variable.trainable and old is not None:
                value += old - tf.stop_gradient(old)
        super().add_update((variable, value))
        if cell:
            cell.write(value)

    def _cell_of(self, variable: Any) -> "_Cell | None":
        """Made at the first use inside a branch or loop, where a read may precede a write."""
        key = id(variable)
        is_due = key in self._mutable and key not in self._cells
        if is_due and self._inner_graphs() and not self._in_function():
            with self._graph.as_default():
                self._cells[key] = _Cell(self.state_mapping[key])
        return self._cells.get(key)

    def _in_function(self) -> bool:
        return not all(graph.is_control_flow_graph for graph in self._inner_graphs())

    def _inner_graphs(self) -> list[Any]:
        """The functions, branches and loops now being traced within the scope."""
        graphs, graph = [], tf.compat.v1.get_default_graph()
        while graph is not self._graph and graph.building_function:
            graphs.append(graph)
            graph = graph.outer_graph
        return graphs


class _Cell:
    """A variable that lives for one run of the graph, so that overlapping pieces share nothing.

    It is a stack of one value, since XLA cannot make a real variable.
    """

    def __init__(self, value: Any) -> None:
        self._dtype, self._shape = value.dtype, value.shape
        self._stack = tf.raw_ops.StackV2(max_size=1, elem_type=value.dtype)
        self._push(value)

    def read(self) -> Any:
        value = self._pop()
        self._push(value)
        return tf.stop_gradient(tf.ensure_shape(value, self._shape))

    def write(self, value: Any) -> None:
        self._pop()
        self._push(value)

    def _push(self, value: Any) -> None:
        tf.raw_ops.StackPushV2(handle=self._stack, elem=value)

    def _pop(self) -> Any:
        return tf.raw_ops.StackPopV2(handle=self._stack, elem_type=self._dtype)


def without_inner_assignments() -> AbstractContextManager[Any]:
    """For Keras's own scope, which would hand a tensor from a branch or loop to the code after."""

    def add_update(scope: Any, update: tuple[Any, Any]) -> None:
        is_inner = getattr(tf.compat.v1.get_default_graph(), "is_control_flow_graph", False)
        if isinstance(scope, Lending) or not is_inner:
            _add_update(scope, update)

    return mock.patch.object(keras.StatelessScope, "add_update", add_update)


def unique(variables: Sequence[Any]) -> list[Any]:
    return list({id(variable): variable for variable in variables}.values())


def by_id(variables: Sequence[Any], values: Sequence[Any]) -> dict[int, Any]:
    return dict(zip(map(id, variables), values, strict=True))


def called_from(module: ModuleType) -> bool:
    return any(frame.f_globals is vars(module) for frame, _ in traceback.walk_stack(None))
