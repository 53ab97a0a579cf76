"""GNMT's decoder, one token at a time, for beams that share much of their past."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from model_zoo.common import lstm_cell
from model_zoo.common.products import multiplier, project
from model_zoo.gnmt.model import Gnmt, Memory

# Each layer's outputs and cells.
type States = list[tuple[Any, Any]]


class Decoder:
    """Decodes up to `width` beams for each sentence in `memory`."""

    def __init__(self, model: Gnmt, memory: Memory, width: int) -> None:
        self._model, self._memory, self._width = model, memory, width
        # However many beams there are at first, they dwindle as the sentences end.
        rows = tf.minimum(width * tf.shape(memory.mask)[0], 64)
        self._multipliers = [
            (multiplier(lstm.kernel[: model.units], rows), multiplier(lstm.recurrent_kernel, rows))
            for lstm in model.decoder
        ]
        # A context is a mean of the memory's values, which are far fewer than the beams' tokens.
        # So the values meet each upper layer's kernel once, and the mean is taken afterwards.
        self._projected_values = [
            project(memory.values, lstm.kernel[model.units :]) for lstm in model.decoder[1:]
        ]
        self._logits = model.softmax.predictor(rows)

    def first_states(self) -> States:
        """One row, which is the parent of every first beam."""
        return [(tf.zeros([1, self._model.units]),) * 2 for _ in self._model.decoder]

    def step(
        self, places: Any, tokens: Any, parents: Any, states: States
    ) -> tuple[Any, States, Any]:
        """Each beam's logits, states and attention after its latest token.

        `places` are pairs of a sentence and one of its beams, and `parents` are rows of `states`.
        """
        model, memory, after = self._model, self._memory, []

        def advance(index: int, from_below: Any) -> Any:
            (outputs, cells), (_, recurrent) = states[index], self._multipliers[index]
            bias = model.decoder[index].bias
            from_before = _once_each(parents, lambda p: recurrent(tf.gather(outputs, p)) + bias)
            after.append(lstm_cell.advance(from_below + from_before, tf.gather(cells, parents))[:2])
            return after[-1][0]

        first = self._multipliers[0][0]
        features = advance(0, _once_each(tokens, lambda ids: first(model.embedding(ids))))
        keys, known = (tf.gather(part, places[:, 0]) for part in (memory.keys, memory.mask))
        weights = model.attention(features[:, None], keys, known)[:, 0]
        sentences, length = tf.unstack(tf.shape(memory.mask, places.dtype))
        by_sentence = tf.scatter_nd(places, weights, [sentences, self._width, length])

        def upper(index: int, below: Any) -> Any:
            from_context = tf.matmul(by_sentence, self._projected_values[index - 1])
            from_below = self._multipliers[index][0](below)
            return advance(index, from_below + tf.gather_nd(from_context, places))

        return self._logits(model.upper_layers(upper, features)), after, weights


def _once_each(keys: Any, compute: Callable[[Any], Any]) -> Any:
    """`compute(keys)`, without repeating the work for keys that repeat."""
    distinct, places = tf.unique(keys)
    return tf.gather(compute(distinct), places)
