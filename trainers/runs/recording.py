"""Callbacks that score a run and write its per-epoch metrics."""

from typing import Any

import keras
import tensorflow as tf

from model_zoo import Workload
from trainers.runs.folder import RunFolder
from trainers.runs.methods import Plan


class Scorer(keras.callbacks.Callback):
    """Adds the workload's metric on `split` to the logs, as `key`."""

    def __init__(self, workload: Workload, split: str, every_epochs: int) -> None:
        super().__init__()
        self._workload, self._split, self._every = workload, split, every_epochs
        self.key = f"{split}_{workload.metric_name}"

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        if self._every and (epoch + 1) % self._every == 0:
            logs[self.key] = self._workload.score(self.model, self._split)


class Recorder(keras.callbacks.Callback):
    """Writes each epoch's logs to the run folder, as JSON lines and for TensorBoard."""

    def __init__(self, folder: RunFolder, plan: Plan) -> None:
        super().__init__()
        self._folder, self._plan = folder, plan

    def on_train_begin(self, logs: Any = None) -> None:
        self._writer = tf.summary.create_file_writer(self._folder.tensorboard)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        history = self.model.history
        scalars = {name: value for name, value in logs.items() if isinstance(value, float)}
        scalars["learning_rate"] = float(self._plan.schedule(history.steps - 1))
        self._folder.record_epoch(
            {"epoch": epoch + 1, "step": history.steps, "train_seconds": history.train_seconds}
            | scalars
        )
        with self._writer.as_default(history.steps):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
        self._writer.flush()

    def on_train_end(self, logs: Any = None) -> None:
        self._writer.close()
