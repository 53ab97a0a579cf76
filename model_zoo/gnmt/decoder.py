"""GNMT's decoder, one token at a time, for beams that share much of their past."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from model_zoo.common import lstm_cell
from model_zoo.common.products import multiplier
from model_zoo.gnmt.model import Gnmt, Memory

# Each layer's outputs and cells.
type States = list[tuple[Any, Any]]


class Decoder:
    """Decodes up to `width` beams for each sentence in `memory`."""

    def __init__(self, model: Gnmt, memory: Memory, width: int) -> None:
        self._model, self._memory = model, memory
        # However many beams there are at first, they dwindle as the sentences end.
        rows = tf.minimum(width * tf.shape(memory.mask)[0], 64)
        self._multipliers = [
            (multiplier(lstm.kernel, rows), multiplier(lstm.recurrent_kernel, rows))
            for lstm in model.decoder
        ]

    def first_states(self) -> States:
        """One row, which is the parent of every first beam."""
        return [(tf.zeros([1, self._model.units]),) * 2 for _ in self._model.decoder]

    def step(
        self, sentences: Any, tokens: Any, parents: Any, states: States
    ) -> tuple[Any, States, Any]:
        """Each beam's logits, states and attention after its latest token.

        `sentences` are the beams' rows in the memory, and `parents` their rows in `states`.
        """
        model, after = self._model, []

        def advance(index: int, from_below: Any) -> Any:
            (outputs, cells), (_, recurrent) = states[index], self._multipliers[index]
            bias = model.decoder[index].bias
            from_before = _once_each(parents, lambda p: recurrent(tf.gather(outputs, p)) + bias)
            after.append(lstm_cell.advance(from_below + from_before, tf.gather(cells, parents))[:2])
            return after[-1][0]

        def project(index: int, inputs: Any) -> Any:
            return self._multipliers[index][0](inputs)

        features = advance(0, _once_each(tokens, lambda ids: project(0, model.embedding(ids))))
        memory = (tf.gather(part, sentences) for part in self._memory)
        context, weights = model.attention(features[:, None], *memory)
        features = model.upper_layers(
            lambda index, inputs: advance(index, project(index, inputs)), features, context[:, 0]
        )
        return model.softmax.logits(features), after, weights[:, 0]


def _once_each(keys: Any, compute: Callable[[Any], Any]) -> Any:
    """`compute(keys)`, without repeating the work for keys that repeat."""
    distinct, places = tf.unique(keys)
    return tf.gather(compute(distinct), places)
