"""What callbacks have learnt since training began, so that a resumed run can hand it back."""

import collections
import contextlib
import numbers
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from date_tf.storage import plain_data
from date_tf.storage.checkpoints import Checkpoint

# What EarlyStopping, ReduceLROnPlateau and ModelCheckpoint remember. These and `best_weights` are
# kept whatever else has changed.
_STOCK_NUMBERS = (
    *("best", "best_epoch", "cooldown_counter", "stopped_epoch", "wait"),
    *("_batches_seen_since_last_saving", "_last_batch_seen"),
)
_GROUP = "callback_attributes"
# A larger array is taken for a data set, which would be slow to read at each checkpoint.
_MOST_CHECKED_BYTES = 2**28


class CallbackMemory:
    """Make it after `on_train_begin`, which resets the callbacks.

    An attribute that has not changed since then is a setting, which a resumed run may alter.
    """

    def __init__(self, callbacks: Sequence[Any], model: Any) -> None:
        self._shared = {id(v): v for v in [*model.variables, *model.optimizer.variables]}
        kinds = [type(callback).__name__ for callback in callbacks]
        self._callbacks = {
            f"{kind}-{kinds[:i].count(kind)}": callbacks[i]
            for i, kind in enumerate(kinds)
            if type(callbacks[i]) is not keras.callbacks.History
        }
        self._at_start = {
            key: {name: self._marks(value) for name, value in vars(callback).items()}
            for key, callback in self._callbacks.items()
        }
        # Held, so that no other object gets their ids.
        self._held = list(_leaves([vars(callback) for callback in self._callbacks.values()]))

    def capture(self) -> Checkpoint:
        stock, attributes = {}, {}
        arrays: dict[str, list[np.ndarray]] = {_GROUP: []}
        for key, callback in self._callbacks.items():
            known = {name: getattr(callback, name, None) for name in _STOCK_NUMBERS}
            stock[key] = {n: v for n, v in known.items() if isinstance(v, numbers.Real)}
            held = dict(vars(callback))
            if getattr(callback, "best_weights", None) is not None:
                arrays[key] = list(held.pop("best_weights", callback.best_weights))
            # All or none: a flag may only say that some object, such as a file, has been made.
            with contextlib.suppress(plain_data.NotDataError):
                attributes[key] = {
                    name: plain_data.encode(value, arrays[_GROUP], self._shared)
                    for name, value in held.items()
                    if self._marks(value) != self._at_start[key].get(name)
                }
        return Checkpoint({"callbacks": stock, _GROUP: attributes}, arrays)

    def restore(self, checkpoint: Checkpoint) -> None:
        for key, callback in self._callbacks.items():
            values = dict(checkpoint.record["callbacks"].get(key, {}))
            if key in checkpoint.arrays:
                values["best_weights"] = checkpoint.arrays[key]
            for name, value in checkpoint.record.get(_GROUP, {}).get(key, {}).items():
                values[name] = plain_data.decode(value, checkpoint.arrays[_GROUP], self._shared)
            for name, value in values.items():
                self._put(callback, name, value)
                self._at_start[key].pop(name, None)

    def _marks(self, value: Any) -> list[tuple[int, int | None]]:
        return [(id(leaf), self._checksum(leaf)) for leaf in _leaves(value)]

    def _checksum(self, leaf: Any) -> int | None:
        """Of what can change in place."""
        is_small_array = isinstance(leaf, np.ndarray) and leaf.nbytes <= _MOST_CHECKED_BYTES
        if not is_small_array and not self._is_own_variable(leaf):
            return None
        array = np.ascontiguousarray(plain_data.as_array(leaf))
        return zlib.crc32(array.data) if array.dtype.kind in "biuf" else None

    def _is_own_variable(self, value: Any) -> bool:
        return isinstance(value, plain_data.VARIABLES) and id(value) not in self._shared

    def _in_present_variables(self, present: Any, value: Any) -> Any:
        if self._is_own_variable(present) and self._is_own_variable(value):
            present.assign(value.numpy())
            return present
        if isinstance(present, dict) and isinstance(value, dict):
            for key in present.keys() & value.keys():
                value[key] = self._in_present_variables(present[key], value[key])
        elif isinstance(present, list | tuple) and isinstance(value, list | tuple):
            paired = map(self._in_present_variables, present, value)
            return type(value)([*paired, *value[len(present) :]])
        return value

    def _put(self, callback: Any, name: str, value: Any) -> None:
        """In place where it can be, since the model or the caller may hold the same object."""
        present: Any = getattr(callback, name, None)
        value = self._in_present_variables(present, value)
        if type(present) is type(value) is list:
            present[:] = value
        elif type(present) is type(value) and isinstance(value, dict):
            present.clear()
            present.update(value)
        else:
            setattr(callback, name, value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | set | dict | collections.deque):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
