"""Finds which hooks the callbacks have a use for, and calls only those at each batch."""

from typing import Any

import keras

from date_tf.loop.metric_state import MetricState

_EARLY_HOOKS = (
    *("set_model", "set_params", "on_train_begin", "on_epoch_begin"),
    *("on_train_batch_begin", "on_batch_begin"),
)


def acts_before_first_step(callback: Any) -> bool:
    """Whether training runs code in it that is not Keras's own before the first step."""
    modules = (getattr(getattr(callback, name), "__module__", None) or "" for name in _EARLY_HOOKS)
    is_stock = all(module.startswith("keras.src.callbacks.") for module in modules)
    return not is_stock or isinstance(callback, keras.callbacks.LearningRateScheduler)


class BatchHooks:
    """For the `"train"` or `"test"` phase of a Keras `CallbackList`."""

    def __init__(self, callbacks: Any, metrics: MetricState, phase: str) -> None:
        self._metrics = metrics
        self._hooks = {
            edge: getattr(callbacks, f"on_{phase}_batch_{edge}")
            for edge in ("begin", "end")
            if any(_watches(callback, phase, edge) for callback in callbacks.callbacks)
        }
        self.are_used = bool(self._hooks)

    def call(self, edge: str, metric_values: list[Any], *arguments: Any) -> None:
        if edge in self._hooks:
            with self._metrics.shown(metric_values):
                self._hooks[edge](*arguments)


def _watches(callback: Any, phase: str, edge: str) -> bool:
    idle = keras.callbacks.Callback
    if isinstance(callback, keras.callbacks.ModelCheckpoint) and callback.save_freq == "epoch":
        idle = keras.callbacks.ModelCheckpoint
    names = [f"on_{phase}_batch_{edge}"]
    if phase == "train":
        names.append(f"on_batch_{edge}")
    return any(
        getattr(getattr(callback, name), "__func__", None) is not getattr(idle, name)
        for name in names
    )
