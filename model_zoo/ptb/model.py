"""The LSTM language model of Zaremba et al. (arXiv 1409.2329)."""

from typing import Any

import keras
import tensorflow as tf

import date_tf
from date_tf import arguments
from model_zoo.common.dropout import Dropout
from model_zoo.common.lstm import Lstm, uniform
from model_zoo.common.softmax import WordSoftmax
from model_zoo.ptb.sampling import WordSample

_SCORING_WINDOW = 32
_SCORED_AT_ONCE = 256


class LanguageModel(keras.Model):
    """Takes `tokens` (batch, time) and `first` (batch,), which marks a stream's first window."""

    def __init__(
        self,
        words: int,
        batch_size: int,
        units: int,
        layers: int,
        dropout: float,
        init_scale: float,
        sampled_words: int | None = None,
    ) -> None:
        super().__init__()
        self.embedding = keras.layers.Embedding(words, units, uniform(init_scale))
        self.embedding.build()
        self.dropout = Dropout(dropout)
        self.lstms = [Lstm(units, units, init_scale) for _ in range(layers)]
        self.softmax = WordSoftmax(units, words, init_scale)
        self.sample = None
        if sampled_words is not None:
            sampled_words = arguments.whole_number("model.sampled_words", sampled_words, minimum=2)
            self.sample = WordSample(words, min(sampled_words, words))
        self.carried = date_tf.CarriedState(batch_size, (layers, 2, units))
        self.built = True

    def call(self, inputs: dict[str, Any], training: bool = False) -> Any:
        """The last layer's outputs, time-major."""
        keep = 1 - tf.cast(inputs["first"], self.compute_dtype)[:, None, None, None]
        features, state = self._advance(inputs["tokens"], self.carried.read() * keep, training)
        if training:
            self.carried.write(state)
        return features

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        """Summed over time and averaged over the batch, as the reference rates assume."""
        if training and self.sample is not None:
            weights = map(tf.convert_to_tensor, (self.softmax.kernel, self.softmax.bias))
            losses = self.sample(y_pred, tf.transpose(y), *weights)
        else:
            losses = self.softmax(y_pred, tf.transpose(y), training=training)
        return tf.reduce_mean(tf.reduce_sum(losses, 0))

    def log_probability(self, tokens: Any, lengths: Any) -> Any:
        """Of each row's `lengths` tokens after its first, from a fresh state."""

        def score_window(start: Any, rows: Any, state: Any, total: Any) -> Any:
            window = tf.gather(tokens[:, start : start + _SCORING_WINDOW + 1], rows)
            features, state = self._advance(window[:, :-1], state, training=False)
            left = tf.gather(lengths, rows) - start
            # Neither a row's padding nor a row that has ended is computed further.
            places = tf.where(tf.range(tf.shape(features)[0])[:, None] < left)
            labels = tf.gather_nd(tf.transpose(window[:, 1:]), places)
            losses = tf.cast(self._word_losses(tf.gather_nd(features, places), labels), tf.float64)
            total = tf.tensor_scatter_nd_sub(total, tf.gather(rows, places[:, 1:]), losses)
            goes_on = left > _SCORING_WINDOW
            return start + _SCORING_WINDOW, rows[goes_on], state[goes_on], total

        count = tf.shape(tokens)[0]
        fresh = tf.zeros([count, *self.carried.shape], self.compute_dtype)
        any_count = tf.TensorShape([None])
        return tf.while_loop(
            lambda _, rows, *__: tf.size(rows) > 0,
            score_window,
            (0, tf.range(count), fresh, tf.zeros([count], tf.float64)),
            (tf.TensorShape([]), any_count, any_count + self.carried.shape, any_count),
            parallel_iterations=1,
        )[3]

    def _word_losses(self, features: Any, labels: Any) -> Any:
        """A few at a time, since each takes a logit for every word."""

        def add_part(start: Any, found: Any) -> Any:
            part = slice(start, start + _SCORED_AT_ONCE)
            losses = self.softmax(features[part], labels[part])
            return part.stop, found.write(found.size(), losses)

        parts = tf.TensorArray(tf.float32, 0, True, infer_shape=False, element_shape=[None])
        _, parts = tf.while_loop(
            lambda start, _: start < tf.size(labels), add_part, (0, parts), parallel_iterations=2
        )
        return parts.concat()

    def _advance(self, tokens: Any, state: Any, training: bool) -> tuple[Any, Any]:
        features, states = self.embedding(tf.transpose(tokens)), []
        for index, lstm in enumerate(self.lstms):
            features, last = lstm(self.dropout(features, training=training), state[:, index])
            states.append(last)
        return self.dropout(features, training=training), tf.stack(states, 1)
