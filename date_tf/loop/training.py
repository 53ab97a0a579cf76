"""`date_tf.fit`."""

import contextlib
import dataclasses
import os
import random
import time
import warnings
from collections.abc import Callable, Container, Sequence
from typing import Any

import keras
from keras.src.random.seed_generator import global_seed_generator

from date_tf import arguments
from date_tf.distribute.cluster import Cluster
from date_tf.distribute.replicas import no_strategy, wrapped_optimizers
from date_tf.inputs import sources
from date_tf.inputs.array_source import ArraySource
from date_tf.inputs.base import Source
from date_tf.inputs.class_weights import ClassWeights
from date_tf.loop import hooks, identity, layout, snapshots, traces
from date_tf.loop.epochs import Epochs
from date_tf.loop.evaluation import Evaluation
from date_tf.loop.saver import Saver
from date_tf.schedules.scaled import ScaledSchedule

_WRITING_CALLBACKS = (
    keras.callbacks.CSVLogger,
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.TensorBoard,
)
_RATE_CALLBACKS = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


def fit(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    batch_size: int | None = None,
    epochs: int | None = None,
    verbose: int | str = "auto",
    callbacks: Sequence[Any] | None = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool = True,
    class_weight: ClassWeights | None = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: int | Container[int] = 1,
    micro_batch_size: int | None = None,
    micro_batches_at_once: int | None = None,
    jit_compile: bool | str = "auto",
    seed: int | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
) -> Any:
    """`Model.fit`, with the same result on any number of devices and through preemption.

    The arguments not listed here are `Model.fit`'s.

    Args:
        model: A compiled model, made in the scope of the strategy that it is to train under.
        x: Arrays, a `tf.data.Dataset` or `PyDataset` of global batches, or a function
            `(epoch, first_step)` that returns a `tf.data.Dataset` from that step of that epoch on.
        batch_size: The global batch size. It must agree with the optimizer's plan, if there is
            one, which is also the default.
        epochs: The default is the plan's, or else 1.
        micro_batch_size: The most examples that a replica computes in one piece. The default is
            chosen from the model's size, and kept in the checkpoint.
        micro_batches_at_once: How many may overlap in time and in memory, up to one a core.
            The default is 1, or 2 for a small model's automatic micro-batches on a CPU.
        jit_compile: Whether XLA compiles the step. `"auto"` means always on a TPU, on a GPU if
            the model allows it, and on a CPU only if `compile` asked for it.
        seed: For shuffling arrays, and a `PyDataset`'s batches.
            The default follows `keras.utils.set_random_seed`.
        checkpoint_dir: A folder to save in and resume from.
        checkpoint_seconds: The time between checkpoints.

    Returns:
        Keras's `History`, with `steps`, `resumed_from_step`, `train_seconds` and
        `micro_batch_size` as well.

    Raises:
        NonFiniteLossError: If the loss or the gradient stops being finite.
        FolderInUseError: If a live run holds `checkpoint_dir`.
        WorkerLostError: If another worker dies.
    """
    started = time.monotonic()
    layout.check_model(model, "train_step")
    if model.optimizer is None:
        raise ValueError("The model was compiled without an optimizer.")
    plan = _plan_of(model.optimizer)
    if plan and (batch_size is not None or not sources.is_stream(x)):
        batch_size = _planned_batch_size(plan, batch_size)
    if epochs is None:
        epochs = (plan and plan.epochs) or 1
    epochs = arguments.whole_number("epochs", epochs, minimum=0)
    initial_epoch = arguments.whole_number("initial_epoch", initial_epoch, minimum=0)
    if steps_per_epoch is not None:
        steps_per_epoch = arguments.whole_number("steps_per_epoch", steps_per_epoch)
    checkpoint_seconds = arguments.non_negative("checkpoint_seconds", checkpoint_seconds)
    if micro_batches_at_once is not None:
        micro_batches_at_once = arguments.whole_number(
            "micro_batches_at_once", micro_batches_at_once
        )
    if seed is not None:
        seed = arguments.whole_number("seed", seed, minimum=0)
    cluster = Cluster(layout.strategy_of(model))
    callbacks = keras.tree.flatten(callbacks) if callbacks else []
    acts_first = cluster.on_any(any(map(hooks.acts_before_first_step, callbacks)))

    with no_strategy(), contextlib.ExitStack() as stack:
        # Both draw from `random`, as the data may do in another thread once it is opened.
        global_seed_generator()
        new_seed = random.getrandbits(31) if seed is None else seed
        if validation_split and validation_data is None:
            (x, y, sample_weight), validation_data = sources.split_off(
                (x, y, sample_weight), validation_split
            )
        source = sources.make_source(
            x,
            y,
            sample_weight,
            batch_size=batch_size,
            class_weight=class_weight,
            is_undisturbed=not acts_first and not sources.runs_python(validation_data),
        )
        steps_per_epoch = steps_per_epoch or source.steps_per_epoch
        if source.endless and not steps_per_epoch:
            raise ValueError("The dataset never ends, so give `steps_per_epoch`.")
        if plan:
            _check_plan(plan, source, steps_per_epoch)
        state = layout.build(model, source)

        saver = checkpoint = None
        if checkpoint_dir is not None:
            saver = Saver(os.fspath(checkpoint_dir), checkpoint_seconds, cluster)
            run = identity.describe(
                model,
                class_weight,
                batch_size=source.batch_size,
                epochs=epochs,
                steps_per_epoch=steps_per_epoch,
                shuffle=bool(shuffle),
                seed=seed,
                data=source.describe(),
            )
            checkpoint = stack.enter_context(saver.opened(run))
        if checkpoint:
            position = snapshots.Position(**checkpoint.record["position"])
        else:
            chosen = cluster.from_chief(lambda: new_seed)
            position = _first_position(chosen, initial_epoch, steps_per_epoch, source)
        if not position.uses_read_ahead:
            source.close()
        source.first_pass = position.data_pass - position.whole_passes
        source.arrange(position.seed if shuffle else None, steps_per_epoch)
        resumed_from_step = position.step

        listeners = keras.callbacks.CallbackList(
            _callbacks_for(cluster, callbacks, plan, resuming=checkpoint is not None),
            add_history=True,
            model=model,
            verbose=verbose,
            epochs=epochs,
            steps=steps_per_epoch,
        )
        if checkpoint and position.finished:
            snapshots.restore(state, checkpoint)
            return _history(model, position, resumed_from_step)

        steps = traces.steps_for(
            state,
            source,
            cluster,
            training=True,
            batch_ratio=plan.scale / plan.accumulation_steps if plan else 1.0,
            micro_batch_size=micro_batch_size,
            jit_compile=jit_compile,
            earlier_size=position.micro_batch_size,
            at_once=micro_batches_at_once,
            planned_steps=plan.total_steps * plan.accumulation_steps if plan else None,
        )
        if acts_first:
            steps.check_again()
        position.micro_batch_size = steps.layout.micro_batch_size
        position.train_seconds += time.monotonic() - started

        evaluation = None
        if validation_data is not None:
            layout.check_model(model, "test_step")
            parts = [validation_data]
            if not sources.is_stream(validation_data):
                parts = keras.utils.unpack_x_y_sample_weight(validation_data)
            held_out = sources.make_source(
                *parts, batch_size=validation_batch_size, default_batch_size=source.batch_size
            )
            held_out.close()  # Or its buffers would be held throughout the first epoch.
            # Training's size saves a probe, but may have been chosen at a cost to the metrics.
            rows = micro_batch_size if state.metrics.custom else position.micro_batch_size
            evaluation = Evaluation(state, held_out, cluster, validation_steps, rows, jit_compile)
            if cluster.on_any(callbacks):
                evaluation.loop.check_again()
        Epochs(
            state=state,
            source=source,
            steps=steps,
            cluster=cluster,
            callbacks=listeners,
            position=position,
            saver=saver,
            epochs=epochs,
            steps_per_epoch=steps_per_epoch,
            validate=_validator(evaluation, validation_freq, listeners),
            verbose=verbose,
        ).run(checkpoint)
    return _history(model, position, resumed_from_step)


