"""GNMT as MLPerf's 2018 reference has it. Inside, sequences are time-major."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from model_zoo.common.dropout import Dropout
from model_zoo.common.lstm import Lstm, uniform
from model_zoo.common.products import project
from model_zoo.common.softmax import WordSoftmax
from model_zoo.gnmt.subwords import PAD, START

_INIT_SCALE = 0.1
_FIRST_RESIDUAL_LAYER = 2


class Memory(NamedTuple):
    """The encoded source, batch-major."""

    values: Any
    keys: Any
    mask: Any


class Attention(keras.layers.Layer):
    """Normalised additive attention: the score is g·(v/‖v‖)·tanh(Wq·query + Wk·value + b)."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.query_kernel = self.add_weight(
            (units, units), uniform(_INIT_SCALE), name="query_kernel"
        )
        self.key_kernel = self.add_weight((units, units), uniform(_INIT_SCALE), name="key_kernel")
        self.bias = self.add_weight((units,), "zeros", name="bias")
        self.direction = self.add_weight((units,), uniform(_INIT_SCALE), name="direction")
        self.gain = self.add_weight((), keras.initializers.Constant(1.0), name="gain")
        self.built = True

    def remember(self, values: Any, mask: Any) -> Memory:
        kernel, bias = (tf.cast(w, values.dtype) for w in (self.key_kernel, self.bias))
        return Memory(values, project(values, kernel) + bias, mask)

    def call(self, queries: Any, keys: Any, known: Any) -> Any:
        """The weights, in float32, for `queries` of shape (batch, queries, units)."""
        hidden = tf.tanh(project(queries, self.query_kernel)[:, :, None] + keys[:, None])
        vector = self.gain * tf.math.l2_normalize(tf.convert_to_tensor(self.direction))
        scores = tf.cast(project(hidden, vector[:, None])[..., 0], tf.float32)
        return tf.nn.softmax(tf.where(known[:, None], scores, -1e9))


class Gnmt(keras.Model):
    """Takes `source` and `target` ids, (batch, time), each ending in END and then PAD."""

    def __init__(
        self,
        words: int,
        units: int,
        layers: int,
        dropout: float,
        label_smoothing: float,
        embedding_scale: float = _INIT_SCALE,
    ) -> None:
        super().__init__()
        if layers < 2:
            raise ValueError(f"model.layers must be at least 2, not {layers}.")
        self.units, self.words, self.label_smoothing = units, words, label_smoothing
        self.embedding = keras.layers.Embedding(words, units, uniform(embedding_scale))
        self.embedding.build()
        self.dropout = Dropout(dropout)
        self.backward = Lstm(units, units, _INIT_SCALE)
        self.encoder = [Lstm(units * (1 + (i == 1)), units, _INIT_SCALE) for i in range(layers)]
        self.decoder = [Lstm(units * (1 + (i > 0)), units, _INIT_SCALE) for i in range(layers)]
        self.attention = Attention(units)
        self.softmax = WordSoftmax(units, words, _INIT_SCALE)
        self.built = True

    def call(self, inputs: dict[str, Any], training: bool = False) -> Any:
        """The decoder's outputs, having read the target up to each position."""
        previous = tf.pad(inputs["target"][:, :-1], [[0, 0], [1, 0]], constant_values=START)

        def run(index: int, features: Any) -> Any:
            return self.decoder[index](self.dropout(features, training=training))[0]

        memory = self.encode(inputs["source"], training)
        features = run(0, self.embedding(tf.transpose(previous)))
        weights = self.attention(_swap(features), memory.keys, memory.mask)
        context = _swap(tf.matmul(tf.cast(weights, features.dtype), memory.values))
        return self.upper_layers(lambda i, below: run(i, tf.concat([below, context], -1)), features)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        """Summed over each sentence and averaged over the batch."""
        labels = tf.transpose(x["target"])
        losses = self.softmax(y_pred, labels, smoothing=self.label_smoothing, training=training)
        return tf.reduce_mean(tf.reduce_sum(tf.where(labels == PAD, 0.0, losses), 0))

    def encode(self, source: Any, training: bool = False) -> Memory:
        mask = source != PAD
        lengths = tf.reduce_sum(tf.cast(mask, tf.int32), 1)

        def reverse(sequence: Any) -> Any:
            return tf.reverse_sequence(sequence, lengths, seq_axis=0, batch_axis=1)

        embedded = self.dropout(self.embedding(tf.transpose(source)), training=training)
        features = tf.concat(
            [self.encoder[0](embedded)[0], reverse(self.backward(reverse(embedded))[0])], -1
        )
        for index, lstm in enumerate(self.encoder[1:], start=1):
            outputs = lstm(self.dropout(features, training=training))[0]
            features = outputs + features if index >= _FIRST_RESIDUAL_LAYER else outputs
        return self.attention.remember(_swap(features), mask)

    def upper_layers(self, run: Any, features: Any) -> Any:
        """The decoder above its first layer. `run(index, features)` gives one layer's outputs."""
        for index in range(1, len(self.decoder)):
            outputs = run(index, features)
            features = outputs + features if index >= _FIRST_RESIDUAL_LAYER else outputs
        return features


def _swap(sequence: Any) -> Any:
    return tf.transpose(sequence, [1, 0, 2])
