"""Builds a model for the loop, and decides how its steps are split and compiled."""

import dataclasses
import math
from typing import Any

import keras
import tensorflow as tf
from keras.src.trainers.trainer import model_supports_jit

from date_tf import arguments
from date_tf.distribute import hardware, replicas
from date_tf.distribute.cluster import Cluster
from date_tf.inputs.base import Source
from date_tf.inputs.batches import known_rows
from date_tf.loop import coupling, lending, metric_merges, probe
from date_tf.loop.model_state import ModelState
from date_tf.optimizers.whole_batch import track_stray_variables


@dataclasses.dataclass(frozen=True)
class Layout:
    """Attributes:
    micro_batch_size: The most rows in a piece; None for no limit.
    piece_rows: The rows in every piece, if they are known to be equal. Such graphs are leaner.
    pieces_at_once: How many pieces a replica may have under way.
    is_split: Whether a batch has more than one piece.
    has_data_divisors: Whether the pieces must first agree on their losses' divisors.
    metric_merges: For each of the metrics' variables, if there are several replicas.
    jit_compile: Whether XLA compiles the passes and the update.
    static_shapes: Whether a replica's whole step is one XLA program, as on a TPU.
    """

    micro_batch_size: int | None
    piece_rows: int | None
    pieces_at_once: int
    is_split: bool
    has_data_divisors: bool
    metric_merges: list[metric_merges.Merge]
    jit_compile: bool
    static_shapes: bool


def strategy_of(model: Any) -> Any:
    """The strategy in whose scope `model` was made."""
    if model._distribute_strategy is None and tf.distribute.get_strategy().num_replicas_in_sync > 1:
        raise ValueError("The model must be built and compiled inside `strategy.scope()`.")
    with replicas.no_strategy():
        return model.distribute_strategy


def check_model(model: Any, step_method: str) -> None:
    if keras.backend.backend() != "tensorflow":
        raise ValueError(
            f"This loop needs Keras's TensorFlow backend, not {keras.backend.backend()}. "
            "The optimizers work in `model.fit` on any backend."
        )
    if not isinstance(model, keras.Model) or not model.compiled:
        raise ValueError(f"`model` must be a compiled Keras 3 model. Received: model={model!r}")
    if getattr(type(model), step_method) is not getattr(keras.Model, step_method):
        raise ValueError(
            f"{type(model).__name__} overrides `{step_method}`, which this loop would not call. "
            "Override `compute_loss` or `compute_metrics` instead, or use Keras's own loop."
        )


def build(model: Any, source: Source) -> ModelState:
    """Creates whichever of the model's, metrics' and optimizer's variables are still missing."""
    parts = tuple(source.first_batch.get(name) for name in ("x", "y", "sample_weight"))
    with model.distribute_strategy.scope(), lending.without_inner_assignments():
        model._symbolic_build(data_batch=parts)
    for optimizer in replicas.wrapped_optimizers(model.optimizer):
        track_stray_variables(optimizer)
    return ModelState(model)


def choose_layout(
    state: ModelState,
    source: Source,
    cluster: Cluster,
    training: bool,
    micro_batch_size: int | None,
    jit_compile: bool | str,
    earlier_size: int | None = None,
    at_once: int | None = None,
    planned_steps: int | None = None,
) -> Layout:
    """`earlier_size` is a resumed run's micro-batch size, which stands in for the automatic."""
    model = state.model
    strategy = model.distribute_strategy
    count = strategy.num_replicas_in_sync
    on_tpu = hardware.is_tpu(strategy)
    accelerated = on_tpu or hardware.has_accelerator()
    share_rows = math.ceil(source.batch_size / count)
    obstacle = coupling.obstacle(model, training)

    prober, cut = probe.Probe(state, source, training, accelerated), probe.Cut(None)
    if micro_batch_size is not None:
        cut = probe.Cut(arguments.whole_number("micro_batch_size", micro_batch_size))
    elif not obstacle:
        if share_rows > probe.SMALLEST_MICRO_BATCH:
            cut = cluster.from_chief(lambda: prober.choose_cut(share_rows, planned_steps))
        if earlier_size not in (None, cut.rows):
            cut = probe.Cut(earlier_size)
    micro_batch_size = cut.rows
    is_split = count > 1 or share_rows > (micro_batch_size or share_rows)
    if is_split and obstacle:
        cause, remedy = obstacle
        raise ValueError(
            f"{cause}, so its batches cannot be split over replicas or micro-batches. {remedy}"
        )
    for layer in model._flatten_layers():
        if training and count > 1 and getattr(layer, "synchronized", False):
            raise ValueError(
                f"Layer {layer.name} has synchronized=True, but this loop normalises each "
                "replica's micro-batch by itself. Turn it off, or use `model.fit`."
            )
    return Layout(
        micro_batch_size=micro_batch_size,
        piece_rows=_piece_rows(source, count, micro_batch_size),
        pieces_at_once=at_once or cut.at_once,
        is_split=is_split,
        has_data_divisors=is_split and prober.has_data_divisors(),
        metric_merges=metric_merges.find(state, source.first_batch, training) if count > 1 else [],
        jit_compile=_wants_xla(model, jit_compile, on_tpu, accelerated),
        static_shapes=on_tpu,
    )


def _piece_rows(source: Source, replica_count: int, limit: int | None) -> int | None:
    rows = known_rows(source.spec)
    if rows is None:
        return None
    pieces = replica_count * math.ceil(rows / replica_count / (limit or rows))
    return None if rows % pieces else rows // pieces


def _wants_xla(model: Any, override: bool | str, on_tpu: bool, accelerated: bool) -> bool:
    if override not in (True, False, "auto"):
        raise ValueError(
            f"`jit_compile` must be True, False or 'auto'. Received: jit_compile={override!r}"
        )
    if on_tpu or override != "auto":
        return on_tpu or bool(override)
    if model.run_eagerly or not model_supports_jit(model):
        return False
    # Under a strategy Keras turns XLA off whatever `compile` was told, so look at what it was told.
    asked = bool(model._compile_config.config["jit_compile"])
    return asked or (accelerated and model._distribute_strategy is not None)
