"""Numbers, text, arrays, variables and their containers, as JSON with the arrays set aside.

A pickle would let a checkpoint run code.
"""

import collections
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

VARIABLES = (keras.Variable, tf.Variable)
_ARRAYS = {
    "keras_variable": (keras.Variable, lambda array: keras.Variable(array, dtype=array.dtype.name)),
    "variable": (tf.Variable, tf.Variable),
    "tensor": (tf.Tensor, tf.constant),
    "array": ((np.ndarray, np.generic), lambda array: array.copy()[()]),
}
_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (list, tuple, set, dict, int, float, collections.OrderedDict, collections.Counter)
}


class NotDataError(Exception):
    pass


def as_array(value: Any) -> np.ndarray:
    """On a CPU it shares a variable's memory, which `numpy()` would copy."""
    return np.asarray(tf.convert_to_tensor(value) if isinstance(value, VARIABLES) else value)


def encode(value: Any, arrays: list[np.ndarray], shared: Mapping[int, Any]) -> Any:
    """`shared` has, by id, the objects that are saved elsewhere. Only their places are noted."""
    if id(value) in shared:
        return ["shared", list(shared).index(id(value))]
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    for name, (classes, _) in _ARRAYS.items():
        if isinstance(value, classes) and (array := as_array(value)).dtype.kind in "biuf":
            arrays.append(array)
            return [name, len(arrays) - 1]
    if kind is collections.deque:
        settings = [value.maxlen]
    elif kind is collections.defaultdict and value.default_factory in _KINDS.values():
        settings = [value.default_factory.__name__]
    elif kind in _KINDS.values():
        settings = []
    else:
        raise NotDataError
    items = value.items() if isinstance(value, dict) else value
    return [kind.__name__, [encode(item, arrays, shared) for item in items], *settings]


def decode(value: Any, arrays: list[np.ndarray], shared: Mapping[int, Any]) -> Any:
    if not isinstance(value, list):
        return value
    name, content, *settings = value
    if name == "shared":
        return list(shared.values())[content]
    if name in _ARRAYS:
        return _ARRAYS[name][1](arrays[content])
    items = [decode(item, arrays, shared) for item in content]
    if name == "deque":
        return collections.deque(items, *settings)
    if name == "defaultdict":
        return collections.defaultdict(_KINDS[settings[0]], items)
    return _KINDS[name](dict(items) if issubclass(_KINDS[name], dict) else items)
