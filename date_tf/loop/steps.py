"""The compiled loop: several steps a call, and one all-reduce a step."""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.polymorphic_function import OptionalXlaContext

from date_tf.distribute import replicas
from date_tf.distribute.cluster import Cluster
from date_tf.inputs.batches import Batch, as_batch, with_rows
from date_tf.inputs.reader import Reader
from date_tf.loop import draws, graph_passes, splitting
from date_tf.loop.baked import BakedValues
from date_tf.loop.layout import Layout
from date_tf.loop.model_state import ModelState
from date_tf.loop.piece import Piece
from date_tf.loop.splitting import ReplicaShare


class Stop(enum.IntEnum):
    """Why a call ended before it had run all its steps."""

    NONE = 0
    END_OF_DATA = 1
    NON_FINITE_INPUT = 2
    NON_FINITE_LOSS = 3
    NON_FINITE_GRADIENT = 4
    WORKERS_DISAGREE = 5


class Outcome(NamedTuple):
    steps: int
    stop: Stop
    metrics: list[Any]
    logs: dict[str, Any]


class Steps:
    """Trains or evaluates a model on batches from a reader.

    The metrics' state is passed in and out as tensors, and is the same on all replicas.
    """

    def __init__(
        self,
        state: ModelState,
        layout: Layout,
        cluster: Cluster,
        *,
        training: bool,
        batch_ratio: float = 1.0,
    ) -> None:
        self._state, self.layout, self._cluster = state, layout, cluster
        self._model, self._strategy = state.model, state.model.distribute_strategy
        self._training, self._at_once = training, layout.pieces_at_once
        self._piece = Piece(state, training, batch_ratio, lent_only=layout.static_shapes)
        self._traced_for: Any = None
        self._baked: BakedValues | None = None
        self._is_checked = False

    def is_stale(self) -> bool:
        """Whether, on any worker, a new trace might differ from the one in hand."""
        return self._cluster.on_any(self._baked is None or self._baked != BakedValues(self._model))

    def check_again(self) -> None:
        """Has the next call check the trace, since callbacks may change the model before it."""
        self._is_checked = False

    def run(self, reader: Reader, metrics: list[Any], steps: int) -> Outcome:
        """Runs `steps` steps, or fewer if the data ends or a step fails."""
        arguments = reader.iterator, reader.take(), metrics, tf.constant(steps)
        # A callback asks for a new trace with `make_train_function(force=True)`.
        stock = self._model.train_function if self._training else self._model.test_function
        given = stock, reader.iterator.element_spec
        if (not self._is_checked and self.is_stale()) or given != self._traced_for:
            self._baked = None
            self._trace_pieces(as_batch(reader.iterator.element_spec))
            self._run = self._loop
            if not self._model.run_eagerly:
                graph = tf.function(self._loop, autograph=False).get_concrete_function(*arguments)
                self._run = functools.partial(_call_unchecked, graph)
            self._traced_for, self._baked = given, BakedValues(self._model)
        self._is_checked = True
        with self._cluster.watching(), graph_passes.in_one_round():
            done, stop, metrics, logs = self._run(*arguments)
            outcome = Outcome(int(done), Stop(int(stop)), metrics, _as_python(logs))
        if outcome.stop == Stop.WORKERS_DISAGREE:
            raise ValueError(
                "The workers read different batches. Each must be given the same global batches, "
                "of which it computes its share: seed every shuffle, and do not shard the data."
            )
        return outcome

    def _trace_pieces(self, batch_spec: Batch) -> None:
        def traced(function: Callable[..., Any], *specs: Any) -> tuple[Callable[..., Any], Any]:
            def in_context(*arguments: Any) -> Any:
                # Unless told that XLA will follow, a loop's gradient records shapes as data.
                with OptionalXlaContext(self.layout.static_shapes):
                    return function(*arguments)

            jit_compile = self.layout.jit_compile and not self.layout.static_shapes
            graph = tf.function(in_context, autograph=False, jit_compile=jit_compile or None)
            concrete = graph.get_concrete_function(*specs)
            if self._at_once > 1 and draws.counts_in_a_kernel(concrete):
                self._at_once = 1  # Or pieces would race for its numbers, or repeat them.
            # Within the strategy, Keras would divide the loss by the number of replicas.
            eager = replicas.no_strategy()(function)
            return eager if self._model.run_eagerly else concrete, concrete.structured_outputs

        def specs_of(variables: list[Any]) -> list[Any]:
            return [tf.TensorSpec(variable.shape, variable.dtype) for variable in variables]

        if self.layout.is_split:
            batch_spec = with_rows(batch_spec, self.layout.piece_rows)
        values, metrics = specs_of(self._state.variables), specs_of(self._state.metrics.variables)
        integer, real = tf.TensorSpec((), tf.int32), tf.TensorSpec((), tf.float32)
        self._divisor_shapes: dict[int, Any] = {}
        if self.layout.has_data_divisors:
            self._divisors, self._divisor_shapes = traced(
                self._piece.divisors, values, batch_spec, integer
            )
        divisors = dict.fromkeys(self._divisor_shapes, real)
        self._pass, (self._sum_shapes, _) = traced(
            self._piece.run, values, metrics, batch_spec, integer, integer, divisors, real
        )
        if self._training and not self._sum_shapes["gradients"]:
            raise ValueError("The loss depends on no trainable weight: there is nothing to train.")

    def _loop(self, iterator: Any, first: Any, metrics: list[Any], steps: Any) -> tuple[Any, ...]:
        # The batch is a loop variable, since a branch around the step would slow every weight.
        def advance(done: Any, _: Any, batch: Any, metrics: list[Any]) -> tuple[Any, ...]:
            stop, metrics = self._step(as_batch(batch.get_value()), metrics)
            following = tf.cond(
                done + 1 < steps,
                iterator.get_next_as_optional,
                lambda: tf.experimental.Optional.empty(iterator.element_spec),
            )
            return done + tf.cast(stop == _code(Stop.NONE), tf.int32), stop, following, metrics

        done, stop, _, metrics = tf.while_loop(
            lambda _, stop, batch, __: batch.has_value() & (stop == _code(Stop.NONE)),
            advance,
            (tf.constant(0), _code(Stop.NONE), first, metrics),
            parallel_iterations=1,
        )
        stop = tf.where((stop == _code(Stop.NONE)) & (done < steps), _code(Stop.END_OF_DATA), stop)
        return done, stop, metrics, self._state.metrics.logs(metrics)

    def _step(self, batch: Batch, metrics: list[Any]) -> tuple[Any, list[Any]]:
        strategy, count = self._strategy, self._strategy.num_replicas_in_sync
        shares = splitting.share_of(batch, 0, 1, same_shapes=False)
        if count > 1:
            shares = strategy.experimental_distribute_values_from_function(
                lambda context: splitting.share_of(
                    batch, context.replica_id_in_sync_group, count, self.layout.static_shapes
                )
            )
        options = None
        if self.layout.static_shapes:
            options = tf.distribute.RunOptions(experimental_enable_dynamic_batch_size=False)
        signature = _signature(batch) if self._cluster.workers > 1 else tf.zeros([0])
        results = strategy.run(self._replica_step, (shares, metrics, signature), options=options)
        stop, metrics = strategy.experimental_local_results(results)[0]
        inputs = [tensor for tensor in tf.nest.flatten(batch) if tensor.dtype.is_floating]
        if self._training and inputs:
            stop = tf.cond(
                stop == _code(Stop.NONE),
                lambda: stop,
                lambda: tf.where(replicas.all_finite(inputs), stop, _code(Stop.NON_FINITE_INPUT)),
            )
        return stop, list(metrics)

    def _replica_step(
        self, share: ReplicaShare, metrics: list[Any], signature: Any
    ) -> tuple[Any, list[Any]]:
        values = self._state.read()
        sums, after = self._passes(share, values, metrics)
        stop = _code(Stop.NONE)
        if self._strategy.num_replicas_in_sync > 1:
            merges = list(zip(self.layout.metric_merges, metrics, strict=True))
            terms = [how.term(old, after[i], share) for i, (how, old) in enumerate(merges)]
            sums, totals, signatures, squares = replicas.sum_over_replicas(
                (sums, terms, signature, signature**2)
            )
            after = [how.result(old, totals[i]) for i, (how, old) in enumerate(merges)]
            # Judged by the variance, so that all workers reach one verdict.
            alike = tf.reduce_all(squares * self._strategy.num_replicas_in_sync == signatures**2)
            stop = tf.where(alike, stop, _code(Stop.WORKERS_DISAGREE))

        optimizer = self._model.optimizer
        # An empty batch, such as a filter may leave, has no mean and changes nothing.
        is_empty = share.batch_rows == 0
        after = [tf.where(is_empty, old, new) for old, new in zip(metrics, after, strict=True)]
        if self._training:
            if not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):  # It skips the step.
                finite = replicas.all_finite(list(sums["gradients"].values()))
                stop = tf.where(finite | is_empty, stop, _code(Stop.NON_FINITE_GRADIENT))
            finite = tf.math.is_finite(sums["loss"])
            stop = tf.where(finite | is_empty, stop, _code(Stop.NON_FINITE_LOSS))
        if self._training or sums["changes"]:
            update: Callable[..., None] = self._update
            if self.layout.jit_compile and not self.layout.static_shapes:
                # A new function for each replica, since each closes over other variables.
                update = tf.function(lambda *a: self._update(*a), autograph=False, jit_compile=True)
            with replicas.acting_alone(optimizer, self._state.variables):
                sound = (stop == _code(Stop.NONE)) & ~is_empty
                tf.cond(sound, lambda: update(sums, share.batch_rows), lambda: None)
        return stop, after

    def _passes(
        self, share: ReplicaShare, values: list[Any], metrics: list[Any]
    ) -> tuple[dict[str, Any], list[Any]]:
        """This replica's terms of the batch's sums, and the metrics after its share."""
        scale = tf.constant(1.0)
        if self._training:
            scale = self._model.optimizer.scale_loss(scale)
        if not self.layout.is_split:
            return self._pass(values, metrics, share.batch, share.start, share.rows, {}, scale)

        limit = self.layout.micro_batch_size or 2**30

        def fold(visit: splitting.Visit, carry: Any) -> Any:
            arguments = share, limit, visit, carry, self.layout.piece_rows
            if self.layout.static_shapes:
                return splitting.fold_with_static_shapes(*arguments)
            return splitting.fold(*arguments, self._at_once)

        divisors = _zeros(self._divisor_shapes)
        if divisors:
            divisors = replicas.sum_over_replicas(
                fold(
                    lambda batch, start, total: _add(total, self._divisors(values, batch, start)),
                    divisors,
                )
            )

        def visit(batch: Batch, start: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            terms, metrics = self._pass(
                values, carry[1], batch, start, share.batch_rows, divisors, scale
            )
            return _add(carry[0], terms), metrics

        return fold(visit, (_zeros(self._sum_shapes), metrics))

    def _update(self, sums: dict[str, Any], batch_rows: Any) -> None:
        self._state.commit(sums["changes"], batch_rows)
        if self._training:
            self._model.optimizer.apply(
                [sums["gradients"].get(index) for index in self._state.trainable],
                [self._state.variables[index] for index in self._state.trainable],
            )


def _call_unchecked(graph: Any, *arguments: Any) -> Any:
    """Matching the arguments to the signature takes as long as a small model's step."""
    tensors = tf.nest.flatten(arguments, expand_composites=True)
    return graph._call_flat(tensors, graph.captured_inputs)


def _code(stop: Stop) -> Any:
    return tf.constant(stop.value)


def _zeros(structure: Any) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.zeros(tensor.shape, tensor.dtype), structure)


def _add(total: Any, terms: Any) -> Any:
    return tf.nest.map_structure(tf.add, total, terms)


def _signature(batch: Batch) -> Any:
    """Bits of a hash of the labels, or else the inputs. Sums of bits are exact in float32."""
    tensor = tf.nest.flatten(batch.get("y", batch["x"]))[0]
    return tf.cast(tf.fingerprint(tf.reshape(tensor, [1, -1]))[0] % 2, tf.float32)


def _as_python(logs: dict[str, Any]) -> dict[str, Any]:
    arrays = {name: value.numpy() for name, value in logs.items()}
    return {name: array if array.ndim else float(array) for name, array in arrays.items()}
