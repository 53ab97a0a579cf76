"""Beam search over a whole batch, inside one graph."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from model_zoo.common.lstm import flat
from model_zoo.gnmt.model import Memory
from model_zoo.gnmt.subwords import END, PAD, START

_IMPOSSIBLE = -1e9
_MARKS = [PAD, START]


class _Beams(NamedTuple):
    tokens: Any
    states: Any
    scores: Any
    ended: Any
    coverage: Any


def beam_search(
    model: Any, source: Any, width: int, length_penalty: float, coverage_penalty: float
) -> Any:
    """The best translation of each row of `source`, ending in END and then PAD.

    A row's result does not depend on the other rows, or on padding.
    """
    memory, rows = model.encode(source), tf.shape(source)[0]
    longest = 2 * tf.reduce_sum(tf.cast(memory.mask, tf.int32), 1) + 10

    def advance(beams: _Beams) -> list[_Beams]:
        # Only the rows that have not ended, or one long translation would hold up all the others.
        live = tf.where(~tf.reduce_all(beams.ended, 1))
        inputs = tf.nest.map_structure(lambda t: tf.gather(t, live[:, 0]), (beams, memory, longest))
        beams = beams._replace(
            tokens=tf.pad(beams.tokens, [[0, 0], [0, 0], [0, 1]], "CONSTANT", PAD)
        )
        return [
            tf.nest.map_structure(
                lambda old, new: tf.tensor_scatter_nd_update(old, live, new),
                beams,
                _extend(model, *inputs),
            )
        ]

    first = _Beams(
        tf.fill([rows, width, 1], START),
        [(tf.zeros([rows, width, model.units]),) * 2 for _ in model.decoder],
        tf.tile(tf.one_hot([0], width, 0.0, _IMPOSSIBLE), [rows, 1]),
        tf.zeros([rows, width], tf.bool),
        tf.zeros([rows, width, tf.shape(source)[1]]),
    )
    shapes = tf.nest.map_structure(lambda tensor: tensor.shape, first)
    (beams,) = tf.while_loop(
        lambda beams: ~tf.reduce_all(beams.ended),
        advance,
        [first],
        [shapes._replace(tokens=tf.TensorShape([None, width, None]))],
    )

    tokens = beams.tokens[:, :, 1:]
    lengths = tf.reduce_sum(tf.cast(tokens != PAD, tf.float32), -1)
    neglect = tf.math.log(tf.clip_by_value(beams.coverage, 1e-9, 1.0))
    ranks = beams.scores / ((5 + lengths) / 6) ** length_penalty
    ranks += coverage_penalty * tf.reduce_sum(tf.where(memory.mask[:, None], neglect, 0.0), -1)
    return tf.gather(tokens, tf.argmax(ranks, 1), batch_dims=1)


def _extend(model: Any, beams: _Beams, memory: Memory, longest: Any) -> _Beams:
    """Each row's best beams that are one token longer."""
    width, states = beams.tokens.shape[1], tf.nest.map_structure(flat, beams.states)
    chances, states, attention = model.decode_step(beams.tokens[:, :, -1], states, memory)
    chances = tf.reshape(chances, [-1, width, model.words])
    # No more of one beam's words can be chosen, so nothing below spans the vocabulary.
    offers = min(width + len(_MARKS), model.words)
    gains, tokens = _likeliest(chances, offers)
    gains += _IMPOSSIBLE * tf.cast(tf.reduce_any(tokens[..., None] == _MARKS, -1), tf.float32)

    ended = beams.ended[..., None]
    forced = ended | (tf.shape(beams.tokens)[2] >= longest)[:, None, None]
    last_gain = tf.where(ended, 0.0, chances[..., END : END + 1])
    gains = tf.where(forced, last_gain + tf.one_hot(0, offers, 0.0, _IMPOSSIBLE), gains)
    tokens = tf.where(forced, tf.where(ended, PAD, END), tokens)

    totals = tf.reshape(beams.scores[..., None] + gains, [-1, width * offers])
    scores, best = tf.math.top_k(totals, width)
    token = tf.gather(tf.reshape(tokens, [-1, width * offers]), best, batch_dims=1)

    def inherit(tensor: Any) -> Any:
        return tf.gather(tensor, best // offers, batch_dims=1)

    return _Beams(
        tf.concat([inherit(beams.tokens), token[..., None]], -1),
        tf.nest.map_structure(lambda t: inherit(tf.reshape(t, [-1, width, model.units])), states),
        scores,
        inherit(beams.ended) | (token == END),
        inherit(beams.coverage + tf.where(ended, 0.0, attention)),
    )


def _likeliest(chances: Any, count: int) -> tuple[Any, Any]:
    """`tf.math.top_k`, which is slow, on just the blocks of words with the highest maxima."""
    _, width, words = chances.shape
    size = math.gcd(words, 32)
    blocks = tf.reshape(chances, [-1, width, words // size, size])
    kept = tf.math.top_k(tf.reduce_max(blocks, -1), min(count, words // size)).indices
    finalists = tf.reshape(
        tf.gather(blocks, kept, batch_dims=2), [-1, width, kept.shape[-1] * size]
    )
    values, places = tf.math.top_k(finalists, count)
    return values, tf.gather(kept, places // size, batch_dims=2) * size + places % size