def _plan_of(optimizer: Any) -> ScaledSchedule | None:
    rates = (each._learning_rate for each in wrapped_optimizers(optimizer))
    return next((rate for rate in rates if isinstance(rate, ScaledSchedule)), None)


def _planned_batch_size(plan: ScaledSchedule, batch_size: int | None) -> int:
    planned = plan.batch_size // plan.accumulation_steps
    if batch_size not in (None, planned):
        accumulated = f" in {plan.accumulation_steps} accumulated steps of {planned}"
        raise ValueError(
            f"The optimizer's plan is for batch_size={plan.batch_size}"
            f"{accumulated if plan.accumulation_steps > 1 else ''}, and its rates would be wrong "
            f"for another. Received: batch_size={batch_size!r}"
        )
    return planned


def _check_plan(plan: ScaledSchedule, source: Source, steps_per_epoch: int | None) -> None:
    _planned_batch_size(plan, source.batch_size)
    if plan.epochs and steps_per_epoch and not plan.base_steps:
        updates = max(plan.epochs * steps_per_epoch // plan.accumulation_steps, 1)
        if updates < plan.total_steps:  # DATE itself reports a run that is too long.
            warnings.warn(
                f"The optimizer planned {plan.total_steps} steps, but {plan.epochs} epochs of this "
                f"data make {updates}, so the rate will not finish its decay. Give the plan the "
                "number of examples that are really trained on.",
                stacklevel=3,
            )


def _first_position(
    seed: int, epoch: int, steps_per_epoch: int | None, source: Source
) -> snapshots.Position:
    position = snapshots.Position(seed, epoch=epoch, uses_read_ahead=True)
    if isinstance(source, ArraySource):
        return dataclasses.replace(position, data_offset=epoch * (steps_per_epoch or 0))
    return dataclasses.replace(position, data_pass=epoch)


def _callbacks_for(
    cluster: Cluster, callbacks: Sequence[Any], plan: ScaledSchedule | None, resuming: bool
) -> list[Any]:
    for callback in callbacks:
        if isinstance(callback, keras.callbacks.BackupAndRestore):
            raise ValueError("Give `checkpoint_dir` in place of the BackupAndRestore callback.")
        if plan and isinstance(callback, _RATE_CALLBACKS):
            kind = type(callback).__name__
            raise ValueError(f"The optimizer's plan sets the learning rate, so leave out {kind}.")
        if resuming and isinstance(callback, keras.callbacks.CSVLogger):
            callback.append = True
    return [c for c in callbacks if cluster.is_chief or not isinstance(c, _WRITING_CALLBACKS)]


def _validator(
    evaluation: Evaluation | None, frequency: int | Container[int], callbacks: Any
) -> Callable[[int], dict[str, Any]]:
    if not isinstance(frequency, Container):
        every = arguments.whole_number("validation_freq", frequency)
        frequency = range(every, 2**62, every)

    def validate(epoch: int) -> dict[str, Any]:
        if evaluation is None or epoch + 1 not in frequency:
            return {}
        return {f"val_{name}": value for name, value in evaluation.run(callbacks).items()}

    return validate


def _history(model: Any, position: snapshots.Position, resumed_from_step: int) -> Any:
    position.publish(model.history)
    model.history.resumed_from_step = resumed_from_step
    return model.history
