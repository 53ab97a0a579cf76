"""`date_tf.evaluate`."""

import contextlib
from collections.abc import Sequence
from typing import Any

import keras

from date_tf import arguments
from date_tf.distribute.cluster import Cluster
from date_tf.distribute.replicas import no_strategy
from date_tf.inputs.base import Source
from date_tf.inputs.sources import make_source
from date_tf.loop import layout, progress, traces
from date_tf.loop.hooks import BatchHooks
from date_tf.loop.model_state import ModelState
from date_tf.loop.pacing import Pace
from date_tf.loop.steps import Outcome, Stop

_STEPS_A_CALL = 64


def evaluate(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    batch_size: int | None = None,
    verbose: int | str = "auto",
    sample_weight: Any = None,
    steps: int | None = None,
    callbacks: Sequence[Any] | None = None,
    return_dict: bool = False,
    micro_batch_size: int | None = None,
    jit_compile: bool | str = "auto",
) -> Any:
    """`Model.evaluate`, counting every example exactly once under any strategy.

    `batch_size` is global, and is 256 for arrays unless given. See `fit` for `micro_batch_size`
    and `jit_compile`.

    Returns:
        The loss and the metrics: a dict with `return_dict`, else a list, or the loss alone.
    """
    layout.check_model(model, "test_step")
    cluster = Cluster(layout.strategy_of(model))
    has_callbacks = cluster.on_any(callbacks)
    with no_strategy():
        source = make_source(
            x,
            y,
            sample_weight,
            batch_size=batch_size,
            default_batch_size=256,
            is_undisturbed=not has_callbacks,
        )
        state = layout.build(model, source)
        evaluation = Evaluation(state, source, cluster, steps, micro_batch_size, jit_compile)
        if has_callbacks:
            evaluation.loop.check_again()
        listeners = keras.callbacks.CallbackList(
            list(callbacks or []), model=model, verbose=verbose, epochs=1, steps=evaluation.steps
        )
        logs = evaluation.run(listeners)
    if verbose and cluster.is_chief:
        print(progress.format_logs(logs))
    return logs if return_dict else model._flatten_metrics_in_order(logs)


class Evaluation:
    """Scores a model on one source, as often as needed, with one trace."""

    def __init__(
        self,
        state: ModelState,
        source: Source,
        cluster: Cluster,
        steps: int | None,
        micro_batch_size: int | None,
        jit_compile: bool | str,
    ) -> None:
        if steps is None and source.endless:
            raise ValueError("The dataset never ends, so give the number of steps to evaluate.")
        self.steps = arguments.whole_number("steps", steps) if steps else source.steps_per_epoch
        if self.steps and source.steps_per_epoch:
            self.steps = min(self.steps, source.steps_per_epoch)
        self._state, self._source = state, source
        self.loop = traces.steps_for(
            state,
            source,
            cluster,
            training=False,
            micro_batch_size=micro_batch_size,
            jit_compile=jit_compile,
        )

    def run(self, callbacks: Any) -> dict[str, Any]:
        model = self._state.model
        model.stop_evaluating = False
        callbacks.on_test_begin()
        with contextlib.closing(self._source):
            outcome = self._run_pass(callbacks)
        self._state.metrics.publish(outcome.metrics)
        callbacks.on_test_end(outcome.logs)
        return outcome.logs

    def _run_pass(self, callbacks: Any) -> Outcome:
        model, hooks = self._state.model, BatchHooks(callbacks, self._state.metrics, "test")
        # Not adapted to the clock: all the workers would have to agree on it.
        pace = Pace(model, hooks.are_used, first=_STEPS_A_CALL)
        reader, metrics, done = self._source.open(0, 0), self._state.metrics.fresh(), 0
        while True:
            hooks.call("begin", metrics, done)
            asked = min(pace.steps, self.steps - done) if self.steps else pace.steps
            outcome = self.loop.run(reader, metrics, asked)
            metrics, done = outcome.metrics, done + outcome.steps
            if not done:
                raise ValueError("The dataset to evaluate on gave no batches when started again.")
            if outcome.steps:
                hooks.call("end", metrics, done - 1, outcome.logs)
            if outcome.stop != Stop.NONE or done == self.steps or model.stop_evaluating:
                return outcome
