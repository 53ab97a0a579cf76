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

        def score_window(start: Any, state: Any, total: Any) -> Any:
            window = tokens[:, start : start + _SCORING_WINDOW + 1]
            features, after = self._advance(window[:, :-1], state, training=False)
            losses = self.softmax(features, tf.transpose(window[:, 1:]))
            counted = start + tf.range(tf.shape(losses)[0])[:, None] < lengths
            lost = tf.reduce_sum(tf.where(counted, losses, 0.0), 0)
            return start + _SCORING_WINDOW, after, total - tf.cast(lost, tf.float64)

        rows = tf.shape(tokens)[0]
        fresh = tf.zeros([rows, *self.carried.shape], self.compute_dtype)
        return tf.while_loop(
            lambda start, *_: start < tf.reduce_max(lengths),
            score_window,
            (0, fresh, tf.zeros([rows], tf.float64)),
            parallel_iterations=1,
        )[2]

    def _advance(self, tokens: Any, state: Any, training: bool) -> tuple[Any, Any]:
        features, states = self.embedding(tf.transpose(tokens)), []
        for index, lstm in enumerate(self.lstms):
            features, last = lstm(self.dropout(features, training=training), state[:, index])
            states.append(last)
        return self.dropout(features, training=training), tf.stack(states, 1)
