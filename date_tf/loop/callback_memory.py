"""What callbacks have learnt since training began, so that a resumed run can hand it back."""

import contextlib
import numbers
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from date_tf.storage.checkpoints import Checkpoint

# What EarlyStopping, ReduceLROnPlateau and ModelCheckpoint remember. These and `best_weights` are
# kept whatever else has changed.
_STOCK_NUMBERS = (
    *("best", "best_epoch", "cooldown_counter", "stopped_epoch", "wait"),
    *("_batches_seen_since_last_saving", "_last_batch_seen"),
)
_VARIABLES = (keras.Variable, tf.Variable)
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, dict)}
_GROUP = "callback_attributes"


class CallbackMemory:
    """Make it after `on_train_begin`, which resets the callbacks.

    An attribute that has not changed since then is a setting, which a resumed run may alter.
    """

    def __init__(self, callbacks: Sequence[Any]) -> None:
        kinds = [type(callback).__name__ for callback in callbacks]
        self._callbacks = {
            f"{kind}-{kinds[:i].count(kind)}": callbacks[i]
            for i, kind in enumerate(kinds)
            if type(callbacks[i]) is not keras.callbacks.History
        }
        self._at_start = {
            key: {name: _leaves(value) for name, value in vars(callback).items()}
            for key, callback in self._callbacks.items()
        }

    def capture(self) -> Checkpoint:
        stock, attributes = {}, {}
        arrays: dict[str, list[np.ndarray]] = {_GROUP: []}
        for key, callback in self._callbacks.items():
            known = {name: getattr(callback, name, None) for name in _STOCK_NUMBERS}
            stock[key] = {n: v for n, v in known.items() if isinstance(v, numbers.Real)}
            changed = self._changed(key)
            if getattr(callback, "best_weights", None) is not None:
                arrays[key] = list(changed.pop("best_weights", callback.best_weights))
            # All or none: a flag may only say that some object, such as a file, has been made.
            with contextlib.suppress(_NotDataError):
                attributes[key] = {n: _encode(v, arrays[_GROUP]) for n, v in changed.items()}
        return Checkpoint({"callbacks": stock, _GROUP: attributes}, arrays)

    def restore(self, checkpoint: Checkpoint) -> None:
        for key, callback in self._callbacks.items():
            values = dict(checkpoint.record["callbacks"].get(key, {}))
            if key in checkpoint.arrays:
                values["best_weights"] = checkpoint.arrays[key]
            for name, value in checkpoint.record.get(_GROUP, {}).get(key, {}).items():
                values[name] = _decode(value, checkpoint.arrays[_GROUP])
            for name, value in values.items():
                _put(callback, name, value)
                self._at_start[key].pop(name, None)

    def _changed(self, key: str) -> dict[str, Any]:
        at_start = {name: list(map(id, leaves)) for name, leaves in self._at_start[key].items()}
        return {
            name: value
            for name, value in vars(self._callbacks[key]).items()
            if isinstance(value, _VARIABLES) or list(map(id, _leaves(value))) != at_start.get(name)
        }


class _NotDataError(Exception):
    pass


def _leaves(value: Any) -> list[Any]:
    return list(value) if isinstance(value, set) else keras.tree.flatten(value)


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """As JSON, with arrays set aside. A pickle would let a checkpoint run code."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in _CONTAINERS.values():
        items = value.items() if isinstance(value, dict) else value
        return [type(value).__name__, [_encode(item, arrays) for item in items]]
    if isinstance(value, (np.ndarray, np.generic, tf.Tensor, *_VARIABLES)):
        array = np.asarray(value.numpy() if isinstance(value, _VARIABLES) else value)
        if array.dtype.kind in "biuf":
            arrays.append(array)
            return ["tensor" if isinstance(value, tf.Tensor) else "array", len(arrays) - 1]
    raise _NotDataError


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](_decode(item, arrays) for item in content)
    return tf.constant(arrays[content]) if kind == "tensor" else arrays[content].copy()[()]


def _put(callback: Any, name: str, value: Any) -> None:
    """In place where it can be, since the model or the caller may hold the same object."""
    present = getattr(callback, name, None)
    if isinstance(present, _VARIABLES):
        present.assign(value)
    elif type(present) is type(value) is list:
        present[:] = value
    elif type(present) is type(value) is dict:
        present.clear()
        present.update(value)
    else:
        setattr(callback, name, value)
