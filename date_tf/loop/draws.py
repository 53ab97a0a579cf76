"""Gives a model's `tf.random` calls their seeds from Keras, as dropout has them.

Such a call otherwise counts inside its kernel. Each copy of the piece, on another replica or in a
resumed run, would start that count again and repeat the same numbers.
"""

import contextlib
import functools
from collections.abc import Callable, Generator
from typing import Any
from unittest import mock

import tensorflow as tf
from tensorflow.python.ops import gen_random_ops
from tensorflow.python.ops.parallel_for import control_flow_ops as vectorizing

from date_tf.graphs import nodes_of
from date_tf.loop.lending import Lending, called_from


def _for_each(shape: Any, parameters: Any) -> Any:
    return tf.concat([shape, tf.shape(parameters, shape.dtype)], 0)


_STATELESS: dict[str, Callable[..., Any]] = {
    "random_uniform": lambda seed, shape, dtype: tf.random.stateless_uniform(
        shape, seed, dtype=dtype
    ),
    "random_uniform_int": lambda seed, shape, low, high: tf.random.stateless_uniform(
        shape, seed, low, high, low.dtype
    ),
    "random_standard_normal": lambda seed, shape, dtype: tf.random.stateless_normal(
        shape, seed, dtype=dtype
    ),
    "truncated_normal": lambda seed, shape, dtype: tf.random.stateless_truncated_normal(
        shape, seed, dtype=dtype
    ),
    "multinomial": lambda seed, logits, count, output_dtype: tf.random.stateless_categorical(
        logits, count, seed, output_dtype
    ),
    "random_gamma": lambda seed, shape, alpha: tf.random.stateless_gamma(
        _for_each(shape, alpha), seed, alpha, dtype=alpha.dtype
    ),
    "random_poisson_v2": lambda seed, shape, rate, dtype: tf.random.stateless_poisson(
        _for_each(shape, rate), seed, rate, dtype
    ),
    "random_shuffle": lambda seed, value: tf.random.experimental.stateless_shuffle(value, seed),
}


@contextlib.contextmanager
def seeded_by(generator: Any, scope: Lending) -> Generator[None, None, None]:
    """`scope` must lend the state of `generator`, a Keras `SeedGenerator`."""

    def draw(kind: str, stateful: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        # `tf.vectorized_map` would give one seed to all the examples.
        if not scope.takes_assignments() or called_from(vectorizing):
            return stateful(*arguments, **keywords)
        settings = {k: v for k, v in keywords.items() if k not in ("seed", "seed2", "name")}
        return _STATELESS[kind](tf.cast(generator.next(), tf.int32), *arguments, **settings)

    stand_ins: dict[str, Any] = {
        kind: functools.partial(draw, kind, getattr(gen_random_ops, kind)) for kind in _STATELESS
    }
    with mock.patch.multiple(gen_random_ops, **stand_ins):
        yield


def counts_in_a_kernel(function: Any) -> bool:
    """Whether a seeded draw was out of `seeded_by`'s reach, as one in a SavedModel is."""
    seeded = (node.attr for node in nodes_of(function) if "seed2" in node.attr)
    return any(attributes["seed"].i or attributes["seed2"].i for attributes in seeded)
