"""What a checkpoint holds: everything that decides how a run goes on."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from date_tf.loop.callback_memory import CallbackMemory
from date_tf.loop.model_state import ModelState, assign_each
from date_tf.storage.checkpoints import Checkpoint, CheckpointFolder
from date_tf.storage.plain_data import as_array


@dataclasses.dataclass
class Position:
    """Attributes:
    step: Batches trained on since the run began.
    epoch: The epoch under way, from 0.
    epoch_step: Batches trained on in it.
    data_pass: The pass over the source that is under way. It starts at `initial_epoch`.
    whole_passes: How many the run has read to their end, as far as its checkpoints have counted.
    data_offset: Batches read since then.
    train_seconds: Time spent tracing, compiling and training, over all restarts.
    uses_read_ahead: False in a run of release 0.1.0, whose seeded shuffles skip their first order.
    """

    seed: int
    step: int = 0
    epoch: int = 0
    epoch_step: int = 0
    data_pass: int = 0
    whole_passes: int = 0
    data_offset: int = 0
    train_seconds: float = 0.0
    micro_batch_size: int | None = None
    finished: bool = False
    uses_read_ahead: bool = False

    def publish(self, history: Any) -> None:
        history.steps, history.train_seconds = self.step, self.train_seconds
        history.micro_batch_size = self.micro_batch_size


def capture(
    state: ModelState, metrics: Sequence[Any], memory: CallbackMemory, record: dict[str, Any]
) -> Checkpoint:
    model, callbacks = state.model, memory.capture()
    groups = {"model": state.variables, "optimizer": model.optimizer.variables, "metrics": metrics}
    arrays = {name: list(map(as_array, values)) for name, values in groups.items()}
    history = {"epoch": model.history.epoch, "history": model.history.history}
    return Checkpoint(record | history | callbacks.record, arrays | callbacks.arrays)


def restore(state: ModelState, checkpoint: Checkpoint) -> None:
    """Call this after `on_train_begin`, which resets the history."""
    model = state.model
    state.assign(checkpoint.arrays["model"])
    assign_each(model.optimizer.variables, checkpoint.arrays["optimizer"])
    model.history.epoch = checkpoint.record["epoch"]
    model.history.history = checkpoint.record["history"]


def load_weights(model: Any, checkpoint_dir: str | os.PathLike[str]) -> None:
    """Gives a built model the weights of the newest checkpoint that `fit` wrote there."""
    checkpoint = CheckpointFolder(os.fspath(checkpoint_dir)).load(only="model")
    if checkpoint is None:
        raise FileNotFoundError(f"There is no checkpoint in {checkpoint_dir}.")
    state, arrays = ModelState(model), checkpoint.arrays["model"]
    if [tuple(variable.shape) for variable in state.variables] != [a.shape for a in arrays]:
        raise ValueError(f"The checkpoint in {checkpoint_dir} is of a model with other weights.")
    state.assign(arrays)
