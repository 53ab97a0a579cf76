"""A batch is a dict with `x` and, where they are given, `y` and `sample_weight`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from date_tf.inputs.arrays import rows_of
from date_tf.inputs.class_weights import ClassWeights, weigh

type Batch = dict[str, Any]


def make_batch(x: Any, y: Any, sample_weight: Any, *, class_weight: ClassWeights | None) -> Batch:
    parts = {"x": x, "y": y, "sample_weight": sample_weight}
    batch = {name: part for name, part in parts.items() if part is not None}
    if class_weight is None or (isinstance(class_weight, Mapping) and not class_weight):
        return batch
    if "sample_weight" in batch or "y" not in batch or tf.nest.is_nested(batch["y"]):
        raise ValueError("`class_weight` needs one array of labels, and no `sample_weight`.")
    return batch | {"sample_weight": weigh(batch["y"], class_weight)}


def rows_in(batch: Batch) -> Any:
    return tf.shape(tf.nest.flatten(batch["x"])[0])[0]


def take_rows[Nest](batch: Nest, start: Any, stop: Any) -> Nest:
    return rows_of(batch, slice(start, stop))


def with_rows(batch: Batch, rows: int | None) -> Batch:
    """The specs of a batch like this one, of `rows` rows."""
    return tf.nest.map_structure(lambda t: tf.TensorSpec([rows, *t.shape[1:]], t.dtype), batch)
