"""Calls the callbacks' hooks for a batch, if any callback has a use for them."""

from typing import Any

import keras

from date_tf.loop.metric_state import MetricState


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
