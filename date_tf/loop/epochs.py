"""The Python side of a run: epochs, callbacks, validation and checkpoints."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from date_tf.distribute.cluster import Cluster
from date_tf.errors import NonFiniteLossError
from date_tf.inputs.base import Source
from date_tf.loop import snapshots
from date_tf.loop.callback_memory import CallbackMemory
from date_tf.loop.hooks import BatchHooks
from date_tf.loop.interrupts import Interrupts
from date_tf.loop.model_state import ModelState
from date_tf.loop.pacing import Pace
from date_tf.loop.progress import Progress
from date_tf.loop.saver import Saver
from date_tf.loop.steps import Steps, Stop
from date_tf.storage.checkpoints import Checkpoint


@dataclasses.dataclass
class Epochs:
    """Attributes:
    steps_per_epoch: None when an epoch lasts until the data ends.
    validate: Gives the validation logs for an epoch, which may be none.
    """

    state: ModelState
    source: Source
    steps: Steps
    cluster: Cluster
    callbacks: Any
    position: snapshots.Position
    saver: Saver | None
    epochs: int
    steps_per_epoch: int | None
    validate: Callable[[int], dict[str, Any]]
    verbose: int | str

    def run(self, checkpoint: Checkpoint | None) -> None:
        model, position = self.state.model, self.position
        self._interrupts = Interrupts()
        self._reader: Any = None
        self._loss_tracker = model._loss_tracker  # `compile` replaces it.
        self._metrics = self.state.metrics.fresh()
        model.stop_training = False

        with contextlib.ExitStack() as stack:
            if self.saver:
                stack.enter_context(self._interrupts.deferred())
            self._progress = stack.enter_context(contextlib.closing(self._make_progress()))
            stack.callback(self._end_pass)
            self.callbacks.on_train_begin()
            self._hooks = BatchHooks(self.callbacks, self.state.metrics, "train")
            self._pace = Pace(model, self._hooks.are_used)
            if self.saver:
                self._memory = CallbackMemory(self.callbacks.callbacks, model)
            if checkpoint:
                self._resume(checkpoint)
            logs: dict[str, Any] = {}
            while position.epoch < self.epochs and not model.stop_training:
                logs = self._run_epoch()
            with model.distribute_strategy.scope():
                model.optimizer.finalize_variable_values(model.trainable_weights)
            self.callbacks.on_train_end(logs)
            position.finished = True
            self._save(is_last=True)
            if self._interrupts.received:
                self._interrupts.deliver()

    def _resume(self, checkpoint: Checkpoint) -> None:
        def restore() -> None:
            snapshots.restore(self.state, checkpoint)
            self._memory.restore(checkpoint)

        restore()
        if self.position.epoch_step:
            # Callbacks may need this call, but what it changes, such as the rate, is already saved.
            self.callbacks.on_epoch_begin(self.position.epoch)
            restore()
        self._metrics = [tf.constant(array) for array in checkpoint.arrays["metrics"]]
        checkpoint.arrays.clear()  # Or a second copy of every weight would last the whole run.
        self._progress.say(f"Resuming from step {self.position.step}.")

    def _make_progress(self) -> Progress:
        position, total = self.position, None
        if self.steps_per_epoch:
            left = (self.epochs - position.epoch) * self.steps_per_epoch - position.epoch_step
            total = position.step + left
        return Progress(
            self.verbose if self.cluster.is_chief else 0, self.epochs, total, position.step
        )

    def _run_epoch(self) -> dict[str, Any]:
        position, epoch = self.position, self.position.epoch
        if not position.epoch_step:
            self.callbacks.on_epoch_begin(epoch)
            if self.cluster.on_any(self.state.model.stop_training):
                self._pace.steps = 1  # As in Keras, and not as many as the clock chose.
        while True:
            logs, epoch_is_over = self._run_call()
            # A checkpoint with no step in its epoch must be from before `on_epoch_begin`.
            if epoch_is_over or (position.epoch_step and self._between_calls()):
                break
        self.state.metrics.publish(self._metrics)
        logs |= self.validate(epoch)
        history = self.state.model.history
        position.publish(history)
        # Keras gives the callbacks a copy of the logs, so what they add shows only in the history.
        counts = {name: len(values) for name, values in history.history.items()}
        self.callbacks.on_epoch_end(epoch, logs)
        logs |= {name: v[-1] for name, v in history.history.items() if len(v) > counts.get(name, 0)}
        self._progress.end_epoch(epoch, logs)
        position.epoch, position.epoch_step = epoch + 1, 0
        if position.epoch < self.epochs:
            self._metrics = self.state.metrics.fresh()
            self._between_calls()
        return logs

    def _run_call(self) -> tuple[dict[str, Any], bool]:
        """Runs some steps. Returns the epoch's logs so far, and whether it is over."""
        position, asked = self.position, self._pace.steps
        if self.steps_per_epoch:
            asked = min(asked, self.steps_per_epoch - position.epoch_step)
        self._hooks.call("begin", self._metrics, position.epoch_step)
        if self.state.model._loss_tracker is not self._loss_tracker:
            raise ValueError("A callback compiled the model again. Call `fit` once for each stage.")

        started = time.monotonic()
        if self._reader is None:
            self._reader = self.source.open(position.data_pass, position.data_offset)
        outcome = self.steps.run(self._reader, self._metrics, asked)
        seconds = time.monotonic() - started

        self._next_pace = self._pace.suggestion(outcome.steps, seconds)
        self._metrics = outcome.metrics
        position.train_seconds += seconds
        position.step += outcome.steps
        position.epoch_step += outcome.steps
        position.data_offset += outcome.steps
        if outcome.stop not in (Stop.NONE, Stop.END_OF_DATA):
            raise self._divergence(outcome.stop)
        if outcome.steps:
            self._hooks.call("end", self._metrics, position.epoch_step - 1, outcome.logs)
            self._progress.advance(position.epoch, position.step, outcome.logs)

        data_ended = outcome.stop == Stop.END_OF_DATA
        if data_ended or position.data_offset == self.source.pass_length:
            self._next_pass()
        if self.steps_per_epoch:
            return outcome.logs, position.epoch_step == self.steps_per_epoch
        return outcome.logs, data_ended

    def _next_pass(self) -> None:
        if not self.position.data_offset:
            raise ValueError("The dataset gave no batches when it was started again.")
        self._reader.take()  # `Dataset.cache` only keeps a finished pass.
        self._end_pass()
        self.position.data_pass += 1
        self.position.whole_passes += 1
        self.position.data_offset = 0

    def _end_pass(self) -> None:
        self._reader = None
        self.source.close()

    def _between_calls(self) -> bool:
        """Agrees with the other workers on saving and stopping. Returns whether to stop."""
        model, is_chief = self.state.model, self.cluster.is_chief
        interrupted, stop, due, pace = self.cluster.total(
            [
                self._interrupts.received,
                model.stop_training,
                is_chief and self.saver is not None and self.saver.is_due(),
                is_chief * self._next_pace,
            ]
        )
        self._pace.steps, model.stop_training = int(pace), bool(stop)
        if stop:  # The run is about to finish and save. A resumed one would not know to stop.
            return True
        if interrupted or due:
            self._save(is_last=bool(interrupted))
        if interrupted:
            self._progress.say(
                f"Interrupted. Saved step {self.position.step}; run again to resume."
            )
            self._interrupts.deliver()
        return False

    def _save(self, is_last: bool) -> None:
        if self.saver:
            position = {"position": dataclasses.asdict(self.position)}
            self.saver.save(
                lambda record: snapshots.capture(
                    self.state, self._metrics, self._memory, record | position
                ),
                is_last,
            )

    def _divergence(self, stop: Stop) -> NonFiniteLossError:
        step, model = self.position.step + 1, self.state.model
        what = "gradient" if stop == Stop.NON_FINITE_GRADIENT else "loss"
        if stop == Stop.NON_FINITE_INPUT:
            cause = "The batch itself holds NaN or infinity: check the data."
        elif step == 1:
            cause = (
                "No update has been made yet, so check the labels' range, the inputs' scale, "
                "and the loss (such as a logarithm of zero)."
            )
        else:
            cause = (
                "The learning rate is probably too high: lower the base rate, lengthen the "
                "warm-up, clip the gradients, or use a smaller batch."
            )
        if "float16" in model.dtype_policy.name.split("_"):
            cause += " Activations may also have overflowed float16; bfloat16 has the range."
        return NonFiniteLossError(
            f"The {what} is not finite at step {step} (epoch {self.position.epoch + 1}). {cause}",
            step,
            bad_input=stop == Stop.NON_FINITE_INPUT,
        )
