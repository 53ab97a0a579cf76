"""Arithmetic on all of a model's weights at once."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Vector:
    """A tensor for each weight. Joined into one, each result would be a fresh, huge allocation."""

    parts: list[Any]

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(list(map(tf.add, self.parts, other.parts)))

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(list(map(tf.subtract, self.parts, other.parts)))


def total(function: Callable[..., Any], *vectors: Vector) -> float:
    """Sums `function` of the vectors' parts in float64, where squares keep their range."""
    terms = (
        function(*(tf.cast(part, tf.float64) for part in parts))
        for parts in zip(*(vector.parts for vector in vectors), strict=True)
    )
    return sum(float(tf.reduce_sum(term)) for term in terms)


def norm(vector: Vector) -> float:
    return math.sqrt(2 * total(tf.nn.l2_loss, vector))
