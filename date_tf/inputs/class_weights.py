"""Turns `class_weight` into a weight for each example."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

# A class may be given as its digits, as JSON has it.
type ClassWeights = Mapping[Any, float]


def pairs(class_weight: ClassWeights) -> list[tuple[int, float]]:
    """Each class and its weight, in order."""
    try:
        return sorted((int(key), float(weight)) for key, weight in class_weight.items())
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            "`class_weight` must be a dict from whole numbers to weights. "
            f"Received: class_weight={class_weight!r}"
        ) from None


def weigh(labels: Any, class_weight: ClassWeights) -> Any:
    """A soft label counts as its nearest class, and a class that is not named has weight 1."""
    named = pairs(class_weight)
    classes = tf.constant([key for key, _ in named], tf.int64)
    labels = tf.convert_to_tensor(labels)
    if labels.shape.rank > 1:
        labels = labels[..., 0] if labels.shape[-1] == 1 else tf.argmax(labels, -1)
    labels = tf.cast(tf.round(labels) if labels.dtype.is_floating else labels, tf.int64)
    places = tf.searchsorted(classes, tf.reshape(labels, [-1]))
    places = tf.reshape(tf.minimum(places, len(named) - 1), tf.shape(labels))
    weights = tf.gather([weight for _, weight in named], places)
    return tf.ensure_shape(tf.where(tf.gather(classes, places) == labels, weights, 1), labels.shape)
