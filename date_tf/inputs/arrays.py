"""Reads the forms in which `Model.fit` takes data as nests of NumPy arrays."""

import numbers
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.trainers.data_adapters.data_adapter_utils import is_pandas_series


def as_arrays(value: Any) -> Any:
    """Lists of arrays become tuples, because `tf.data` would stack lists."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {key: as_arrays(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        leaves = tf.nest.flatten(value)
        if not all(isinstance(leaf, numbers.Number | np.bool_ | str) for leaf in leaves):
            return tuple(as_arrays(item) for item in value)
        array = np.array(value, dtype=object)
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
    else:
        raise ValueError(
            "Data must be arrays, a `keras.utils.PyDataset`, or a batched tf.data.Dataset (which "
            f"can wrap a generator). Received: {type(value).__name__}"
        )
    if array.dtype == object:
        array = _of_one_type(array)
    if is_pandas_series(value):
        array = array[:, None]
    return array.astype(keras.config.floatx()) if array.dtype == np.float64 else array


def rows_of(nest: Any, chosen: slice) -> Any:
    return tf.nest.map_structure(lambda array: None if array is None else array[chosen], nest)


def _of_one_type(array: np.ndarray) -> np.ndarray:
    """A table with both flags and numbers, for one, comes as objects."""
    kinds = set(map(type, array.flat))
    if all(issubclass(kind, str | bytes) for kind in kinds):
        return array
    if not all(issubclass(kind, numbers.Number | np.bool_) for kind in kinds):
        raise ValueError(
            "An array must hold only numbers or only text, in rows of one length, with none "
            f"missing. Found: {', '.join(sorted(kind.__name__ for kind in kinds))}"
        )
    return np.array(array.tolist())
