"""A batch is a dict with `x` and, where they are given, `y` and `sample_weight`.

A dataset's element is Keras's tuple of them. Mapping it to a batch would cost a trace at each call.
"""

from typing import Any

import keras
import tensorflow as tf

from date_tf.inputs.arrays import rows_of
from date_tf.inputs.class_weights import ClassWeights, weigh

type Batch = dict[str, Any]

_PARTS = ("x", "y", "sample_weight")
_SPEC_OF_NONE = type(tf.type_spec_from_value(None))


def as_batch(element: Any) -> Batch:
    """Of tensors, arrays or specs."""
    parts = zip(_PARTS, keras.utils.unpack_x_y_sample_weight(element), strict=True)
    return {name: part for name, part in parts if not _is_absent(part)}


def as_element(batch: Batch) -> tuple[Any, ...]:
    return tuple(batch.get(name, ()) for name in _PARTS)  # Some stages cannot take None.


def _is_absent(part: Any) -> bool:
    return all(leaf is None or isinstance(leaf, _SPEC_OF_NONE) for leaf in tf.nest.flatten(part))


def weighted(batch: Batch, class_weight: ClassWeights) -> Batch:
    if "sample_weight" in batch or "y" not in batch or tf.nest.is_nested(batch["y"]):
        raise ValueError("`class_weight` needs one array of labels, and no `sample_weight`.")
    return batch | {"sample_weight": weigh(batch["y"], class_weight)}


def count_rows(batch: Batch) -> int:
    return len(tf.nest.flatten(batch["x"])[0])


def known_rows(spec: Batch) -> int | None:
    """The rows in every batch of these specs, if they are fixed."""
    return tf.nest.flatten(spec["x"])[0].shape[0]


def rows_in(batch: Batch) -> Any:
    """`count_rows` inside a graph."""
    return tf.shape(tf.nest.flatten(batch["x"])[0])[0]


def take_rows[Nest](batch: Nest, start: Any, stop: Any) -> Nest:
    return rows_of(batch, slice(start, stop))


def with_rows(batch: Batch, rows: int | None) -> Batch:
    """The specs of a batch like this one, of `rows` rows."""
    return tf.nest.map_structure(lambda t: tf.TensorSpec([rows, *t.shape[1:]], t.dtype), batch)
