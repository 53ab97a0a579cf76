"""Beam search over a whole batch, inside one graph."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from model_zoo.gnmt.decoder import Decoder
from model_zoo.gnmt.subwords import END, PAD, START

_IMPOSSIBLE = -1e9
_MARKS = [PAD, START]


class _Beams(NamedTuple):
    """Each tensor starts with (rows, width). `parents` are rows of the decoder's last states."""

    tokens: Any
    parents: Any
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
    decoder = Decoder(model, memory, width)

    # A row starts with one beam. Its other places hold beams that have ended and cannot win.
    unused = tf.tile(tf.range(width)[None] > 0, [rows, 1])
    first = _Beams(
        tf.fill([rows, width, 1], START),
        tf.zeros([rows, width], tf.int32),
        tf.where(unused, _IMPOSSIBLE, 0.0),
        unused,
        tf.zeros([rows, width, tf.shape(source)[1]]),
    )
    shapes = tf.nest.map_structure(lambda tensor: tensor.shape, first)
    states = decoder.first_states()
    beams, _ = tf.while_loop(
        lambda beams, _: ~tf.reduce_all(beams.ended),
        lambda beams, states: _extend(decoder, beams, states, longest),
        (first, states),
        (
            shapes._replace(tokens=tf.TensorShape([None, width, None])),
            tf.nest.map_structure(lambda _: tf.TensorShape([None, model.units]), states),
        ),
    )

    tokens = beams.tokens[:, :, 1:]
    lengths = tf.reduce_sum(tf.cast(tokens != PAD, tf.float32), -1)
    neglect = tf.math.log(tf.clip_by_value(beams.coverage, 1e-9, 1.0))
    ranks = beams.scores / ((5 + lengths) / 6) ** length_penalty
    ranks += coverage_penalty * tf.reduce_sum(tf.where(memory.mask[:, None], neglect, 0.0), -1)
    return tf.gather(tokens, tf.argmax(ranks, 1), batch_dims=1)


def _extend(decoder: Decoder, beams: _Beams, states: Any, longest: Any) -> tuple[_Beams, Any]:
    """Each row's best beams that are one token longer. Only the open beams are decoded."""
    width, places = beams.scores.shape[1], tf.where(~beams.ended)
    last_tokens, parents = (tf.gather_nd(t, places) for t in (beams.tokens[..., -1], beams.parents))
    logits, states, attention = decoder.step(places, last_tokens, parents, states)

    # No more of one beam's words can be chosen, so nothing below spans the vocabulary.
    offers = min(width + len(_MARKS), logits.shape[1])
    highest, tokens = _likeliest(logits, offers)
    # One word's probability gives the normaliser, and `softmax` is twice as quick as its logarithm.
    top_chance = tf.gather(tf.nn.softmax(logits), tokens[:, :1], batch_dims=1)
    normaliser = highest[:, :1] - tf.math.log(top_chance)
    gains = highest - normaliser
    gains += _IMPOSSIBLE * tf.cast(tf.reduce_any(tokens[..., None] == _MARKS, -1), tf.float32)
    one_offer = tf.one_hot(0, offers, 0.0, _IMPOSSIBLE)
    must_end = tf.shape(beams.tokens)[2] >= tf.gather(longest, places[:, :1])
    gains = tf.where(must_end, logits[:, END, None] - normaliser + one_offer, gains)
    tokens = tf.where(must_end, END, tokens)

    def of_every_beam(of_open: Any, of_ended: Any) -> Any:
        shape = [tf.shape(beams.scores)[0], width, offers]
        return tf.tensor_scatter_nd_update(tf.broadcast_to(of_ended, shape), places, of_open)

    totals = beams.scores[..., None] + of_every_beam(gains, one_offer)
    scores, best = tf.math.top_k(tf.reshape(totals, [-1, width * offers]), width)
    tokens = tf.reshape(of_every_beam(tokens, PAD), [-1, width * offers])
    token = tf.gather(tokens, best, batch_dims=1)

    def inherit(tensor: Any) -> Any:
        return tf.gather(tensor, best // offers, batch_dims=1)

    return _Beams(
        tf.concat([inherit(beams.tokens), token[..., None]], -1),
        inherit(tf.tensor_scatter_nd_update(beams.parents, places, tf.range(tf.size(parents)))),
        scores,
        inherit(beams.ended) | (token == END),
        inherit(tf.tensor_scatter_nd_add(beams.coverage, places, attention)),
    ), states


def _likeliest(logits: Any, count: int) -> tuple[Any, Any]:
    """`tf.math.top_k`, which is slow, on just the blocks of words with the highest maxima."""
    words = logits.shape[1]
    size = math.gcd(words, 32)
    blocks = tf.reshape(logits, [-1, words // size, size])
    kept = tf.math.top_k(tf.reduce_max(blocks, -1), min(count, words // size)).indices
    finalists = tf.reshape(tf.gather(blocks, kept, batch_dims=1), [-1, kept.shape[1] * size])
    values, places = tf.math.top_k(finalists, count)
    return values, tf.gather(kept, places // size, batch_dims=1) * size + places % size
