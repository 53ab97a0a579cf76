"""Picks the source for whatever `fit` or `evaluate` was given."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from date_tf import arguments
from date_tf.inputs import py_datasets, stages
from date_tf.inputs.array_source import ArraySource
from date_tf.inputs.arrays import as_arrays, rows_of
from date_tf.inputs.base import Source
from date_tf.inputs.batches import as_batch, weighted
from date_tf.inputs.class_weights import ClassWeights
from date_tf.inputs.dataset_source import DatasetSource, PyDatasetSource


def make_source(
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    batch_size: int | None,
    default_batch_size: int = 32,
    class_weight: ClassWeights | None = None,
    is_undisturbed: bool = False,
) -> Source:
    if batch_size is not None:
        batch_size = arguments.whole_number("batch_size", batch_size)
    if isinstance(class_weight, Mapping) and not class_weight:
        class_weight = None
    if not is_stream(x):
        batch = as_batch(tuple(map(as_arrays, (x, y, sample_weight))))
        if class_weight is not None:
            batch = weighted(batch, class_weight)
        return ArraySource(batch, batch_size or default_batch_size)
    if y is not None or sample_weight is not None:
        raise ValueError("A dataset yields its own `y` and `sample_weight`: leave them out.")
    if isinstance(x, keras.utils.PyDataset):
        return PyDatasetSource(py_datasets.Passes(x), batch_size, class_weight)
    return DatasetSource(x, batch_size, class_weight, is_undisturbed)


def split_off(parts: tuple[Any, ...], fraction: float) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Splits arrays into the examples to train on and the last `fraction` of them."""
    arguments.non_negative("validation_split", fraction, below=1)
    if is_stream(parts[0]):
        raise ValueError("`validation_split` needs arrays. Give a dataset as `validation_data`.")
    parts = tuple(map(as_arrays, parts))
    edge = math.floor(len(tf.nest.flatten(parts[0])[0]) * (1 - fraction))
    return rows_of(parts, slice(edge)), rows_of(parts, slice(edge, None))


def runs_python(x: Any) -> bool:
    """Whether reading it runs the user's code."""
    if isinstance(x, tf.data.Dataset):
        return stages.Use.PYTHON in stages.uses_of(x)
    return is_stream(x)


def is_stream(x: Any) -> bool:
    return isinstance(x, tf.data.Dataset | keras.utils.PyDataset) or callable(x)
